"""A consistent copy of the state, taken while consumers run.

The large hashes are scanned while the feeds tell what changes meanwhile. Consumers wait only for the last step,
which copies those rows again, and the small keys.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from stream_rec.errors import RedisFull, Unavailable
from stream_rec.store.admin import backup_file
from stream_rec.store.admin.backup_file import BackupRecord, records_of
from stream_rec.store.admin.migration import outdated_records
from stream_rec.store.commit import feed
from stream_rec.store.commit.epochs import read_epoch
from stream_rec.store.commit.lease import commit_lease
from stream_rec.store.connection import Store, in_chunks
from stream_rec.store.items import parts
from stream_rec.store.keys import SHARDS, SIDES, USER_KEY_BYTES
from stream_rec.store.users.records import header_of, page_field


def back_up(store: Store, path: Path) -> None:
    with backup_file.writing(path) as write:
        if (records := outdated_records(store)) is not None:
            for record in records:
                write(record)
            return
        try:
            _Copy(store, write).run()
        except feed.FeedGap:
            raise Unavailable("The model was replaced or rolled back during the backup. Try again.") from None


class _Copy:
    def __init__(self, store: Store, write: Callable[[BackupRecord], None]) -> None:
        self._store = store
        self._write = write
        store.upgrade()
        _, manifest, heads = read_epoch(store)
        if manifest is None:
            raise store.no_model()
        self._manifest = manifest
        self._heads = {"items": heads, "users": feed.read_heads(store, "users")}
        self._stale = {side: [set[bytes]() for _ in range(SHARDS)] for side in SIDES}
        self._pages: defaultdict[bytes, int] = defaultdict(int)
        """For each user, how many of their pages the file may hold."""

    def run(self) -> None:
        store = self._store
        self._write(BackupRecord("manifest", "string", [], [self._manifest.model_dump_json().encode()]))
        for shard, keys in enumerate(store.keys):
            for key in (*keys.by_item, *keys.by_user):
                self._copy(self._hash(shard, key, chunk) for chunk in store.scan(shard, key))
        self._copy(self._changed())
        with ExitStack() as lease:
            with suppress(RedisFull):  # A full Redis refuses commits too, so no lease is needed.
                lease.enter_context(commit_lease(store).held())
            while True:
                self._follow()
                # Written only once we know that no commit came in between, since a later record cannot correct a list
                # or a set.
                small = list(self._small_keys())
                for record in self._changed():
                    self._write(record)
                if not self._follow():
                    break
        for record in small:
            self._write(record)

    def _small_keys(self) -> Iterator[BackupRecord]:
        store = self._store
        for shard, keys in enumerate(store.keys):
            # A local stack's offsets mean nothing once its broker restarts.
            left_out = () if store.settings.deployment.has_durable_topic else keys.progress
            for key in keys.bounded(self._manifest.settings):
                yield from records_of(store, shard, key, f"{shard}:{keys.name_of(key)}") if key not in left_out else ()

    def _copy(self, records: Iterable[BackupRecord]) -> None:
        for record in records:
            self._write(record)
            self._follow()

    def _follow(self) -> bool:
        """Returns whether there were any commits."""
        before = dict(self._heads)
        for side, width in zip(SIDES, (USER_KEY_BYTES, parts.FIELD_BYTES), strict=True):
            self._heads[side], changes = feed.read_changes(self._store, side, self._heads[side])
            for stale, changed in zip(self._stale[side], changes, strict=True):
                stale.update(feed.split(changed, width))
        return self._heads != before

    def _changed(self) -> Iterator[BackupRecord]:
        for shard, keys in enumerate(self._store.keys):
            users, numbers = (list(self._stale[side][shard]) for side in SIDES)
            for side in SIDES:
                self._stale[side][shard].clear()
            for key in keys.by_item:
                yield from self._read_again(
                    shard, key, [field for field in numbers if key in parts.hashes_of(keys, field)]
                )
            for record in self._read_again(shard, keys.users, users):
                yield record
                found = zip(record.fields, record.values, strict=True)
                counts = {
                    user: max(header_of(value).pages if value else 0, self._pages.get(user, 0)) for user, value in found
                }
                pages = [page_field(user, page) for user, count in counts.items() for page in range(count)]
                yield from self._read_again(shard, keys.pages, pages)

    def _read_again(self, shard: int, key: str, fields: Sequence[bytes]) -> Iterator[BackupRecord]:
        for chunk in in_chunks(fields):
            yield self._hash(shard, key, dict(zip(chunk, self._store.call(shard, "HMGET", key, *chunk), strict=True)))

    def _hash(self, shard: int, key: str, values: Mapping[bytes, bytes | None]) -> BackupRecord:
        keys = self._store.keys[shard]
        for field in values if key == keys.pages else ():
            user = field[:USER_KEY_BYTES]
            self._pages[user] = max(self._pages[user], int(field[USER_KEY_BYTES:]) + 1)
        return BackupRecord(f"{shard}:{keys.name_of(key)}", "hash", list(values), list(values.values()))
