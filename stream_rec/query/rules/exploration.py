"""Giving a share of the places to new items, so that they get their first events."""

from hashlib import shake_128

import numpy as np

from stream_rec.model.batch import Indices
from stream_rec.model.ranking.popularity import ALL_TIME
from stream_rec.query.caps import Caps
from stream_rec.query.hashing import stable_fraction
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.rules.base import Rule, Shortlist
from stream_rec.query.strategies.base import Strategy

NEW_EVENTS = 5
"""An item is new until it has had this many events."""
_ONE_PLACE_IN = 5
"""At most one place in this many goes to a new item, so a short list is left alone."""
_DRAWS_PER_PLACE = 64
_CHOICES_PER_PLACE = 2


class Exploration(Rule):
    def applies(self, strategy: Strategy) -> bool:
        return strategy.explores and strategy.query.exploration > 0 and strategy.query.candidates is None

    def apply(self, strategy: Strategy, item_filter: ItemFilter, shortlist: Shortlist, pinned: list[int]) -> Shortlist:
        """Each of the last places goes to the better of two new items."""
        query, length = strategy.query, len(shortlist.items)
        places = min(int(query.exploration * length + stable_fraction(query.seed)), length // _ONE_PLACE_IN)
        if not places or not len(drawn := _draw_new_items(strategy, places)):
            return shortlist
        drawn = drawn[item_filter.without(shortlist.items).allows(drawn)]
        if query.max_per or query.snapshot.catalog.groups:
            drawn = drawn[Caps(query, [*pinned, *shortlist.items.tolist()]).take(drawn.tolist(), len(drawn))]
        drawn = drawn[: _CHOICES_PER_PLACE * places]
        if not len(drawn):
            return shortlist
        score_of = dict(zip(drawn.tolist(), strategy.score(drawn).tolist(), strict=True))
        choices = np.split(drawn, range(_CHOICES_PER_PLACE, len(drawn), _CHOICES_PER_PLACE))
        winners = {max(choice.tolist(), key=score_of.__getitem__) for choice in choices}
        tried = sorted(winners, key=lambda item: (-score_of[item], item))
        items, scores = shortlist.items.copy(), shortlist.scores.copy()
        items[-len(tried) :], scores[-len(tried) :] = tried, [score_of[item] for item in tried]
        return Shortlist(items, scores, dict.fromkeys(tried, "exploring"))


def _draw_new_items(strategy: Strategy, places: int) -> Indices:
    """Distances from the newest row are spread evenly in their logarithm, so the newest items come up most."""
    items = strategy.model.items
    fractions = (
        np.frombuffer(shake_128(strategy.query.seed.encode()).digest(4 * _DRAWS_PER_PLACE * places), "<u4") / 2**32
    )
    drawn = np.maximum(len(items) - np.floor((len(items) + 1) ** fractions), 0).astype(np.int32)
    drawn = drawn[items["events"][drawn] < NEW_EVENTS]
    for members, factor in strategy.query.boosts:
        drawn = drawn[~members[drawn]] if factor < 1 else drawn
    # An item whose only events were poor ratings or dislikes has had its try.
    return np.asarray(drawn[(items["events"][drawn] == 0) | (items["popularity"][drawn, ALL_TIME] > 0)])
