"""What the pipeline asks of a strategy. Only `score` is required."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from stream_rec.contracts.answers import Cause
from stream_rec.model.batch import Floats, Indices
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.list_query import ListQuery


class Explanation(NamedTuple):
    cause: Cause
    contributions: dict[int, float]
    """What items of the user's history added to the score. Only those that made a real difference."""


class Strategy(ABC):
    """Made for one query."""

    is_slow: ClassVar[bool] = False
    """Whether it visits every item or every user. It then runs unlocked, so it may only read the model's rows."""
    explores: ClassVar[bool] = False
    """Whether its lists give some places to new items."""
    learns_returns: ClassVar[bool] = False
    """Whether its scores say if a user wants an item again. If not, a met item stays hidden after its visit."""
    cause: ClassVar[Cause] = "filler"
    """What puts an item in its lists, unless `explain` knows better."""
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

    def first_stage(self) -> "Strategy | None":
        """If `score` is too costly for every item: a cheaper strategy, whose best are given to `rerank`."""
        return None

    def rerank(self, items: Indices) -> Ranked:
        """These items and any others that it thinks of, with their scores, in any order."""
        return Ranked(items, self.score(items))

    def explain(self, ranked: Ranked) -> list[Explanation]:
        return [Explanation(self.cause, {})] * len(ranked.items)
