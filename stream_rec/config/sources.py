"""Topics and files in other people's shapes, and how their messages map to events and items."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from stream_rec.contracts.events import ItemUpdate, Name

Preset = Literal["segment", "rudderstack", "ga4", "snowplow", "debezium"]
PRESETS: tuple[Preset, ...] = get_args(Preset)
Format = Literal["json", "avro", "protobuf", "json-schema", "snowplow"]
REGISTRY_FORMATS = ("avro", "protobuf", "json-schema")
EVENT_FIELDS = (
    *("user_id", "anonymous_id", "item_id", "type", "timestamp", "event_id"),
    *("rating", "weight", "dwell_seconds", "quantity", "list_id"),
)
ITEM_FIELDS = tuple(name for name in ItemUpdate.__annotations__ if name != "properties")


def _parsed(path: str) -> str:
    import jmespath

    try:
        jmespath.compile(path) if path else None
    except ValueError as error:
        raise ValueError(f"is not a JMESPath expression. {' '.join(str(error).removesuffix('^').split())}") from None
    return path


Path = Annotated[str, Field(max_length=4_096), AfterValidator(_parsed)]
"""A JMESPath expression. Empty text leaves out one that a preset has."""


@cache
def _preset(name: str) -> dict[str, Any]:
    text = files(__package__).joinpath("presets", f"{'segment' if name == 'rudderstack' else name}.toml").read_text()
    return tomllib.loads(text)


class Source(BaseModel):
    """docs/sources.md describes each field. What is given goes on top of the preset."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    topic: Name | None = None
    preset: Preset | None = None
    format: Format = "json"
    yields: Literal["events", "items"] = "events"
    batch: Path = ""
    when: Path = ""
    each: Path = ""
    fields: dict[str, Path] = {}
    type: Name | None = None
    types: dict[str, str] = {}
    events_sign_in: bool = True
    properties: dict[Name, Path] | None = None
    deleted: Path = ""

    @model_validator(mode="before")
    @classmethod
    def _add_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("preset") not in PRESETS:
            return given
        preset = _preset(given["preset"])
        tables = {name: preset[name] | own for name, own in given.items() if isinstance(own, dict) and name in preset}
        return preset | given | tables

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        known = ITEM_FIELDS if self.yields == "items" else EVENT_FIELDS
        if unknown := self.fields.keys() - known:
            raise ValueError(f"`fields` of {self.yields} has no {min(unknown)!r}. It has {', '.join(known)}")
        others = (self.type, self.types) if self.yields == "items" else (self.properties, self.deleted)
        if any(others):
            raise ValueError("`type` and `types` are for events, and `properties` and `deleted` for `yields = 'items'`")
        if self.yields == "events" and self.fields:
            named = {name for name, path in self.fields.items() if path}
            if "item_id" not in named or named.isdisjoint(("user_id", "anonymous_id")):
                raise ValueError("`fields` must say where `user_id` and `item_id` are")
            if not self.type and named.isdisjoint(("type", "rating")):
                raise ValueError("give a `type`, or say in `fields` where the `type` or the `rating` is")
            if self.type and "type" in named:
                raise ValueError("give `type` or `fields.type`, and not both")
        return self

    @property
    def name(self) -> str:
        return self.topic or self.preset or "the source with no topic"
