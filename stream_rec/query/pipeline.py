"""The one path to a list: gather candidates, filter, score, apply rules, page.

The service, the commands, `evaluate` and `Recommender` all come through here.
"""

from contextlib import nullcontext

import numpy as np

from stream_rec.contracts.answers import Page
from stream_rec.query.candidates import gather_candidates
from stream_rec.query.filters import build_filter
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.paging import to_page
from stream_rec.query.rules import RULES
from stream_rec.query.rules.base import Shortlist
from stream_rec.query.selection import best_items
from stream_rec.query.strategies.base import Strategy


def make_page(strategy: Strategy) -> Page:
    """The list for the strategy's query, with ids, titles and a cursor."""
    return to_page(strategy, choose_items(strategy))


def choose_items(strategy: Strategy) -> Shortlist:
    """Like `make_page`, but as row numbers and scores."""
    query = strategy.query
    candidates = gather_candidates(query)
    item_filter = build_filter(strategy)
    rules = [rule for rule in RULES if rule.applies(strategy)]
    wanted = query.n + sum(rule.spare_items for rule in rules)

    with query.snapshot.unlocked() if strategy.is_slow else nullcontext():
        ranked = best_items(strategy, candidates, item_filter, wanted)
    if len(ranked.items) < wanted and strategy.fallback:
        ranked = _filled(ranked, best_items(strategy.fallback(query), candidates, item_filter, wanted), wanted)

    shortlist = Shortlist(*ranked)
    for rule in rules:
        shortlist = rule.apply(strategy, item_filter, shortlist)
    return shortlist


def _filled(ranked: Ranked, others: Ranked, n: int) -> Ranked:
    """Fill the list up to `n` from `others`, whose items get a score of 0."""
    added = others.items[np.isin(others.items, ranked.items, invert=True)][: n - len(ranked.items)]
    return Ranked(np.concatenate([ranked.items, added]), np.pad(ranked.scores, (0, len(added))))
