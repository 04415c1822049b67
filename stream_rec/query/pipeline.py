"""The one path to a list: gather candidates, filter, score, apply rules, page.

The service, the commands, `evaluate` and `Recommender` all come through here.
"""

from contextlib import nullcontext

import numpy as np

from stream_rec.contracts.answers import Page
from stream_rec.model.batch import Indices
from stream_rec.model.top import top_n
from stream_rec.query.candidates import gather_candidates
from stream_rec.query.filters import build_filter
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.paging import to_page
from stream_rec.query.rules import RULES
from stream_rec.query.rules.base import Shortlist
from stream_rec.query.strategies.base import Strategy


def make_page(strategy: Strategy) -> Page:
    """The list for the strategy's query, with ids, titles and a cursor."""
    return to_page(strategy, choose_items(strategy))


def choose_items(strategy: Strategy) -> Shortlist:
    """Like `make_page`, but as row numbers and scores."""
    query = strategy.query
    candidates = gather_candidates(query)
    item_filter = build_filter(query)
    rules = [rule for rule in RULES if rule.applies(strategy)]
    wanted = query.n + sum(rule.spare_items for rule in rules)

    with query.snapshot.unlocked() if strategy.is_slow else nullcontext():
        ranked = _filter_and_score(strategy, candidates, item_filter, wanted)
    if len(ranked.items) < wanted and strategy.fallback:
        ranked = _filled(ranked, _filter_and_score(strategy.fallback(query), candidates, item_filter, wanted), wanted)

    shortlist = Shortlist(*ranked)
    for rule in rules:
        shortlist = rule.apply(strategy, item_filter, shortlist)
    return shortlist


def _filter_and_score(strategy: Strategy, candidates: Indices | None, item_filter: ItemFilter, n: int) -> Ranked:
    """The best `n` candidates that pass the filter."""
    if (own := strategy.candidates()) is not None:
        candidates = own if candidates is None else np.intersect1d(own, candidates)
    if candidates is None:
        # An index filters and scores as it searches, and finds the same items as the lines below.
        if found := strategy.search(item_filter, n):
            return found
        candidates = np.arange(len(strategy.model.items), dtype=np.int32)
    items = candidates[item_filter.allows(candidates)]
    scores = strategy.score(items)
    best = top_n(scores, n)
    return Ranked(items[best], scores[best])


def _filled(ranked: Ranked, others: Ranked, n: int) -> Ranked:
    """Fill the list up to `n` from `others`, whose items get a score of 0."""
    added = others.items[np.isin(others.items, ranked.items, invert=True)][: n - len(ranked.items)]
    return Ranked(np.concatenate([ranked.items, added]), np.pad(ranked.scores, (0, len(added))))
