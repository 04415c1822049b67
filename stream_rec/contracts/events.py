"""Events, and changes to items and users.

The contracts are typed dicts because pydantic validates those about twice as fast as models.
"""

from datetime import datetime
from typing import Annotated, Any, NotRequired, final

from pydantic import (
    AfterValidator,
    Field,
    GetPydanticSchema,
    StringConstraints,
    TypeAdapter,
    WithJsonSchema,
    with_config,
)
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypedDict

from stream_rec.contracts import limits
from stream_rec.contracts.conditions import OWN_FIELDS
from stream_rec.contracts.times import EXPIRY_MILLISECONDS_FROM, read_time, to_unambiguous


def _union(expected: str, *choices: CoreSchema) -> CoreSchema:
    """A union that fails with one plain message, not with one for each choice."""
    failure: dict[str, Any] = {"custom_error_type": "invalid", "custom_error_message": f"must be {expected}"}
    if len(choices) == 1:
        return core_schema.custom_error_schema(choices[0], **failure)
    return core_schema.union_schema(list(choices), mode="left_to_right", **failure)


def one_of(expected: str, *choices: CoreSchema) -> GetPydanticSchema:
    return GetPydanticSchema(lambda _type, _handler: _union(expected, *choices))


def _number(low: float, high: float) -> tuple[CoreSchema, CoreSchema]:
    """A number, or text that spells one. Pydantic's lax mode alone would take `true` for 1."""
    spelled = core_schema.float_schema(ge=low, le=high, allow_inf_nan=False)
    return {**spelled, "strict": True}, core_schema.chain_schema([core_schema.str_schema(strict=True), spelled])


def _between(low: float, high: float) -> GetPydanticSchema:
    return one_of(f"a number from {low:,.0f} to {high:,.0f}", *_number(low, high))


Id = Annotated[
    str | int,
    one_of(
        f"a whole number, or text of 1 to {limits.ID_CHARACTERS} characters",
        core_schema.str_schema(strict=True, min_length=1, max_length=limits.ID_CHARACTERS),
        core_schema.int_schema(strict=True, gt=-(2**128), lt=2**128),
    ),
]
"""Ids are text: `str` of the value is the id, so 196 and "196" are one."""


def _time(*choices: CoreSchema) -> GetPydanticSchema:
    """The last choice returns None for an ambiguous date, which a second step reports: a union hides its errors."""
    known = _union("a time, such as ISO 8601 or epoch seconds or milliseconds", *choices)
    unambiguous = core_schema.custom_error_schema(
        core_schema.is_instance_schema((float, datetime)),
        custom_error_type="invalid",
        custom_error_message="the day and the month are ambiguous; write the year first, as in 2021-01-29",
    )
    return GetPydanticSchema(lambda _type, _handler: core_schema.chain_schema([known, unambiguous]))


def _any_time(value: object) -> float | datetime | None:
    seconds = read_time(value)
    return None if seconds is None else to_unambiguous(seconds)


def _any_expiry(value: object) -> float | datetime | None:
    seconds = read_time(value, EXPIRY_MILLISECONDS_FROM)
    return None if seconds is None else to_unambiguous(max(seconds, 0.0))


def _text(pattern: str, meaning: CoreSchema) -> CoreSchema:
    return core_schema.chain_schema([core_schema.str_schema(strict=True, pattern=pattern), meaning])


_TIME_IN_JSON = WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string"}]})
Time = Annotated[
    float | datetime,
    _time(
        # The usual forms are parsed in pydantic's compiled code. The gaps between the ranges leave dates such as
        # 20210129 and 20210129190100 to the last choice.
        core_schema.float_schema(strict=True, ge=2.1e7, lt=1.9e13),
        _text(r"^[0-9]{4}-", core_schema.datetime_schema()),
        _text(r"^[0-9]{9,13}(\.[0-9]+)?$", core_schema.float_schema()),
        core_schema.float_schema(strict=True, ge=0, lt=1.9e7),
        core_schema.float_schema(strict=True, ge=2.1e13, lt=1e20),
        core_schema.no_info_plain_validator_function(_any_time),
    ),
    _TIME_IN_JSON,
]
"""Anything that a log's time column may hold. `epoch_seconds` gives the validated value's meaning."""
Expiry = Annotated[float | datetime, _time(core_schema.no_info_plain_validator_function(_any_expiry)), _TIME_IN_JSON]
Name = Annotated[str, StringConstraints(min_length=1, max_length=limits.ID_CHARACTERS)]
Weight = Annotated[float, _between(-limits.WEIGHT, limits.WEIGHT)]
_PROPERTY_TEXT = core_schema.str_schema(strict=True, max_length=limits.TITLE_CHARACTERS)
PropertyValue = Annotated[
    bool | int | float | str | list[str],
    one_of(
        f"a number, true or false, text of up to {limits.TITLE_CHARACTERS:,} characters, "
        f"or a list of up to {limits.TAG_COUNT} texts",
        core_schema.bool_schema(strict=True),
        core_schema.int_schema(strict=True, gt=-(2**63), lt=2**63),
        core_schema.float_schema(strict=True, allow_inf_nan=False),
        _PROPERTY_TEXT,
        core_schema.list_schema(_PROPERTY_TEXT, max_length=limits.TAG_COUNT),
    ),
]


def _check_property_names(properties: dict[str, Any]) -> dict[str, Any]:
    for name in OWN_FIELDS:
        if properties.get(name) is not None:
            raise ValueError(f"`{name}` is a field of the item. Put it beside `properties`")
    return properties


Properties = Annotated[
    dict[Name, PropertyValue | None], Field(max_length=limits.TAG_COUNT), AfterValidator(_check_property_names)
]
Embedding = Annotated[
    list[Annotated[float, Field(strict=True, ge=-1e30, le=1e30)]],
    Field(min_length=1, max_length=limits.EMBEDDING_LENGTH, fail_fast=True),
]


@with_config(extra="ignore", use_attribute_docstrings=True)
class Interaction(TypedDict):
    """What someone did with an item."""

    # A subclass's schema would lose docstrings, so these fields describe themselves.
    item_id: Annotated[Id, Field(description="Any text, or a whole number.")]
    type: Annotated[
        NotRequired[Name | None],
        Field(description="Such as view, click, add_to_cart, purchase or dislike. An event needs a type or a rating."),
    ]
    rating: Annotated[
        NotRequired[Annotated[float, _between(-limits.RATING, limits.RATING)] | None],
        Field(description="On the model's scale, by default 0.5 to 5."),
    ]
    weight: Annotated[
        NotRequired[Weight | None],
        Field(description="In place of the type's weight. A purchase weighs 1, and a dislike -0.8."),
    ]
    dwell_seconds: Annotated[
        NotRequired[Annotated[float, _between(0, 1e12)] | None],
        Field(description="A view of over 30 seconds weighs more."),
    ]
    timestamp: Annotated[
        NotRequired[Time | None],
        Field(description="ISO 8601, or epoch seconds or milliseconds. By default, the time of arrival."),
    ]


class Event(Interaction):
    """A rating or an implicit event. Unknown fields are ignored."""

    user_id: Id
    """Any text, or a whole number. For a visitor, a cookie's value."""
    event_id: NotRequired[Id | None]
    """An event that is sent again with the same id counts once."""
    list_id: NotRequired[Name | None]
    """Of the list that showed the item, for A/B tests."""
    anonymous_id: NotRequired[Id | None]
    """The id under which the user browsed before signing in."""


@final
class TopicEvent(Event):
    """An event as consumers read it, with what our own commands add so that it is learned once."""

    replay: NotRequired[tuple[Name, Annotated[int, Field(ge=0, lt=2**62)]]]
    """The digest of the replayed log, and the event's index in that log."""
    undated: NotRequired[bool]
    """Its row had no time, so `timestamp` only keeps the log's order. It counts as older than any erasure."""
    dead_letter: NotRequired[Name]
    """The id of the dead letter that this event sends again."""
    guarded: NotRequired[bool]
    """Its `anonymous_id` may be a browser's word, so it signs in only a visitor, and never merges two accounts."""


@with_config(extra="forbid", use_attribute_docstrings=True)
class ItemUpdate(TypedDict):
    """Changes only the fields that it names. An unknown one is refused, or `in_stock` would leave an item listed."""

    item_id: Id
    """As in events."""
    title: NotRequired[Annotated[str, StringConstraints(max_length=limits.TITLE_CHARACTERS)] | None]
    """Returned with the item. Its words inform the model."""
    categories: NotRequired[Annotated[list[Name], Field(max_length=limits.TAG_COUNT)]]
    """Replaces the item's categories."""
    available: NotRequired[bool]
    """False keeps the item out of every list."""
    expires_at: NotRequired[Expiry | None]
    """When the item leaves the lists."""
    published_at: NotRequired[Time | None]
    """Orders the strategy `latest`."""
    group_id: NotRequired[Id | None]
    """The product of which this is a variant. A list holds one item of a group."""
    description: NotRequired[Annotated[str, StringConstraints(max_length=limits.DESCRIPTION_CHARACTERS)] | None]
    """Its words inform the model."""
    properties: NotRequired[Properties]
    """For filters and rules. Changes only the properties that it names. Null removes one."""
    embedding: NotRequired[Embedding | None]
    """A vector from your own text or image model."""


@with_config(extra="forbid", use_attribute_docstrings=True)
class UserUpdate(TypedDict):
    """Changes only the attributes that it names."""

    user_id: Id
    """As in events."""
    attributes: Annotated[dict[Name, Id | bool | None], Field(max_length=limits.TAG_COUNT)]
    """They start a new user's taste, and filters see them as `user.NAME`. Null removes one."""


EVENT = TypeAdapter(TopicEvent)
