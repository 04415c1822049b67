"""Leases, which make others wait for a while. They only ensure progress: safety comes from each commit's checks."""

import secrets
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from stream_rec.errors import StreamRecError
from stream_rec.store.connection import Store

_LEASE_MILLISECONDS = 3_000
"""The longest that a dead or frozen holder keeps the others waiting. A live one renews its lease."""
_RENEW_SECONDS = 1.0
_LAST_WAIT_SECONDS = 1.0
_TAKE = "return redis.call('GET', KEYS[1]) == ARGV[1] or redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2])"
_SET_EXPIRY = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end"


class Stopping(Exception):
    """We were told to stop while we waited for another's lease."""


def waiting(stop: threading.Event) -> Iterator[None]:
    """Yields at once, and then after ever longer pauses."""
    started = time.monotonic()
    while True:
        yield
        waited = time.monotonic() - started
        if stop.is_set() and waited > _LAST_WAIT_SECONDS:
            raise Stopping
        time.sleep(min(0.0005 + waited / 100, 0.02))


class Lease:
    def __init__(self, store: Store, keys: Mapping[int, str], stop: threading.Event | None = None) -> None:
        """`keys` are by shard. Of two who want them at once, the one who gets the first goes on."""
        self._store, self._keys = store, keys
        self._stop = stop or threading.Event()
        self.token = secrets.token_bytes(8)
        self.is_held = self._renewing = False
        self._lock = threading.Lock()

    @contextmanager
    def held(self, waits: bool = True) -> Iterator[bool]:
        """Yields whether we have it, which we always do if it `waits`."""
        if self.is_held:
            yield True
            return
        try:
            yield self._take(waits)
        finally:
            if self.is_held:
                self.is_held = False
                self._expire_in(0)

    def _take(self, waits: bool) -> bool:
        for _ in waiting(self._stop):
            if all(taken := self._run(_TAKE, _LEASE_MILLISECONDS)):
                break
            if any(taken) and not taken[0]:
                self._expire_in(0)
            if not waits:
                return False
        with self._lock:
            self.is_held = True
            if not self._renewing:
                self._renewing = True
                threading.Thread(target=self._renew, name="lease", daemon=True).start()
        return True

    def _renew(self) -> None:
        while True:
            time.sleep(_RENEW_SECONDS)
            with self._lock:
                self._renewing = self.is_held
                if not self._renewing:
                    return
            self._expire_in(_LEASE_MILLISECONDS)

    def _expire_in(self, milliseconds: int) -> None:
        with suppress(StreamRecError):
            self._run(_SET_EXPIRY, milliseconds)

    def _run(self, script: str, milliseconds: int) -> list[object]:
        commands = {shard: [("EVAL", script, 1, key, self.token, milliseconds)] for shard, key in self._keys.items()}
        atomically = not self._store.settings.deployment.has_durable_topic
        return [reply for (reply,) in self._store.run(commands, atomically).values()]


def commit_lease(store: Store, stop: threading.Event | None = None) -> Lease:
    """While it is held, every shard refuses the commits of all others."""
    return Lease(store, {shard: keys.lease for shard, keys in enumerate(store.keys)}, stop)
