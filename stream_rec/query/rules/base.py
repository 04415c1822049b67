"""What the pipeline asks of a rule."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal, NamedTuple

from stream_rec.model.batch import Floats, Indices
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.strategies.base import Strategy


class Shortlist(NamedTuple):
    """In the order to show."""

    items: Indices
    scores: Floats
    marks: Mapping[int, Literal["exploring", "pinned"]] = {}
    """The items that are not there for their score."""


class Rule(ABC):
    spare_items = 0
    """How many items beyond the list's length the rule chooses among. It must then cut the list to its length."""

    @abstractmethod
    def applies(self, strategy: Strategy) -> bool:
        """Whether the strategy's query asks for this rule."""

    @abstractmethod
    def apply(self, strategy: Strategy, item_filter: ItemFilter, shortlist: Shortlist, pinned: list[int]) -> Shortlist:
        """Any item that it adds must pass the filter, and fit the caps beside the pinned items, which come later."""
