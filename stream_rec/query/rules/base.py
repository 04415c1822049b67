"""What the pipeline asks of a rule."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from stream_rec.model.batch import Floats, Indices
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.strategies.base import Strategy


class Shortlist(NamedTuple):
    """In the order to show."""

    items: Indices
    scores: Floats
    exploring: int = 0
    """How many of the last items are there to be tried out."""


class Rule(ABC):
    spare_items = 0
    """How many items beyond the list's length the rule chooses among. It must then cut the list to its length."""

    @abstractmethod
    def applies(self, strategy: Strategy) -> bool:
        """Whether the strategy's query asks for this rule."""

    @abstractmethod
    def apply(self, strategy: Strategy, item_filter: ItemFilter, shortlist: Shortlist) -> Shortlist:
        """Any item that it adds must pass the filter."""
