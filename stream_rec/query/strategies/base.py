"""What the pipeline asks of a strategy. Only `score` is required."""

from abc import ABC, abstractmethod
from typing import ClassVar

from stream_rec.model.batch import Floats, Indices
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.list_query import ListQuery


class Strategy(ABC):
    """Made for one query."""

    is_slow: ClassVar[bool] = False
    """Whether it visits every item or every user. It then runs unlocked, so it may only read the model's rows."""
    explores: ClassVar[bool] = False
    """Whether its lists give some places to new items."""
    fallback: ClassVar[type["Strategy"] | None] = None
    """The strategy that fills the rest of the list when this one finds too few items."""

    def __init__(self, query: ListQuery) -> None:
        self.query = query
        self.model = query.snapshot.model

    @abstractmethod
    def score(self, items: Indices) -> Floats:
        """Higher is better."""

    def candidates(self) -> Indices | None:
        """The only items that it can score, sorted, or None for all."""
        return None

    def search(self, item_filter: ItemFilter, n: int) -> Ranked | None:
        """The best `n` of all items by `score`, or None if there is no index to find them with."""
        return None

    def contributions(self, item: int) -> dict[int, float]:
        """How much each item of the user's history adds to this item's score."""
        return {}
