"""Building a whole state beside the live one, and swapping it in atomically."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from stream_rec.errors import Unavailable
from stream_rec.store import feed
from stream_rec.store.connection import Client, Store
from stream_rec.store.keys import Keys
from stream_rec.store.manifest import Manifest
from stream_rec.store.turn import Turn


class Staging:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.keys = Keys(store.keys.named(f"staging:{secrets.token_hex(4)}"))
        self._steps_key = self.keys.named("steps")
        self._steps = 0

    @contextmanager
    def step(self) -> Iterator[Client]:
        """A transaction on the staged keys. Steps are counted, in case Redis restarts and loses some."""
        with self._store.client() as client:
            transaction = client.pipeline()
            yield transaction
            transaction.incr(self._steps_key).execute()
        self._steps += 1

    def swap_in(self, turn: Turn, transaction: Client, keep: Collection[str] = ()) -> None:
        """Replace the live state, but for the keys in `keep`. `transaction` comes from `turn.watching`."""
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
        turn.end_with(transaction)

    def _state_keys(self, keys: Keys) -> list[str]:
        with self._store.client() as client:
            text = client.get(keys.manifest)
        event_ids = keys.all_event_ids(Manifest.parse(text).settings) if text else []
        return [*keys.state, *event_ids, *self._store.history_keys(keys)]


@contextmanager
def staged(store: Store) -> Iterator[Staging]:
    store.check_server()
    # Under the turn, so that we never remove keys from under another's swap.
    with Turn(store).held():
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
