"""The nearest users.

A user's vector moves whenever their last items do, so only its lasting part is indexed. That picks a shortlist, which
is then read from Redis and scored in full. The index is loaded at the first query.
"""

import threading
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Records
from stream_rec.model.model import Model
from stream_rec.model.top import nearest
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.index.cosine import CosineIndex
from stream_rec.query.live.model import LiveModel, LiveSnapshot
from stream_rec.store.commit import feed
from stream_rec.store.connection import in_chunks
from stream_rec.store.keys import USER_KEY_BYTES
from stream_rec.store.users.reads import read_records, read_whole, scan_records, unpack_rows, unpack_users

SHORTLIST = 2_000
"""How many more users than are asked for get scored in full."""


class _UserIndex:
    """Rows are numbered as users come, and a user who has gone leaves theirs to the next."""

    def __init__(self, model: Model, heads: list[feed.Head]) -> None:
        self.heads = heads
        """Of the users' feeds, up to which it is current."""
        self._cosines = CosineIndex(scoring.lasting_user_vectors(model.user_table.blank).shape[1])
        self._rows: dict[bytes, int] = {}
        self._keys: list[bytes] = []
        self._free: list[int] = []
        self._present = np.zeros(1, bool)
        self._ties = np.zeros(1, np.int64)
        """Rows' numbers differ between services, so ties go by the start of the key."""

    def put(self, keys: Sequence[bytes], user_rows: Records) -> None:
        rows = np.array([self._row_for(key) for key in keys], np.int32)
        if len(self._keys) > len(self._present):
            self._present, self._ties = (np.pad(each, (0, len(self._keys))) for each in (self._present, self._ties))
        self._ties[rows] = np.frombuffer(b"".join(key[:8] for key in keys), "<i8")
        self._cosines.put(rows, scoring.lasting_user_vectors(user_rows))
        self._present[rows] = True

    def remove(self, key: bytes) -> None:
        if (row := self._rows.pop(key, None)) is not None:
            self._present[row], self._keys[row] = False, b""
            self._free.append(row)

    def shortlist(self, vector: Floats, own_key: bytes | None, n: int) -> list[bytes]:
        own_row = np.array([self._rows.get(own_key or b"", -1)], np.int32)
        rows, _ = self._cosines.nearest(vector, ItemFilter(own_row, members=self._present, ties=self._ties), n)
        return [self._keys[row] for row in rows.tolist()]

    def _row_for(self, key: bytes) -> int:
        if key not in self._rows:
            if not self._free:
                self._free.append(len(self._keys))
                self._keys.append(b"")
            self._rows[key] = self._free.pop()
            self._keys[self._rows[key]] = key
        return self._rows[key]


class NearestUsers:
    """Safe to share between threads. It has a lock of its own, so lists do not wait while users load."""

    def __init__(self, live: LiveModel) -> None:
        self._live = live
        self._lock = threading.Lock()
        self._indexes: WeakKeyDictionary[LiveSnapshot, _UserIndex] = WeakKeyDictionary()

    def nearest(self, snapshot: LiveSnapshot, vector: Floats, user_id: str | None, n: int) -> list[tuple[float, bytes]]:
        """Cosines and keys of the users nearest to one of `scoring.user_vectors`. A zero vector is near nobody."""
        if not vector.any():
            return []
        with self._lock:
            keys = self._current(snapshot).shortlist(vector, snapshot.key(user_id) if user_id else None, n + SHORTLIST)

        with self._live.with_user_rows(lambda _: keys) as (current, (found, rows)):
            if current is not snapshot or not found:
                return []
            places, cosines = nearest(scoring.user_vectors(snapshot.model, rows), vector, n)
        return [(cosine, found[place]) for place, cosine in zip(places.tolist(), cosines.tolist(), strict=True)]

    def histories(
        self, snapshot: LiveSnapshot, user_id: str | None, vector: Floats, n: int
    ) -> list[tuple[float, Records]]:
        """Like `nearest`, with histories in place of keys. Call it without the live model's lock."""
        near = self.nearest(snapshot, vector, user_id, n)
        _, found = read_whole(self._live.store, [key for _, key in near])
        with self._live.lock:
            is_current = self._live.item_cache.model is snapshot.model
            users = unpack_users(self._live.item_cache, [found.get(key) if is_current else None for _, key in near])
        return [(cosine, user.history) for (cosine, _), user in zip(near, users, strict=True) if user]

    def _current(self, snapshot: LiveSnapshot) -> _UserIndex:
        store, changed = self._live.store, b""
        index = self._indexes.pop(snapshot, None)  # After a failure halfway, it is loaded again.
        try:
            if index:
                index.heads, by_shard = feed.read_changes(store, "users", index.heads)
                changed = b"".join(by_shard)
        except feed.FeedGap:
            index = None
        if index is None:
            index = _UserIndex(snapshot.model, feed.read_heads(store, "users"))
            for found in scan_records(store):
                self._take(snapshot, index, found, ())
        for asked in in_chunks(feed.split(changed, USER_KEY_BYTES)):
            self._take(snapshot, index, read_records(store, asked), asked)
        self._indexes[snapshot] = index
        return index

    def _take(
        self, snapshot: LiveSnapshot, index: _UserIndex, found: dict[bytes, bytes], asked: Sequence[bytes]
    ) -> None:
        with self._live.lock:
            keys, rows = unpack_rows(self._live.item_cache, found)
        if keys and rows.dtype == snapshot.model.user_table.dtype:
            index.put(keys, rows)
        for key in set(asked).difference(keys):
            index.remove(key)
