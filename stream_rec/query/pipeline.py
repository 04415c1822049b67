"""The one path to a list: gather candidates, filter, score, apply rules, pin.

The service, the commands, `evaluate` and `Recommender` all come through here.
"""

import numpy as np

from stream_rec.model.batch import Indices
from stream_rec.query.candidates import gather_candidates
from stream_rec.query.caps import Caps
from stream_rec.query.filters import build_filter, not_hidden
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.pins import listable_pins, with_pins
from stream_rec.query.rules import RULES
from stream_rec.query.rules.base import Shortlist
from stream_rec.query.selection import best_items
from stream_rec.query.strategies.base import Strategy

_CAPPED_CHOICES = 100
"""Caps choose among at least so many items at a time."""


def choose_items(strategy: Strategy) -> Shortlist:
    """The list for the strategy's query, as row numbers and scores."""
    query, groups = strategy.query, strategy.query.snapshot.catalog.groups
    item_filter = build_filter(query)
    pins = listable_pins(query, item_filter) if query.pins else {}
    pinned = list(pins.values())
    if pins:
        item_filter = item_filter.without(groups.whole(np.array(pinned, np.int32)))
    if query.include_seen is None and strategy.hides != "nothing":
        item_filter = not_hidden(query, item_filter, returns=strategy.hides == "for a while")
    rules = [rule for rule in RULES if rule.applies(strategy)]
    wanted = query.n + sum(rule.spare_items for rule in rules)

    shortlist = Shortlist(*_fill(strategy, gather_candidates(query), item_filter, pinned, wanted))
    for rule in rules:
        shortlist = rule.apply(strategy, item_filter, shortlist, pinned)
    if pins:
        shortlist = with_pins(strategy, shortlist, pins)
    return Shortlist(shortlist.items, strategy.reported(shortlist.scores), shortlist.marks)


def _fill(strategy: Strategy, candidates: Indices | None, item_filter: ItemFilter, pinned: list[int], n: int) -> Ranked:
    """Where caps or groups leave the list short, search again without what is used up. Then turn to the fallback."""
    query, groups = strategy.query, strategy.query.snapshot.catalog.groups
    caps = Caps(query, pinned) if query.max_per else None
    source, parts, lacking = strategy, list[Ranked](), n
    while True:
        asked = max(2 * lacking, _CAPPED_CHOICES) if caps else lacking
        found = best_items(source, candidates, item_filter, asked)
        kept = caps.take(found.items.tolist(), lacking) if caps else slice(None)
        parts.append(Ranked(found.items[kept], found.scores[kept] * (source is strategy)))
        lacking -= len(parts[-1].items)
        if len(found.items) < (1 if groups else asked):
            if not source.fallback:
                break
            source = source.fallback(query)
        if not lacking:
            break
        item_filter = item_filter.without(groups.whole(found.items))
        item_filter = caps.restrict(item_filter) if caps else item_filter
    if len(parts) == 1:
        return parts[0]
    items, scores = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-scores, kind="stable")
    return Ranked(items[order], scores[order])
