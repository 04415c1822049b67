"""The item side of the model with its indexes, kept as current as each request needs."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Indices, Records
from stream_rec.model.state.users import User
from stream_rec.query.index.catalog import CatalogIndex
from stream_rec.query.index.cosine import CosineIndex
from stream_rec.query.index.ranking import RankingIndex
from stream_rec.store.commit.feed import Changes
from stream_rec.store.connection import Store
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.keys import user_key
from stream_rec.store.users.reads import read_user_rows, read_users

Fetched = TypeVar("Fetched")
Answer = TypeVar("Answer")

_CHUNK = 20_000


class Snapshot:
    """One model, from its loading until `fit`, `restore` or an emptied Redis replaces it."""

    def __init__(self, item_cache: ItemCache) -> None:
        self.model, self.table = item_cache.model, item_cache.items
        self.rules, self.secret = item_cache.manifest.settings, item_cache.manifest.secret
        self.list_key = item_cache.manifest.list_keys[0]
        self.catalog_index = CatalogIndex(item_cache)
        self.ranking = RankingIndex(self.model)
        self._size = len(self.model.items)
        width = scoring.similarity_vectors(self.model, np.zeros(0, np.int32)).shape[1]
        self.similarity = CosineIndex(width, self._size * 3 // 2)
        self._index_similarity(np.arange(self._size, dtype=np.int32))
        self.changed_users: set[bytes] | None = None
        """The keys of users whom commits have changed, once something collects them."""

    def update(self, changes: Changes) -> None:
        items = np.concatenate([changes.items, np.arange(self._size, len(self.model.items), dtype=np.int32)])
        self._size = len(self.model.items)
        self.catalog_index.update(items, changes.catalog.tolist())
        self.ranking.update(items)
        self._index_similarity(items)
        if self.changed_users is not None:
            self.changed_users.update(changes.users)

    def key(self, user_id: str) -> bytes:
        return user_key(self.secret, user_id)

    def _index_similarity(self, items: Indices) -> None:
        for start in range(0, len(items), _CHUNK):
            chunk = items[start : start + _CHUNK]
            self.similarity.put(chunk, scoring.similarity_vectors(self.model, chunk))


class LiveModel:
    """Safe to share between threads. They read Redis side by side, and take turns to compute."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.item_cache = ItemCache(store)
        self.lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._behind = True

    def snapshot(self) -> Snapshot:
        """The model as of some recent commit. Its changing parts may be used only under `lock`."""
        return self._snapshot or self.refresh()

    def refresh(self) -> Snapshot:
        head, _ = read_users(self.store, self.item_cache, [])
        with self.lock:
            return self._reach(head)

    def answer(
        self, fetch: Callable[[Snapshot], tuple[bytes | None, Fetched]], compute: Callable[[Snapshot, Fetched], Answer]
    ) -> Answer:
        """`fetch` reads Redis, and names the last commit. `compute` then sees the items as of that commit or later."""
        while True:
            snapshot = self.snapshot()
            head, fetched = fetch(snapshot)
            with self.lock:
                if self._reach(head) is snapshot:
                    return compute(snapshot, fetched)

    def with_users(self, user_ids: Sequence[str], compute: Callable[[Snapshot, list[User | None]], Answer]) -> Answer:
        return self.answer(
            lambda snapshot: read_users(self.store, self.item_cache, [*map(snapshot.key, user_ids)]), compute
        )

    def read_rows(self, keys: Sequence[bytes]) -> tuple[bytes | None, tuple[list[bytes], Records]]:
        """For `fetch`: a commit's id that is no older than the rows, then the keys that have a user, and their rows."""
        found = read_user_rows(self.store, self.item_cache, keys)
        head, _ = read_users(self.store, self.item_cache, [])
        return head, found

    def if_idle(self, snapshot: Snapshot, compute: Callable[[], Answer]) -> Answer | None:
        """Compute at once, for a caller that may not wait. None if another thread computes, or the snapshot is over."""
        if not self.lock.acquire(blocking=False):
            return None
        try:
            return compute() if snapshot is self._snapshot and not self._behind else None
        finally:
            self.lock.release()

    def _reach(self, head: bytes | None) -> Snapshot:
        if self._snapshot and head == self.item_cache.head and not self._behind:
            return self._snapshot
        self._behind = True  # A refresh that fails halfway leaves the item cache ahead of the indexes.
        changes = self.item_cache.refresh()
        if changes.reloaded or not self._snapshot:
            self._snapshot = None  # Frees the old model before the new one's indexes are built.
            self._snapshot = Snapshot(self.item_cache)
        else:
            self._snapshot.update(changes)
        self._behind = False
        return self._snapshot
