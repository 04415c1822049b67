"""The best items by the first stage's score or by trend, without visiting them all.

Every commit moves every item's prior, since the clock and the blend of half-lives move. So each block of items has a
dummy item with the greatest popularity in the block. Its prior is an upper bound for the block, and the items' own
priors are worked out only for the blocks that a search reaches.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices, Records
from stream_rec.model.model import Model
from stream_rec.model.simd.compiling import kernel
from stream_rec.model.simd.lanes import greater, load, store
from stream_rec.query.index.blocks import BLOCK, BaseScores, BlockIndex, ItemFilter, Ranked, SearchQuery

BaseScorer = Callable[[Model, Indices | None], Floats]

_FIRST_BLOCKS = 64
_UPKEEP_PER_ITEM = 256
"""Bounds loosen as items change. Sorting again only after this much work per item keeps sorting's share small."""


@cache
def trend_scorer(event_type: str | None) -> BaseScorer:
    return partial(scoring.type_shares, event_type=event_type) if event_type else scoring.trending


class RankingIndex:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._sort()

    def update(self, items: Indices) -> None:
        """Follow a commit. `items` must hold every changed row and every new one."""
        self._base_scores: dict[BaseScorer, BaseScores] = {}
        self._upkeep += len(items)
        if len(self._model.items) > self._blocks.capacity or self._upkeep > _UPKEEP_PER_ITEM * self._blocks.capacity:
            self._sort()
        else:
            self._blocks.update(items, self._model.item_table.views.target)
            self._cover(items)

    def best(self, query: scoring.UserQuery, item_filter: ItemFilter, n: int) -> Ranked:
        """What `scoring.score` over every item would put first."""
        return self._search(scoring.priors, SearchQuery(query.vector, query.boosted, query.boosts), item_filter, n)

    def trending(self, item_filter: ItemFilter, n: int, event_type: str | None = None) -> Ranked:
        nobody = np.zeros(self._model.item_table.views.target.shape[1], np.float32)
        return self._search(trend_scorer(event_type), SearchQuery(nobody), item_filter, n)

    def _sort(self) -> None:
        """Put items with similar priors and vector lengths in one block, which makes its bound tight."""
        model = self._model
        vectors = scoring.item_vectors(model)
        lengths = np.einsum("ij,ij->i", vectors, vectors)
        order = np.argsort(np.floor(-2 * scoring.priors(model)) + 1 / (1.01 + lengths)).astype(np.int32)
        self._blocks = BlockIndex(order, model.item_table.views.target, room=len(order) * 3 // 2)
        self._bounds = Model(model.settings, model.rating_scale)
        self._bounds.reserve(0, self._blocks.count)
        self._cover(np.arange(len(order), dtype=np.int32))
        self._base_scores, self._upkeep = {}, 0

    def _cover(self, items: Indices) -> None:
        _raise_bounds(self._bounds.item_table.views.head, self._model.item_table.views.head, self._blocks.places, items)

    def _search(self, scorer: BaseScorer, query: SearchQuery, item_filter: ItemFilter, n: int) -> Ranked:
        base_scores = self._base_scores.get(scorer) or self._start_base_scores(scorer)
        most = _FIRST_BLOCKS
        while True:
            ranked, unknown = self._blocks.search(query, base_scores, item_filter, n)
            if not len(unknown):
                return ranked
            self._fill(scorer, base_scores, unknown[:most])
            most *= 8

    def _start_base_scores(self, scorer: BaseScorer) -> BaseScores:
        blocks = self._blocks
        self._bounds.item_table.shared = self._model.shared
        base_scores = BaseScores(
            scorer(self._bounds, None), np.zeros(blocks.count, bool), np.zeros(blocks.capacity, "f4")
        )
        self._fill(scorer, base_scores, np.arange(min(blocks.count, _FIRST_BLOCKS), dtype=np.int32))
        self._base_scores[scorer] = base_scores
        return base_scores

    def _fill(self, scorer: BaseScorer, base_scores: BaseScores, blocks: Indices) -> None:
        places = (blocks[:, None] * BLOCK + np.arange(BLOCK)).ravel()
        places = places[places < self._blocks.size]
        base_scores.values[places] = scorer(self._model, self._blocks.rows[places])
        base_scores.known[blocks] = True
        self._upkeep += len(places)


@kernel
def _raise_bounds(bounds: Records, heads: Records, places: Indices, items: Indices) -> None:
    """A prior grows with an item's counts and their time."""
    for item in items:
        head, bound = heads[item], bounds[places[item] // BLOCK]
        store(bound.popularity, 0, greater(load(bound.popularity, 0), load(head.popularity, 0)))
        store(bound.by_type, 0, greater(load(bound.by_type, 0), load(head.by_type, 0)))
        bound.time, bound.may_trend = max(bound.time, head.time), max(bound.may_trend, head.may_trend)
