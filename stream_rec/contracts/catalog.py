"""What the catalogue holds on an item."""

from typing import NamedTuple, Self

import pydantic_core


class CatalogEntry(NamedTuple):
    title: str | None = None
    categories: tuple[str, ...] = ()
    available: bool = True
    expires_at: float | None = None
    deleted: bool = False

    def encode(self) -> bytes:
        return pydantic_core.to_json(tuple(self))

    @classmethod
    def parse(cls, text: bytes) -> Self:
        title, categories, *rest = pydantic_core.from_json(text)
        return cls(title, tuple(categories), *rest)
