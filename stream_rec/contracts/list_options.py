"""The choices about a list that a scenario can store, and that a request can make for itself."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StringConstraints,
    field_validator,
    model_validator,
)
from pydantic_core import core_schema

from stream_rec.contracts import conditions, limits, list_limits
from stream_rec.contracts.events import Id, Name, one_of

UserStrategyName = Literal["ranking", "rating", "neighbours", "trending", "recently_viewed", "buy_again", "latest"]
StrategyName = Literal[UserStrategyName, "similar", "bought_together"]
"""Each is built in stream_rec/query/strategies. The last two need an item."""
CountedType = Literal["purchase", "add_to_cart", "favorite", "view", "click", "rating"]
Fraction = Annotated[float, Field(ge=0, le=1)]

BATCH = Field(max_length=limits.BATCH_LENGTH, fail_fast=True)
TextId = Annotated[str, GetPydanticSchema(lambda _type, handler: handler(Id)), AfterValidator(str)]
Length = Annotated[int, Field(ge=1, le=limits.LIST_LENGTH, description="How many to return.")]


def one_or_many(member: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda given: [given] if isinstance(given, str | int) else given, json_schema_input_type=member | list[member]
    )


def _parsed(text: str) -> str:
    conditions.parse(text)
    return text


Condition = Annotated[str, StringConstraints(max_length=list_limits.CONDITION_CHARACTERS), AfterValidator(_parsed)]
_NUMBER = core_schema.float_schema(strict=True, allow_inf_nan=False)
_TEXT = core_schema.str_schema(strict=True, max_length=limits.TITLE_CHARACTERS)
Param = Annotated[
    bool | float | str | list[str] | list[float] | None,
    one_of(
        f"null, a number, true or false, text, or a list of up to {list_limits.PARAM_MEMBERS:,} texts or numbers",
        core_schema.none_schema(),
        core_schema.bool_schema(strict=True),
        _NUMBER,
        _TEXT,
        *(core_schema.list_schema(member, max_length=list_limits.PARAM_MEMBERS) for member in (_TEXT, _NUMBER)),
    ),
]


class Boost(BaseModel, extra="forbid"):
    filter: Condition = Field(description="Which items.")
    factor: float = Field(gt=0, le=list_limits.BOOST_FACTOR, description="Multiplies their odds. Under 1 buries them.")


class Pin(BaseModel, extra="forbid"):
    item_id: TextId = Field(description="It must be available, and pass the filter.")
    position: int = Field(ge=1, le=limits.LIST_LENGTH, description="From 1, counted across pages.")


class ListOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    n: Length = 10
    strategy: StrategyName | None = Field(None, description="How to score. By default, as the user's variant says.")
    type: CountedType | None = Field(None, description="For trending: count only this type. `purchase`: bestsellers.")
    filter: Condition | None = Field(None, description="An SQL condition: `price < 50 AND brand IN ('a', 'b')`.")
    params: dict[Name, Param] = Field(
        {}, max_length=list_limits.PARAMS, description="The values of `:name` in `filter` and `boosts`."
    )
    category: Annotated[list[Name], Field(max_length=limits.TAG_COUNT, fail_fast=True), one_or_many(Name)] = Field(
        [], description="Only items in any of these."
    )
    exclude: Annotated[list[TextId], BATCH, one_or_many(Id)] = Field([], description="Items to leave out.")
    include_seen: bool | None = Field(
        None,
        description="False: only items that the user has not met. True: hide nothing. By default, the model decides.",
    )
    boosts: list[Boost] = Field([], max_length=list_limits.BOOSTS, description="Raise or bury items.")
    pins: list[Pin] = Field([], max_length=list_limits.PINS, description="Items to put in given places.")
    max_per: dict[Name, Annotated[int, Field(ge=1)]] = Field(
        {}, max_length=list_limits.CAPS, description='The most items with one value of a property: `{"brand": 2}`.'
    )
    diversity: Fraction | None = Field(None, description="How much to avoid items that are like those above them.")
    novelty: Fraction | None = Field(None, description="How much to avoid popular items.")
    fields: Annotated[list[Name], Field(max_length=limits.TAG_COUNT, fail_fast=True), one_or_many(Name)] = Field(
        [], description="The properties to return with each item."
    )

    @field_validator("filter", mode="before")
    @classmethod
    def _blank_is_none(cls, text: object) -> object:
        return None if isinstance(text, str) and not text.strip() else text

    @field_validator("pins")
    @classmethod
    def _check_pins(cls, pins: list[Pin]) -> list[Pin]:
        if len({pin.item_id for pin in pins}) < len(pins) or len({pin.position for pin in pins}) < len(pins):
            raise ValueError("names an item or a position twice")
        return pins

    def given(self) -> dict[str, Any]:
        """The options that were set, to something other than null."""
        return {name: value for name in self.model_fields_set if (value := getattr(self, name)) is not None}

    def conditions(self) -> list[conditions.Node]:
        return [conditions.parse(text) for text in (self.filter, *(boost.filter for boost in self.boosts)) if text]


class Scenario(ListOptions):
    """A stored set of list parameters."""

    name: Name = Field(description="What requests give as `scenario`.")

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if self.type and self.strategy not in (None, "trending"):
            raise ValueError("`type` applies only to the strategy `trending`")
        return self

    def as_given(self) -> dict[str, Any]:
        return {"name": self.name} | self.model_dump(mode="json", include=set(self.given()))
