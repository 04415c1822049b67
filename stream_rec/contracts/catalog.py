"""What the catalogue holds on an item."""

import struct
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import pydantic_core

from stream_rec.contracts.conditions import OWN_FIELDS
from stream_rec.contracts.events import ItemUpdate, PropertyValue
from stream_rec.contracts.times import epoch_seconds

PROPERTY = "properties."
"""Starts the name of a field that is one property."""


class CatalogEntry(NamedTuple):
    title: str | None = None
    categories: tuple[str, ...] = ()
    available: bool = True
    expires_at: float | None = None
    deleted: bool = False
    description: str | None = None
    group_id: str | None = None
    published_at: float | None = None
    properties: Mapping[str, PropertyValue] = {}
    embedding: bytes | None = None
    """32-bit floats, which take a twentieth of the room that Python's would."""
    terms: bytes = b""
    """What the model makes of the rest. It is stored so that a process need not work it out at each start."""

    def encode(self) -> bytes:
        packed = (value and b64encode(value).decode() for value in (self.embedding or None, self.terms or None))
        return pydantic_core.to_json((*self[:-2], *packed))

    @classmethod
    def parse(cls, text: bytes) -> Self:
        title, categories, *rest, embedding, terms = pydantic_core.from_json(text)
        return cls._make((title, tuple(categories), *rest, embedding and b64decode(embedding), b64decode(terms or "")))

    @property
    def vector(self) -> list[float]:
        return [value for (value,) in struct.iter_unpack("<f", self.embedding or b"")]

    def value_of(self, name: str) -> Any:
        """What filters and caps see under this name. None is NULL."""
        return getattr(self, name) if name in OWN_FIELDS else self.properties.get(name)

    def changed(self, fields: Mapping[str, Any]) -> Self:
        """With these values, which are named as `fields_of` names them."""
        own = {name: value for name, value in fields.items() if not name.startswith(PROPERTY)}
        given = {name.removeprefix(PROPERTY): value for name, value in fields.items() if name not in own}
        properties = {name: value for name, value in sorted({**self.properties, **given}.items()) if value is not None}
        return self._replace(**own)._replace(properties=properties)


def fields_of(update: ItemUpdate) -> dict[str, Any]:
    """The values that an update sets. Each property is a field of its own, so one can change without the others."""
    fields: dict[str, Any] = {name: value for name, value in update.items() if name not in ("item_id", "properties")}
    if "categories" in update:
        fields["categories"] = tuple(dict.fromkeys(update["categories"]))
    for name, stored_form in (("expires_at", epoch_seconds), ("published_at", epoch_seconds), ("group_id", str)):
        if fields.get(name) is not None:
            fields[name] = stored_form(fields[name])
    if (vector := update.get("embedding")) is not None:
        fields["embedding"] = struct.pack(f"<{len(vector)}f", *vector)
    return (
        fields | {PROPERTY + name: value for name, value in update.get("properties", {}).items()} | {"deleted": False}
    )
