"""A stored model's manifest: its format, and the settings that all its processes share."""

import json
import secrets
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stream_rec.config.model import DIMENSIONS
from stream_rec.contracts.event_rules import spelling_of
from stream_rec.errors import StreamRecError, describe
from stream_rec.settings import Settings, StoredSettings

FORMAT = 2


def check_format(fields: dict[str, Any]) -> dict[str, Any]:
    if (found := fields.get("format")) not in range(1, FORMAT + 1):
        raise StreamRecError(
            f"The stored model has format {found}, and this release reads formats up to {FORMAT}. "
            "Run the release that wrote it, or a later one."
        )
    return fields


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="hex", val_json_bytes="hex")

    format: int = FORMAT
    settings: StoredSettings
    secret: bytes = Field(default_factory=lambda: secrets.token_bytes(16), repr=False)
    """The secret key with which user ids are hashed."""
    topic_key: bytes = Field(b"", repr=False)
    """Signs list ids. It is derived from the topic's identity, so a model rebuilt from the topic has the same one."""

    @property
    def list_keys(self) -> tuple[bytes, ...]:
        """The keys that list ids may be signed with. New ids get the first."""
        return (self.topic_key, self.secret) if self.topic_key else (self.secret,)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        check_format(json.loads(text))
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise StreamRecError(f"The stored model's settings cannot be read: {describe(error)}") from None

    def check_dimensions(self, settings: Settings) -> None:
        for name in settings.model_fields_set.intersection(DIMENSIONS):
            stored, given = getattr(self.settings, name), getattr(settings, name)
            if stored != given:
                raise StreamRecError(
                    f"The stored model has {name} = {stored}, but the settings say {given}. "
                    "Drop that setting, or start another model under a new `key_prefix`."
                )

    def amended(self, settings: Settings) -> Self:
        """This manifest with the settings that the user gave. What they left out, even of a table, stays as stored."""
        stored, given = self.settings.model_dump(), settings.subset(StoredSettings).model_dump(exclude_unset=True)
        for name, table in given.items():
            if isinstance(table, dict):
                # Entries keep their order, which gives each type its bit. Other spellings take the new value too.
                new = {spelling_of(key): value for key, value in table.items()}
                stored[name] = {key: new.get(spelling_of(key), value) for key, value in stored[name].items()} | table
        stored |= {name: value for name, value in given.items() if not isinstance(value, dict)}
        try:
            return self.model_copy(update={"settings": StoredSettings(**stored)})
        except ValidationError as error:
            raise StreamRecError(f"The settings do not fit the stored ones: {describe(error)}") from None
