"""A consistent copy of the state, taken while consumers run.

The large hashes are scanned while the feed tells what changes meanwhile. Consumers wait only for the last step,
which copies those rows again, and the small keys.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from stream_rec.errors import RedisFull, Unavailable
from stream_rec.store.admin import backup_file
from stream_rec.store.admin.backup_file import BackupRecord
from stream_rec.store.commit import feed
from stream_rec.store.commit.lease import CommitLease
from stream_rec.store.connection import CHUNK, Store
from stream_rec.store.reading import read_together


def back_up(store: Store, path: Path) -> None:
    with backup_file.writing(path) as write:
        try:
            _Copy(store, write).run()
        except feed.FeedGap:
            raise Unavailable("The model was replaced or rolled back during the backup. Try again.") from None


class _Copy:
    def __init__(self, store: Store, write: Callable[[BackupRecord], None]) -> None:
        self._store = store
        self._keys = store.keys
        self._write = write
        self._lease = CommitLease(store)
        self._stale = feed.FeedChanges()
        self._names_copied = 0
        with store.client() as client:
            self._cursor = client.get(self._keys.head)
        if self._cursor is None or not (manifest := store.manifest()):
            raise store.no_model()
        self._small_keys = (*self._keys.bounded, *self._keys.all_event_ids(manifest.settings))
        self._pages = store.history_keys()

    def run(self) -> None:
        keys = self._keys
        self._copy(self._whole(keys.manifest))
        for key in (*keys.by_item, *keys.by_user, *self._pages):
            self._copy(self._hash(key, list(chunk), list(chunk.values())) for chunk in self._store.scan(key))
        self._copy(self._changed())
        # A local stack's offsets mean nothing once its broker restarts.
        left_out = (keys.manifest, None if self._store.settings.deployment.has_durable_topic else keys.offsets)
        with ExitStack() as lease:
            with suppress(RedisFull):  # A full Redis refuses commits too, so no lease is needed.
                lease.enter_context(self._lease.held())
            while True:
                self._follow()
                cursor = self._cursor
                # Written only once we know that no commit came in between, since a later record cannot correct a list
                # or a set.
                small = [record for key in self._small_keys if key not in left_out for record in self._whole(key)]
                for record in self._changed():
                    self._write(record)
                self._follow()
                if self._cursor == cursor:
                    break
        for record in small:
            self._write(record)

    def _copy(self, records: Iterable[BackupRecord]) -> None:
        for record in records:
            self._write(record)
            self._follow()

    def _follow(self) -> None:
        head, entries = read_together(self._store, lambda reads: feed.request(reads, self._keys, self._cursor))
        self._stale.add(feed.follow(self._cursor, head, entries))
        self._cursor = head

    def _changed(self) -> Iterator[BackupRecord]:
        keys = self._keys
        stale, self._stale = self._stale, feed.FeedChanges()
        groups, described = (
            [b"%d" % number for number in numbers.tolist()] for numbers in (stale.groups, stale.catalog)
        )
        self._pages = max(self._pages, self._store.history_keys(), key=len)
        with self._store.client() as client:
            while names := client.lrange(keys.names, self._names_copied, self._names_copied + CHUNK - 1):
                self._names_copied += len(names)
                yield BackupRecord(keys.name_of(keys.names), "list", [], names)
            by_user = (*keys.by_user, *self._pages), set(stale.users)
            for hashes, fields in (([keys.items], groups), ([keys.catalog, keys.catalog_stamps], described), by_user):
                for chunk in _chunks(fields):
                    yield from (self._hash(key, chunk, client.hmget(key, chunk)) for key in hashes)

    def _whole(self, key: str) -> Iterator[BackupRecord]:
        name = self._keys.name_of(key)
        with self._store.client() as client:
            kind = client.type(key)
            if kind == b"string":
                yield BackupRecord(name, "string", [], [client.get(key)])
            elif kind == b"list":
                yield BackupRecord(name, "list", [], client.lrange(key, 0, -1))
            elif kind == b"hash":
                yield from (self._hash(key, list(chunk), list(chunk.values())) for chunk in self._store.scan(key))
            elif kind == b"zset":
                for chunk in _chunks(client.zscan_iter(key, count=CHUNK, score_cast_func=bytes)):
                    yield BackupRecord(name, "zset", [member for member, _ in chunk], [score for _, score in chunk])

    def _hash(self, key: str, fields: list[bytes], values: list[Any]) -> BackupRecord:
        return BackupRecord(self._keys.name_of(key), "hash", fields, values)


def _chunks(values: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(values)
    while chunk := list(islice(remaining, CHUNK)):
        yield chunk
