"""The requests of the query service. This module imports no numerical library."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetPydanticSchema, field_validator
from typing_extensions import TypedDict

from stream_rec.contracts import cursor, limits
from stream_rec.contracts.events import Id, Interaction, Name
from stream_rec.contracts.list_options import Fraction, StrategyName

BATCH = Field(max_length=limits.BATCH_LENGTH, fail_fast=True)
TextId = Annotated[str, GetPydanticSchema(lambda _type, handler: handler(Id)), AfterValidator(str)]
Length = Annotated[int, Field(ge=1, le=limits.LIST_LENGTH, description="How many to return.")]


class PageRequest(BaseModel):
    """The filters that every list of items takes. They apply before the cut."""

    n: Length = 10
    category: list[Name] = Field(
        default_factory=list, max_length=limits.TAG_COUNT, fail_fast=True, description="Only items in any of these."
    )
    exclude: Annotated[list[TextId], BATCH] = Field(default_factory=list, description="Items to leave out.")
    cursor: str | None = Field(None, max_length=cursor.MAX_CHARACTERS, description="An earlier page's `next_cursor`.")

    @field_validator("category", "exclude", mode="before")
    @classmethod
    def _one_or_many(cls, names: object) -> object:
        return [names] if isinstance(names, str) else names

    @field_validator("cursor")
    @classmethod
    def _check_cursor(cls, text: str | None) -> str | None:
        cursor.decode(text)
        return text


class _ListOptions(PageRequest):
    include_seen: bool | None = Field(
        None,
        description="False: only items that the user has not met. True: hide nothing. By default, the model decides.",
    )
    strategy: StrategyName | None = Field(None, description="How to score. By default, as the user's variant says.")
    diversity: Fraction | None = Field(None, description="How much to avoid items that are like those above them.")
    novelty: Fraction | None = Field(None, description="How much to avoid popular items.")
    explain: bool = Field(False, description="Say what put each item in the list.")


class QueryString(_ListOptions):
    """What may stand in the address of a POST as well as in its body."""

    user_id: Name | None = None


class UserListRequest(_ListOptions):
    """What a GET can ask."""

    user_id: Name


class ListRequest(_ListOptions):
    """With a `history`, which is not stored, the user may be left out."""

    model_config = ConfigDict(extra="forbid")

    user_id: TextId | None = None
    history: Annotated[list[Interaction], BATCH] = Field(
        default_factory=list, description="A visitor's events, oldest first."
    )
    candidates: Annotated[list[TextId], BATCH] | None = Field(None, description="Rank only these items.")


class SimilarItemsRequest(PageRequest):
    item_id: Name


class CartRequest(PageRequest):
    item_id: list[Name] = Field(
        min_length=1, max_length=limits.LIST_LENGTH, description="One item, or each of a cart's in the order of adding."
    )


class SimilarUsersRequest(BaseModel):
    user_id: Name
    n: Length = 10
    threshold: float = Field(0.0, ge=-1, le=1, description="The lowest cosine to return.")


class Pair(TypedDict):
    user_id: Id
    item_id: Id
