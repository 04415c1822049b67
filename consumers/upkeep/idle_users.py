"""Forgetting users and visitors who have been idle for longer than the settings allow."""

import time
from collections.abc import Iterator
from itertools import compress

import numpy as np

from stream_rec.model.batch import Mask, Records
from stream_rec.store.commit.working_copy import Commit, WorkingCopy
from stream_rec.store.connection import CHUNK
from stream_rec.store.users.details import Details
from stream_rec.store.users.reads import scan_records, unpack_rows
from stream_rec.store.users.records import details_of
from stream_rec.store.users.visitors import Visitor


class IdleUsers:
    """Walks all users, one chunk at each call, so that learning is never held up for long."""

    def __init__(self, working_copy: WorkingCopy, days: float) -> None:
        self._working_copy = working_copy
        self._seconds = days * 86_400
        self._walk = self._suspects()

    def expire_some(self) -> None:
        # If the scan raises, its generator ends, and the next call starts a new scan.
        suspects = next(self._walk, None)
        if suspects is None:
            self._walk = self._suspects()
        if not suspects:
            return
        working_copy, cache = self._working_copy, self._working_copy.users
        commit, slots = Commit(working_copy.store), cache.load_keys(suspects)
        commit.users.removed = slots[self._idle(working_copy.model.users[slots])]
        for slot in commit.users.removed.tolist():
            working_copy.model.user_table.forget(slot)
            cache.attributes.pop(slot, None)
        old = {slot for slot in cache.visitors.keys() & slots.tolist() if self._is_old(cache.visitors[slot])}
        cache.visitors.update({slot: Visitor() for slot in old})
        commit.users.detailed = old.union(commit.users.removed.tolist())
        commit.users.read.append(slots)
        working_copy.commit(commit)

    def _suspects(self) -> Iterator[list[bytes]]:
        suspects, seen = set[bytes](), 0
        for chunk in scan_records(self._working_copy.store):
            keys, rows = unpack_rows(self._working_copy.item_cache, chunk)
            suspects.update(compress(keys, self._idle(rows)))
            visitors = ((key, Details.parse(details_of(record)).visitor) for key, record in chunk.items())
            suspects.update(key for key, visitor in visitors if visitor and self._is_old(visitor))
            if (seen := seen + len(chunk)) >= CHUNK:
                yield list(suspects)
                suspects, seen = set(), 0
        yield list(suspects)

    def _is_old(self, visitor: Visitor) -> bool:
        return all(sign_in.time < time.time() - self._seconds for sign_in in visitor.sign_ins)

    def _idle(self, rows: Records) -> Mask:
        """A user who has only attributes has no last event to measure from, and is kept."""
        return np.asarray((rows["events"] > 0) & (rows["last_time"] < time.time() - self._seconds))
