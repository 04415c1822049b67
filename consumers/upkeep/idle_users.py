"""Forgetting users and visitors who have been idle for longer than the settings allow."""

import time
from collections.abc import Iterator
from itertools import compress

import numpy as np

from stream_rec.store.commit.changes import Commit, UserChanges
from stream_rec.store.commit.working_copy import WorkingCopy
from stream_rec.store.packing import Rows
from stream_rec.store.users.reads import scan_user_rows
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
        working_copy = self._working_copy
        with working_copy.lease.held():
            working_copy.sync()
            slots, visitors = working_copy.users.load_keys(suspects), working_copy.users.visitors
            changes = UserChanges(read=[slots], removed=slots[self._idle(working_copy.model.users[slots])])
            for slot in changes.removed.tolist():
                working_copy.model.user_table.forget(slot)
            changes.visitors = {slot for slot in visitors.keys() & slots.tolist() if self._is_old(visitors[slot])}
            visitors.update({slot: Visitor() for slot in changes.visitors})
            working_copy.commit(Commit(users=changes))

    def _suspects(self) -> Iterator[list[bytes]]:
        store = self._working_copy.store
        for keys, rows in scan_user_rows(store, self._working_copy.item_cache):
            yield list(compress(keys, self._idle(rows)))
        for chunk in store.scan(store.keys.visitors):
            yield [key for key, packed in chunk.items() if self._is_old(Visitor.parse(packed))]

    def _is_old(self, visitor: Visitor) -> bool:
        return all(sign_in.time < time.time() - self._seconds for sign_in in visitor.sign_ins)

    def _idle(self, rows: Rows) -> Rows:
        """A user who has only attributes has no last event to measure from, and is kept."""
        return np.asarray((rows["events"] > 0) & (rows["last_time"] < time.time() - self._seconds))
