"""Items that a request puts in given places."""

import numpy as np

from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.list_query import ListQuery
from stream_rec.query.rules.base import Shortlist
from stream_rec.query.strategies.base import Strategy


def listable_pins(query: ListQuery, item_filter: ItemFilter) -> dict[int, int]:
    """Items by their place from 0, counted from this page's start. Of a group's pins, the first holds."""
    pinned = dict(sorted((query.pins or {}).items()))
    items = np.fromiter(pinned.values(), np.int32)
    passes = item_filter.allows(items) & (query.candidates is None or np.isin(items, query.candidates))
    firsts: dict[int, tuple[int, int]] = {}
    for (position, item), is_listable in zip(pinned.items(), passes, strict=True):
        if is_listable:
            firsts.setdefault(query.snapshot.catalog.groups.keys[item], (position - 1 - len(query.shown), item))
    return dict(firsts.values())


def with_pins(strategy: Strategy, shortlist: Shortlist, pins: dict[int, int]) -> Shortlist:
    """A pin past the end of a short list comes last."""
    listed, n = list(zip(shortlist.items.tolist(), shortlist.scores.tolist(), strict=True)), strategy.query.n
    scores = strategy.score(np.fromiter(pins.values(), np.int32)).tolist()
    for (place, item), score in zip(pins.items(), scores, strict=True):
        listed.insert(max(place, 0), (item, score))
    items, scores = np.array([item for item, _ in listed[:n]], np.int32), [score for _, score in listed[:n]]
    return Shortlist(items, np.array(scores), {**shortlist.marks, **dict.fromkeys(pins.values(), "pinned")})
