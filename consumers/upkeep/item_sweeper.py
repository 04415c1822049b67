"""Giving back the room of items that expired long ago, and of categories that no item has."""

import math
import time

import numpy as np

from stream_rec.model.item_names import is_category
from stream_rec.store.commit.stamps import Stamp
from stream_rec.store.commit.working_copy import WorkingCopy

_LEAST_SECONDS = 5.0
_PAUSE_PER_SECOND = 200
"""Keeps the search through a large catalogue to a small share of a consumer's time."""
_UNCHANGED_SECONDS = 60.0
"""An item that is written with an old expiry can still be read back, and corrected, for this long."""
_ITEMS_AT_ONCE = 50_000


class ItemSweeper:
    def __init__(self, working_copy: WorkingCopy, expired_days: float) -> None:
        self._working_copy = working_copy
        self._expired_seconds = expired_days * 86_400
        self._due_at = time.monotonic() + _LEAST_SECONDS

    def sweep_if_due(self) -> None:
        if (started := time.monotonic()) < self._due_at:
            return
        working_copy = self._working_copy
        expired, unused = self._expired(), self._unused_tags()
        self._due_at = time.monotonic() + max(_LEAST_SECONDS, _PAUSE_PER_SECOND * (time.monotonic() - started))
        if self._delete(expired) or unused:
            working_copy.unmerged.unused_tags |= unused
            working_copy.merge()

    def _expired(self) -> list[str]:
        cache, before = self._working_copy.item_cache, time.time() - self._expired_seconds
        rows = [row for row, entry in cache.catalog.items() if _expiry(entry.expires_at) < before]
        return list(map(cache.items.id, rows[:_ITEMS_AT_ONCE]))

    def _unused_tags(self) -> set[int]:
        cache = self._working_copy.item_cache
        tags = np.array([row for tag, row in cache.items.by_tag.items() if is_category(tag)], np.int32)
        return (
            set(np.setdiff1d(tags[cache.is_stored[tags]], cache.model.items["tags"]).tolist()) if len(tags) else set()
        )

    def _delete(self, item_ids: list[str]) -> bool:
        """Each deletion is dated like the item's last change, so that any later one wins."""
        edits, now, deleted = self._working_copy.unmerged.catalog, time.time(), False
        edits.load(item_ids)
        for item_id in item_ids:
            entry, stamps = edits.loaded(item_id)
            arrival = max((stamp.arrival for stamp in stamps.values()), default=0.0)
            if _expiry(entry.expires_at) < now - self._expired_seconds and arrival < now - _UNCHANGED_SECONDS:
                edits.delete(item_id, Stamp(math.nextafter(arrival, math.inf), -1))
                deleted = True
        return deleted


def _expiry(expires_at: float | None) -> float:
    return math.inf if expires_at is None else expires_at
