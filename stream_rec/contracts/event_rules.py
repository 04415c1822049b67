"""What an event means to the model: its rating, weight and time, and how long it hides its item."""

import math
import re
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic_settings import NoDecode

from stream_rec.contracts import limits, type_bits
from stream_rec.contracts.events import Interaction, Name, Weight
from stream_rec.contracts.times import epoch_seconds
from stream_rec.errors import Rejected

DEFAULT_WEIGHTS = {
    "rating": 1.0,
    "purchase": 1.0,
    "favorite": 0.8,
    "add_to_cart": 0.7,
    "long_view": 0.5,
    "view": 0.3,
    "click": 0.3,
    "dislike": -0.8,
    "impression": 0.0,
    "refund": 0.0,
    "remove_from_cart": 0.0,
    "sign_in": 0.0,
}
SYNONYMS = {
    "rating": ("rate",),
    "purchase": ("buy", "order", "transaction", "purchases", "orders"),
    "favorite": ("favourite", "like", "bookmark", "fav"),
    "add_to_cart": ("cart", "carts"),
    "view": ("pv", "page_view", "views"),
    "click": ("clicks",),
    "refund": ("return",),
}
TAKEN_BACK_BY = {"purchase": "refund", "add_to_cart": "remove_from_cart"}
LONG_VIEW_SECONDS = 30
_REFUND_HIDE_SECONDS = 30 * 86_400.0


class EventType(NamedTuple):
    name: str
    """The canonical name, which comes from the settings and never from an event's text."""
    weight: float
    hide_seconds: float
    bits: int


EventMeaning = tuple[str, float, float, float, float, int]
"""Type name, rating (NaN for none), weight, epoch seconds, seconds for which the item is hidden, and type bits."""


def trains(type_name: str) -> bool:
    """Whether events of this canonical type join a history. An impression is only something that a user was shown."""
    return type_name not in ("impression", "sign_in")


def is_long(dwell_seconds: Any) -> Any:
    """Whether a view counts as a long one. Takes a number or an array."""
    return dwell_seconds > LONG_VIEW_SECONDS


def is_too_far_ahead(time: Any, arrival: float) -> Any:
    """Whether the arrival should replace an event's own time. Takes a number or an array."""
    return time > arrival + limits.FUTURE_SECONDS


def spelling_of(name: str) -> str:
    """`Add to cart`, `add_to_cart` and `AddToCart` are one type."""
    return re.sub(r"[\s_-]", "", name.casefold())


_BUILT_IN_NAMES = {
    spelling_of(spelled): name for name in DEFAULT_WEIGHTS for spelled in (name, *SYNONYMS.get(name, ()))
}


def is_built_in(name: str) -> bool:
    return spelling_of(name) in _BUILT_IN_NAMES


def _by_spelling(given: dict[str, float]) -> dict[str, float]:
    """Key the values by spelling. A value for views applies to long views too, unless those have their own."""
    values = {spelling_of(name): value for name, value in given.items()}
    return {"longview": values["view"]} | values if "view" in values else values


class EventRules(BaseModel):
    """The settings that give events their meaning. They are stored with the model."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    rating_scale: Annotated[tuple[float, float], NoDecode] = Field(
        (0.5, 5.0), description="Lowest and highest rating, as LOW:HIGH. A rating outside is rejected."
    )
    weights: dict[Name, Weight] = Field({}, description="Event types to add, or new weights for known ones.")
    hide_seconds: dict[Name, Annotated[float, Field(ge=0, le=1e10)]] = Field(
        {},
        description="By type, how long an event keeps its item out of that user's lists. "
        "Otherwise a rating or a dislike hides it for good, and any other event for the visit.",
    )

    @field_validator("rating_scale", mode="before")
    @classmethod
    def _split_scale(cls, scale: Any) -> Any:
        ends = re.split("[:,]", scale.strip("[]")) if isinstance(scale, str) else scale
        if isinstance(ends, list) and len(ends) != 2:
            raise ValueError("must be LOW:HIGH, such as 1:5")
        return ends

    @field_validator("rating_scale")
    @classmethod
    def _check_scale(cls, scale: tuple[float, float]) -> tuple[float, float]:
        if not -limits.RATING <= scale[0] < scale[1] <= limits.RATING:
            raise ValueError(f"must be LOW:HIGH, with LOW under HIGH and both within ±{limits.RATING:,.0f}")
        return scale

    @cached_property
    def _types(self) -> dict[str, EventType]:
        """Every known type, by its spelling."""
        weights = {spelling_of(name): weight for name, weight in DEFAULT_WEIGHTS.items()} | _by_spelling(self.weights)
        names = {spelling_of(name): name.casefold() for name in self.weights} | _BUILT_IN_NAMES
        hidden = {"refund": _REFUND_HIDE_SECONDS} | _by_spelling(self.hide_seconds)
        if unknown := hidden.keys() - names.keys():
            raise ValueError(f"hide_seconds names an unknown type: {', '.join(sorted(unknown))}")
        added = [name for name in names if name not in _BUILT_IN_NAMES]
        bits = {name: 1 << bit for bit, name in enumerate(type_bits.BUILT_IN)}
        bits |= {names[name]: bit for name, bit in zip(added, type_bits.ADDED, strict=False)}
        bits |= {"long_view": bits["view"], "sign_in": type_bits.IMPRESSION}
        bits |= {"refund": type_bits.REFUND, "remove_from_cart": type_bits.CART_REMOVAL}
        types = {}
        for spelling, name in names.items():
            canonical = spelling_of(name)
            weight = weights.get(spelling, weights[canonical])
            seconds, bit = hidden.get(spelling, hidden.get(canonical)), bits.get(name, 0)
            if seconds is None:
                seconds, bit = type_bits.VISIT_SECONDS, bit | type_bits.DEFAULT_HIDING
            types[spelling] = EventType(name, weight, seconds, bit)
        # Canonical names are keys too, so that the usual event needs no respelling.
        return types | {name: types[spelling_of(name)] for name in DEFAULT_WEIGHTS}

    def model_post_init(self, _context: Any) -> None:
        self.event_type("rating")  # Builds the table now, so that a bad one fails validation.

    def event_type(self, name: str) -> EventType:
        """Look a type up by any spelling or synonym, or raise `Rejected`."""
        found = self._types.get(name) or self._types.get(spelling_of(name))
        if found is None:
            raise Rejected(f"type: {name[:40]!r} is unknown; give it a weight in the `weights` setting")
        return found

    def type_names(self, bits: int) -> list[str]:
        """The canonical names of the types among these bits."""
        bits &= ~type_bits.DEFAULT_HIDING
        names = (each.name for each in self._types.values() if each.bits & bits and each.name != "long_view")
        return sorted(set(names))

    def when_long(self, event_type: EventType) -> EventType:
        """What an event of this type counts as after a long dwell time. It keeps its name."""
        return self._types["long_view"]._replace(name="view") if event_type.name == "view" else event_type

    def with_quantity(self, type_name: str, quantity: float) -> tuple[str, float | None]:
        """The type and own weight of one event that stands for so many units or plays. Raises `Rejected`.

        Each tenfold of plays adds the type's weight once more. Ten tins are no more wanted than one sofa, so for a
        purchase or a cart's item only the sign counts, and a negative quantity takes it back.
        """
        name, weight, *_ = self.event_type(type_name)
        if quantity < 0 and name not in TAKEN_BACK_BY.values():
            if name not in TAKEN_BACK_BY:
                raise Rejected(f"quantity: a {name} cannot have a negative one")
            return TAKEN_BACK_BY[name], None
        if quantity == 0 and name == "purchase":
            return type_name, 0.0
        if quantity <= 1 or weight <= 0 or name == "rating" or name in TAKEN_BACK_BY:
            return type_name, None
        return type_name, min(weight * (1 + math.log10(quantity)), limits.WEIGHT)

    def interpret(self, event: Interaction, arrival: float) -> EventMeaning:
        """The meaning of an event that arrived at `arrival` (epoch seconds), or `Rejected` with the cause."""
        rating = event.get("rating")
        given_type = event.get("type")
        event_type = self.event_type(given_type or "rating")
        if (dwell_seconds := event.get("dwell_seconds")) and is_long(dwell_seconds):
            event_type = self.when_long(event_type)
        name, weight, hide_seconds, bits = event_type
        if rating is None:
            if name == "rating":
                raise Rejected("rating: required for this type" if given_type else "a type or a rating is required")
            rating = math.nan
        else:
            low, high = self.rating_scale
            if not low <= rating <= high:
                raise Rejected(f"rating: {rating:g} is outside the scale {low:g}:{high:g} (setting `rating_scale`)")
        own_weight = event.get("weight")
        stamp = event.get("timestamp")
        time = arrival if stamp is None else epoch_seconds(stamp)
        if is_too_far_ahead(time, arrival):
            time = arrival
        elif time < 0:
            raise Rejected("timestamp: must be in 1970 or later")
        return name, rating, weight if own_weight is None else own_weight, time, hide_seconds, bits
