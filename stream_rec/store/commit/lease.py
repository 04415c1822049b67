"""The commit lease: one writer commits at a time, so that each succeeds however many there are.

The lease only ensures progress. Safety comes from `watching`, which refuses a commit if any other came in between.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stream_rec.errors import StreamRecError
from stream_rec.store.connection import RedisClient, Store

_LEASE_MILLISECONDS = 3_000
"""The longest that a dead or frozen writer holds the others up. A live one renews its lease."""
_RENEW_SECONDS = 1.0
_LAST_WAIT_SECONDS = 1.0
_SET_EXPIRY = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end"


class Stopping(Exception):
    """We were told to stop while another writer had the lease."""


class CommitLease:
    def __init__(self, store: Store, stop: threading.Event | None = None) -> None:
        self._store = store
        self._stop = stop or threading.Event()
        self._token = secrets.token_bytes(8)
        self._held = self._renewing = False
        self._lock = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Wait for the lease, unless we have it already."""
        if self._held:
            yield
            return
        self._take()
        try:
            yield
        finally:
            if self._held:
                self._held = False
                self._expire_in(0)

    def end_with(self, transaction: RedisClient) -> list[object]:
        """Run the transaction, and give the lease up in the same step."""
        replies: list[object] = transaction.delete(self._store.keys.lease).execute()
        self._held = False
        return replies

    @contextmanager
    def watching(self) -> Iterator[RedisClient]:
        """Hold the lease, and yield a transaction that Redis refuses if the state changes from now on."""
        with self.held(), self._store.client() as client, client.pipeline() as transaction:
            transaction.watch(self._store.keys.head)
            transaction.multi()
            yield transaction

    def _take(self) -> None:
        started = time.monotonic()
        with self._store.client() as client:
            while not client.set(self._store.keys.lease, self._token, nx=True, px=_LEASE_MILLISECONDS):
                waited = time.monotonic() - started
                if self._stop.is_set() and waited > _LAST_WAIT_SECONDS:
                    raise Stopping
                time.sleep(min(0.0005 + waited / 100, 0.02))
        with self._lock:
            self._held = True
            if not self._renewing:
                self._renewing = True
                threading.Thread(target=self._renew, name="lease", daemon=True).start()

    def _renew(self) -> None:
        while True:
            time.sleep(_RENEW_SECONDS)
            with self._lock:
                self._renewing = self._held
                if not self._renewing:
                    return
            self._expire_in(_LEASE_MILLISECONDS)

    def _expire_in(self, milliseconds: int) -> None:
        with suppress(StreamRecError), self._store.client() as client:
            client.eval(_SET_EXPIRY, 1, self._store.keys.lease, self._token, milliseconds)
