"""The best items by a strategy's score that pass a filter."""

import numpy as np

from stream_rec.model.batch import Indices
from stream_rec.model.reranking.candidates import FIRST_STAGE_ITEMS
from stream_rec.model.top import top_n
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.strategies.base import Strategy


def best_items(strategy: Strategy, candidates: Indices | None, item_filter: ItemFilter, n: int) -> Ranked:
    """The best `n` of the candidates, or of all items."""
    if (own := strategy.candidates()) is not None:
        candidates = own if candidates is None else np.intersect1d(own, candidates)
    if candidates is None and (first_stage := strategy.first_stage()):
        items, scores = strategy.rerank(best_items(first_stage, None, item_filter, max(FIRST_STAGE_ITEMS, 2 * n)).items)
        best = top_n(scores, n, item_filter.allows(items))
        return Ranked(items[best], scores[best])
    if candidates is None:
        # An index filters and scores as it searches, and finds the same items as the lines below.
        if found := strategy.search(item_filter, n):
            return found
        candidates = np.arange(len(strategy.model.items), dtype=np.int32)
    items = candidates[item_filter.allows(candidates)]
    scores = strategy.score(items)
    best = top_n(scores, n)
    return Ranked(items[best], scores[best])
