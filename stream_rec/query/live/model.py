"""The stored model as a service sees it, kept as current as each request needs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from stream_rec.model.batch import Records
from stream_rec.model.state.users import User
from stream_rec.query.snapshot import Snapshot
from stream_rec.store.connection import Store
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.keys import user_key
from stream_rec.store.users.reads import read_user_rows, read_users

Read = TypeVar("Read")


class LiveSnapshot(Snapshot):
    """One stored model, from its loading until `fit`, `restore` or an emptied Redis replaces it."""

    def __init__(self, item_cache: ItemCache, lock: threading.Lock) -> None:
        super().__init__(item_cache.model, item_cache.items, item_cache.catalog, indexed=True)
        self.manifest = item_cache.manifest
        self.changed_users: set[bytes] | None = None
        """The keys of users whom commits have changed. None until `NearestUsers` starts collecting them."""
        self._lock = lock

    def key(self, user_id: str) -> bytes:
        return user_key(self.manifest.secret, user_id)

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

    def refresh(self) -> LiveSnapshot:
        """The model as of the last commit. Its changing parts may be used only under `lock`."""
        head = self._read_head()
        with self.lock:
            return self._catch_up_to(head)

    def with_users(
        self, user_ids: Sequence[str | None]
    ) -> AbstractContextManager[tuple[LiveSnapshot, list[User | None]]]:
        def read(snapshot: LiveSnapshot) -> tuple[bytes | None, list[User | None]]:
            keys = [b"" if user_id is None else snapshot.key(user_id) for user_id in user_ids]
            return read_users(self.store, self.item_cache, keys)

        return self._locked(read)

    def with_user_rows(
        self, keys_for: Callable[[LiveSnapshot], Sequence[bytes]]
    ) -> AbstractContextManager[tuple[LiveSnapshot, tuple[list[bytes], Records]]]:
        """The keys that have a user, and their rows, with no histories. Keys depend on the model's secret."""

        def read(snapshot: LiveSnapshot) -> tuple[bytes | None, tuple[list[bytes], Records]]:
            found = read_user_rows(self.store, self.item_cache, keys_for(snapshot))
            return self._read_head(), found

        return self._locked(read)

    @contextmanager
    def _locked(self, read: Callable[[LiveSnapshot], tuple[bytes | None, Read]]) -> Iterator[tuple[LiveSnapshot, Read]]:
        """`read` also returns the last commit's id. If the model was replaced meanwhile, it reads again."""
        while True:
            snapshot = self._snapshot or self.refresh()
            head, found = read(snapshot)
            with self.lock:
                if self._catch_up_to(head) is snapshot:
                    yield snapshot, found
                    return

    def _read_head(self) -> bytes | None:
        return read_users(self.store, self.item_cache, [])[0]

    def _catch_up_to(self, head: bytes | None) -> LiveSnapshot:
        if self._snapshot and head == self.item_cache.head and not self._behind:
            return self._snapshot
        self._behind = True  # A refresh that fails halfway leaves the item cache ahead of the indexes.
        changes = self.item_cache.refresh()
        if changes.reloaded or not self._snapshot:
            self._snapshot = None  # Frees the old model before the new one's indexes are built.
            self._snapshot = LiveSnapshot(self.item_cache, self.lock)
        else:
            self._snapshot.update(changes.items, changes.catalog.tolist())
            if self._snapshot.changed_users is not None:
                self._snapshot.changed_users.update(changes.users)
        self._behind = False
        return self._snapshot
