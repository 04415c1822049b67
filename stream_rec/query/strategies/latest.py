"""The newest items. A score is 1 / (1 + days behind the newest), so a boost of 2 about halves an item's age."""

import numpy as np

from stream_rec.model.batch import Floats, Indices
from stream_rec.model.top import top_n
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.strategies.base import Strategy

_DAY = 86_400.0


class Latest(Strategy):
    """Items with no `published_at` follow the others, the last to be added first. Those of the future are left out."""

    hides = "for a while"
    pool = None
    least_score = 1e-30
    cause = "latest"

    def __init__(self, query: ListQuery) -> None:
        super().__init__(query)
        self._times = query.snapshot.catalog.columns.numbers("published_at").values[: len(self.model.items)]
        self._oldest = np.fmin.reduce(self._times, initial=query.now)
        self._newest = np.fmax.reduce(self._times, initial=self._oldest)
        if self._newest > query.now:
            self._newest = self._times.max(initial=self._oldest, where=self._times <= query.now)

    def score(self, items: Indices) -> Floats:
        times = self._times[items]
        times = np.where(np.isnan(times), self._oldest - _DAY * (len(self._times) - items), times)
        return np.asarray((times <= self.query.now) / (1 + np.abs(self._newest - times) / _DAY))

    def has_index(self) -> bool:
        return True

    def search(self, item_filter: ItemFilter, n: int) -> Ranked:
        """Looks back further and further, since scoring a million items takes far longer than comparing their times."""
        reach = _DAY
        while True:
            is_all = self._newest - reach < self._oldest
            items = np.flatnonzero(is_all | (self._times >= self._newest - reach)).astype(np.int32)
            items = items[item_filter.allows(items)]
            scores = self.score(items)
            if is_all or np.count_nonzero(scores) >= n:
                best = top_n(scores, n)
                return Ranked(items[best], scores[best])
            reach *= 16
