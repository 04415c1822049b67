"""The items that one request may be shown, and the page that it gets."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import numpy as np

from stream_rec.contracts import cursor
from stream_rec.contracts.answers import Page, ScoredItem
from stream_rec.contracts.requests import PageRequest
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.top import top_n
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.index.catalog import passing
from stream_rec.query.live.model import Snapshot
from stream_rec.store.packing import NO_INDICES

Scorer = Callable[[Indices], Floats]
Search = Callable[[ItemFilter, int], Ranked]

_SMALL_CATEGORY = 2_000
"""Up to this many items are scored one by one, which is faster than finding them through an index."""


class Selection:
    def __init__(
        self,
        snapshot: Snapshot,
        request: PageRequest,
        hidden: Indices = NO_INDICES,
        candidates: Sequence[str] | None = None,
    ) -> None:
        self._snapshot, self._size = snapshot, len(snapshot.model.items)
        self.shown = cursor.decode(request.cursor)
        """The rows on earlier pages. A candidate that has no row is there as -1 less its place among them."""
        if self.shown or request.exclude:
            hidden = np.concatenate(
                [hidden, np.array(self.shown, np.int32), self._rows(_spelled_out(snapshot, request))]
            )
        self.item_filter = snapshot.catalog_index.item_filter(request.category, hidden, time.time())
        if candidates is None:
            self._among = snapshot.catalog_index.few_members(request.category, _SMALL_CATEGORY)
        else:
            self._among = np.unique(self._rows(candidates))

    def best(self, n: int, score: Scorer, search: Search | None = None) -> Ranked:
        """The best `n` by `score`. Given an index's `search`, that finds the same ones faster."""
        if self._among is None and search:
            return search(self.item_filter, n)
        items = np.arange(self._size, dtype=np.int32) if self._among is None else self._among
        items = items[passing(self.item_filter, items)]
        scores = score(items)
        chosen = top_n(scores, n)
        return Ranked(items[chosen], scores[chosen])

    def allows(self, items: Indices) -> Indices:
        """The places of the items that may be shown."""
        allowed = passing(self.item_filter, items)
        return np.flatnonzero(allowed if self._among is None else allowed & np.isin(items, self._among)).astype(
            np.int32
        )

    def page(self, rows: list[int], items: list[ScoredItem], n: int) -> Page:
        return {"items": items, "next_cursor": cursor.encode([*self.shown, *rows]) if len(items) == n else None}

    def page_of(self, ranked: Ranked, n: int) -> Page:
        return self.page(ranked.items.tolist(), self.describe(ranked), n)

    def describe(self, ranked: Ranked) -> list[ScoredItem]:
        describe = self._snapshot.catalog_index.describe
        pairs = zip(ranked.items.tolist(), ranked.scores.tolist(), strict=True)
        return [cast(ScoredItem, {**describe(item), "score": score}) for item, score in pairs]

    def _rows(self, item_ids: Iterable[str]) -> Indices:
        return np.array([row for row in map(self._snapshot.table.index, item_ids) if row is not None], np.int32)


def _spelled_out(snapshot: Snapshot, request: PageRequest) -> list[str]:
    """An id may hold commas, so `a,b` means two items only where it names none."""
    known = snapshot.table.by_id
    return [item_id for text in request.exclude for item_id in ([text] if text in known else text.split(","))]
