"""Building a whole state beside the live one, and swapping it in atomically."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from stream_rec.errors import Unavailable
from stream_rec.store.admin.backup_file import BackupRecord
from stream_rec.store.commit import feed
from stream_rec.store.commit.lease import CommitLease
from stream_rec.store.connection import RedisClient, Store
from stream_rec.store.keys import RedisKeys
from stream_rec.store.manifest import Manifest
from stream_rec.store.packing import set_fields


class Staging:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.keys = RedisKeys(store.keys.named(f"staging:{secrets.token_hex(4)}"))
        self._steps_key = self.keys.named("steps")
        self._steps = 0

    @contextmanager
    def step(self) -> Iterator[RedisClient]:
        """A transaction on the staged keys. Steps are counted, in case Redis restarts and loses some."""
        with self._store.client() as client:
            transaction = client.pipeline()
            yield transaction
            transaction.incr(self._steps_key).execute()
        self._steps += 1

    def write(self, record: BackupRecord) -> None:
        key = self.keys.named(record.key)
        with self.step() as transaction:
            if record.kind == "string":
                transaction.set(key, record.values[0])
            elif record.kind == "list":
                transaction.rpush(key, *record.values)
            elif record.kind == "hash":
                set_fields(transaction, key, record.fields, record.values)
            else:
                transaction.zadd(key, dict(zip(record.fields, record.values, strict=True)))

    def swap_in(self, lease: CommitLease, transaction: RedisClient, keep: Collection[str] = ()) -> None:
        """Replace the live state, but for the keys in `keep`. `transaction` comes from `lease.watching`."""
        store, live = self._store, self._store.keys
        with store.client() as client:
            staged = [key for key in self._state_keys(self.keys) if client.exists(key)]
            if int(client.get(self._steps_key) or 0) != self._steps:
                raise Unavailable("Redis restarted, or another `fit` or `restore` began. Nothing was changed.")
        transaction.unlink(*(key for key in self._state_keys(live) if key not in keep))
        for key in staged:
            if (target := live.named(self.keys.name_of(key))) not in keep:
                transaction.rename(key, target)
        feed.start(transaction, live)
        lease.end_with(transaction)

    def _state_keys(self, keys: RedisKeys) -> list[str]:
        with self._store.client() as client:
            text = client.get(keys.manifest)
        event_ids = keys.all_event_ids(Manifest.parse(text).settings) if text else []
        return [*keys.state, *event_ids, *self._store.history_keys(keys)]


@contextmanager
def staged(store: Store) -> Iterator[Staging]:
    store.check_server()
    # Under the lease, so that we never remove keys from under another's swap.
    with CommitLease(store).held():
        _remove(store, store.keys.named("staging:*"))  # Left by a crash.
    staging = Staging(store)
    try:
        yield staging
    finally:
        with suppress(Unavailable):
            _remove(store, staging.keys.named("*"))


def _remove(store: Store, pattern: str) -> None:
    with store.client() as client:
        if found := list(client.scan_iter(pattern, count=10_000)):
            client.unlink(*found)
