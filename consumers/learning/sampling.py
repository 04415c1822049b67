"""Choosing the events that are ranked for the live hit rate."""

import math
import time

import numpy as np

from stream_rec.model.batch import Mask

_ITEM_SCORES_PER_SECOND = 1_000_000
"""The CPU budget of the live hit rate, for all consumers together. Ranking one event scores every item."""
_FEWEST_ITEMS = 1_000
"""A ranking's fixed cost, in items."""
_MEMORY_SECONDS = 10.0


class RankingSampler:
    """Every event has the same chance, which follows the traffic slowly.

    A fixed number for each batch would favour quiet moments, whose events are more often first ones, and so harder.
    """

    def __init__(self) -> None:
        self._rng = np.random.default_rng()
        self._asked_at = time.monotonic()
        self._events = self._seconds = 0.0
        self.share = 1.0
        """Of the partitions, and so of the budget."""

    def choose(self, events: int, items: int) -> Mask:
        before, self._asked_at = self._asked_at, time.monotonic()
        kept = math.exp((before - self._asked_at) / _MEMORY_SECONDS)
        self._events = self._events * kept + events
        self._seconds = self._seconds * kept + _MEMORY_SECONDS * (1 - kept)
        affordable = self.share * self._seconds * _ITEM_SCORES_PER_SECOND / max(items, _FEWEST_ITEMS)
        return self._rng.random(events) * self._events < affordable
