"""The best items by a strategy's score that pass a filter, with boosts applied and one variant for each group."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np

from stream_rec.model.batch import Floats, Indices, Mask
from stream_rec.model.reranking.candidates import FIRST_STAGE_ITEMS
from stream_rec.model.top import top_n
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.index.groups import POOLED_VARIANTS
from stream_rec.query.list_query import ListQuery
from stream_rec.query.strategies.base import Strategy


def best_items(strategy: Strategy, candidates: Indices | None, item_filter: ItemFilter, n: int) -> Ranked:
    """The best `n` of the candidates, or of all items. Where there are groups it may find fewer than there are."""
    query, groups = strategy.query, strategy.query.snapshot.catalog.groups
    if not (groups or query.boosts):
        return _worthy(strategy, _cut(_scored(strategy, candidates, [item_filter], n), item_filter, n))
    # A variant that cannot be listed still speaks for those that can.
    pools = bool(groups) and strategy.pool is not None
    searched = item_filter._replace(variants=groups.next) if pools else item_filter
    if pools and candidates is not None:
        found = _scored(strategy, groups.with_variants(candidates, POOLED_VARIANTS), [searched], n)
    else:
        found = _scored(strategy, candidates, list(_with_boosted(query, searched)), n)
    if pools and len(others := np.setdiff1d(groups.with_variants(found.items, POOLED_VARIANTS), found.items, True)):
        found = Ranked(np.append(found.items, others), np.append(found.scores, strategy.score(others)))
    passes = item_filter.allows(found.items)
    if pools and candidates is not None:
        passes &= np.isin(found.items, candidates)
    return _best_of_groups(strategy, found, passes, n)


def boost_factors(query: ListQuery, items: Indices) -> Floats:
    factors = np.ones(len(items))
    for members, factor in query.boosts:
        factors[members.take(items, mode="clip")] *= factor
    return np.asarray(factors)


def _scored(strategy: Strategy, candidates: Indices | None, filters: list[ItemFilter], n: int) -> Ranked:
    """In any order: at least the best `n` that pass each filter. The first filter is the widest."""
    with strategy.query.snapshot.unlocked() if strategy.is_slow else nullcontext():
        if (own := strategy.candidates()) is not None:
            candidates = own if candidates is None else np.intersect1d(own, candidates)
        if candidates is None and (first_stage := strategy.first_stage()):
            depth = max(FIRST_STAGE_ITEMS, 2 * n)
            return strategy.rerank(_joined([_search(first_stage, each, depth) for each in filters]).items)
        if candidates is None and strategy.has_index():
            return _joined([_search(strategy, each, n) for each in filters])
        return _score_all(strategy, candidates, filters[0])


def _search(strategy: Strategy, item_filter: ItemFilter, n: int) -> Ranked:
    if strategy.has_index():
        return strategy.search(item_filter, n)
    return _cut(_score_all(strategy, None, item_filter), item_filter, n)


def _score_all(strategy: Strategy, candidates: Indices | None, item_filter: ItemFilter) -> Ranked:
    if candidates is None:
        candidates = np.arange(len(strategy.model.items), dtype=np.int32)
    items = candidates[item_filter.allows(candidates)]
    return Ranked(items, strategy.score(items))


def _cut(found: Ranked, item_filter: ItemFilter, n: int) -> Ranked:
    if found.scores.dtype == np.float32 and len(found.items) <= 8 * FIRST_STAGE_ITEMS:
        return item_filter.best_of(found, n)
    best = top_n(found.scores, n, item_filter.allows(found.items))
    return Ranked(found.items[best], found.scores[best])


def _worthy(strategy: Strategy, found: Ranked) -> Ranked:
    if strategy.least_score is None:
        return found
    return Ranked._make(column[found.scores >= strategy.least_score] for column in found)


def _joined(parts: list[Ranked]) -> Ranked:
    if len(parts) == 1:
        return parts[0]
    items, places = np.unique(np.concatenate([part.items for part in parts]), return_index=True)
    return Ranked(items, np.concatenate([part.scores for part in parts])[places])


def _with_boosted(query: ListQuery, item_filter: ItemFilter) -> Iterator[ItemFilter]:
    """The filter, and then its parts that each boost favours, alone and together with the stronger boosts."""
    yield item_filter
    by_strength = sorted(query.boosts, key=lambda boost: -abs(np.log(boost[1])))
    together = None
    for members, factor in by_strength:
        favoured = members if factor >= 1 else ~members
        yield (alone := item_filter.within(favoured))
        if together:
            yield (alone := together.within(favoured))
        together = alone


def _best_of_groups(strategy: Strategy, found: Ranked, passes: Mask, n: int) -> Ranked:
    """A group is shown by one variant that passes: the most boosted, or else one that the user met, or else the best.

    Its score pools that variant's and those of all that have events.
    """
    (items, scores), factors = found, boost_factors(strategy.query, found.items)
    keys = strategy.query.snapshot.catalog.groups.keys[items]
    preferences = (~np.isin(items, strategy.query.user.history["item"]), -factors) if strategy.pool else ()
    order = np.lexsort((items, -strategy.boosted(scores, factors), *preferences, ~passes, keys))
    items, scores, keys = items[order], scores[order], keys[order]
    is_first = np.diff(keys, prepend=keys[:1] - 1) != 0
    shown = order[is_first]
    if strategy.pool and len(items):
        counts = is_first | (strategy.model.items["events"][items] > 0)
        scores = strategy.pool.reduceat(scores[counts], np.flatnonzero(is_first[counts]))
    else:
        scores = scores[is_first]
    if strategy.least_score is not None:
        passes[shown] &= scores >= strategy.least_score
    items, scores = items[is_first], strategy.boosted(scores, factors[shown])
    by_row = np.argsort(items)
    best = by_row[top_n(scores[by_row], n, passes[shown][by_row])]
    return Ranked(items[best], scores[best])
