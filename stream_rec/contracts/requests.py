"""The requests of the query service. This module imports no numerical library."""

from typing import Annotated

from pydantic import BaseModel, Field, field_validator, with_config
from typing_extensions import TypedDict

from stream_rec.contracts import cursor, limits, list_limits
from stream_rec.contracts.events import Id, Interaction, Name
from stream_rec.contracts.list_options import BATCH, ListOptions, TextId, one_or_many


class ListSpec(ListOptions):
    """One list, apart from whom it is for."""

    scenario: Name | None = Field(None, description="Stored parameters. The request's own go on top.")
    item_id: Annotated[list[TextId], Field(max_length=limits.LIST_LENGTH, fail_fast=True), one_or_many(Id)] = Field(
        [], description="The item of a product page, or each of a cart's in the order of adding."
    )
    candidates: Annotated[list[TextId], BATCH] | None = Field(None, description="Rank only these items.")
    cursor: str | None = Field(None, max_length=cursor.MAX_CHARACTERS, description="An earlier page's `next_cursor`.")
    explain: bool = Field(False, description="Say what put each item in the list. Needs an admin key.")

    @field_validator("cursor")
    @classmethod
    def _check_cursor(cls, text: str | None) -> str | None:
        cursor.decode(text)
        return text


class Audience(BaseModel, extra="forbid"):
    """Whom lists are for."""

    user_id: TextId | None = Field(None, description="Whom the list is for.")
    history: Annotated[list[Interaction], BATCH] = Field(
        [], description="A visitor's events, oldest first. They shape this answer, and are not stored."
    )


class ListRequest(ListSpec, Audience):
    """Any list route's parameters."""


class PageRequest(Audience):
    lists: list[ListSpec] = Field(
        min_length=1,
        max_length=list_limits.PAGE_LISTS,
        description="In order. An item goes to the first that wants it.",
    )


@with_config(use_attribute_docstrings=True)
class Pair(TypedDict):
    user_id: Id
    """Whose rating to predict."""
    item_id: Id
    """Of which item."""
