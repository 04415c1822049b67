"""The stored model as a service sees it, kept as current as each request needs."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import compress, cycle
from typing import TypeVar

import numpy as np

from stream_rec.model.batch import Records
from stream_rec.model.item_names import item_keys
from stream_rec.model.state.users import User
from stream_rec.query.snapshot import Snapshot
from stream_rec.store.commit.feed import Head
from stream_rec.store.connection import Store
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.items.parts import are_deleted
from stream_rec.store.keys import SHARDS, user_key
from stream_rec.store.users.reads import read_records, read_whole, unpack_rows, unpack_users
from stream_rec.store.users.records import StoredUser

Read = TypeVar("Read")


class LiveSnapshot(Snapshot):
    """One stored model, from its loading until it is loaded again."""

    def __init__(self, item_cache: ItemCache, lock: threading.Lock) -> None:
        super().__init__(item_cache.model, item_cache.items, item_cache.catalog, indexed=True)
        self.manifest = item_cache.manifest
        self._store = item_cache.store
        self._lock = lock

    def key(self, user_id: str) -> bytes:
        return user_key(self.manifest.secret, user_id)

    def deleted(self, item_ids: Collection[str]) -> Collection[str]:
        with self.unlocked():
            return set(compress(item_ids, are_deleted(self._store, item_keys(item_ids))))

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()


class LiveModel:
    """Safe to share between threads. They read Redis side by side, and use the snapshot one at a time.

    Each `with_` method reads from Redis, brings the snapshot up to what it read, and holds the lock for its block.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.item_cache = ItemCache(store)
        self.lock = threading.Lock()
        self._snapshot: LiveSnapshot | None = None
        self._behind = True
        self._shards = cycle(range(SHARDS))

    def refresh(self) -> LiveSnapshot:
        """The model as of the last merge. Its changing parts may be used only under `lock`."""
        heads = self._any_head()
        with self.lock:
            return self._catch_up_to(heads)

    @contextmanager
    def with_users(self, user_ids: Sequence[str | None]) -> Iterator[tuple[LiveSnapshot, list[User | None]]]:
        with self.with_stored_users(user_ids) as (snapshot, stored):
            yield snapshot, unpack_users(self.item_cache, stored)

    def with_stored_users(
        self, user_ids: Sequence[str | None]
    ) -> AbstractContextManager[tuple[LiveSnapshot, list[StoredUser | None]]]:
        def read(snapshot: LiveSnapshot) -> tuple[Mapping[int, Head], list[StoredUser | None]]:
            keys = [b"" if user_id is None else snapshot.key(user_id) for user_id in user_ids]
            heads, found = read_whole(self.store, list(filter(None, keys)))
            return heads or self._any_head(), list(map(found.get, keys))

        return self._locked(read)

    @contextmanager
    def with_user_rows(
        self, keys_for: Callable[[LiveSnapshot], Sequence[bytes]]
    ) -> Iterator[tuple[LiveSnapshot, tuple[list[bytes], Records]]]:
        """The keys that have a user, and their rows, with no histories. Keys depend on the model's secret."""

        def read(snapshot: LiveSnapshot) -> tuple[Mapping[int, Head], dict[bytes, bytes]]:
            found = read_records(self.store, keys_for(snapshot))
            return self._any_head(), found

        with self._locked(read) as (snapshot, found):
            yield snapshot, unpack_rows(self.item_cache, found)

    @contextmanager
    def _locked(
        self, read: Callable[[LiveSnapshot], tuple[Mapping[int, Head], Read]]
    ) -> Iterator[tuple[LiveSnapshot, Read]]:
        """`read` also returns some shards' heads. If the model was replaced meanwhile, it reads again."""
        while True:
            snapshot = self._snapshot or self.refresh()
            heads, found = read(snapshot)
            with self.lock:
                if self._catch_up_to(heads) is snapshot:
                    yield snapshot, found
                    return

    def _any_head(self) -> dict[int, Head]:
        """Every merge moves every shard's, so the load is spread."""
        shard = next(self._shards)
        return {shard: self.store.call(shard, "HGET", self.store.keys[shard].meta, "items")}

    def _catch_up_to(self, heads: Mapping[int, Head]) -> LiveSnapshot:
        if self._snapshot and not self._behind and self.item_cache.has_all_before(heads):
            return self._snapshot
        self._behind = True  # A refresh that fails halfway leaves the item cache ahead of the indexes.
        changes = self.item_cache.refresh()
        if self.item_cache.is_wasteful and not changes.reloaded:
            self.item_cache.invalidate()
            changes = self.item_cache.refresh()
        if changes.reloaded or not self._snapshot:
            self._snapshot = None  # Frees the old model before the new one's indexes are built.
            self._snapshot = LiveSnapshot(self.item_cache, self.lock)
        else:
            self._snapshot.update(np.fromiter(changes.items | changes.described, np.int32), changes.described)
        self._behind = False
        return self._snapshot
