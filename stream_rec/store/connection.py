"""The connection to one model's state in Redis."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import count, takewhile
from typing import Any

import redis

from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.settings import Settings
from stream_rec.store.clients import open_client
from stream_rec.store.commit.offsets import Partition, Position, parse_positions
from stream_rec.store.failures import explain
from stream_rec.store.keys import RedisKeys
from stream_rec.store.manifest import Manifest

RedisClient = Any
"""A redis-py client or pipeline. Its own type annotations are too broad to be useful."""

CHUNK = 5_000
"""Rows in one command of a long read or write, so that Redis stays free for others."""
QUERY_SECONDS = 2.0
BULK_SECONDS = 60.0
_OLDEST_VERSION = (6, 2)
_FAILURES = (redis.ResponseError, redis.ConnectionError, redis.TimeoutError, redis.InvalidResponse, redis.WatchError)


class Store:
    """One model's state in Redis. Safe to share between threads."""

    def __init__(self, settings: Settings, timeout: float = QUERY_SECONDS) -> None:
        self.settings = settings
        self.keys = RedisKeys(settings.key_prefix)
        self._resources = ExitStack()
        self._client, self.address = open_client(settings, timeout, self._resources)
        self.script = cache(self._client.register_script)
        """A Lua script as a function of its keys and arguments. Call it within `client`."""

    @contextmanager
    def client(self) -> Iterator[RedisClient]:
        """The client, for a block in which Redis's errors become ours."""
        try:
            yield self._client
        except _FAILURES as error:
            if isinstance(error, redis.ReadOnlyError):
                self._client.connection_pool.disconnect(inuse_connections=False)
            raise explain(error, self.address, self.settings) from None

    def close(self) -> None:
        self._resources.close()

    def ping(self) -> None:
        with self.client() as client:
            client.ping()

    def check_server(self) -> None:
        """Refuse a Redis on which the guarantees cannot hold."""
        with self.client() as client:
            info = client.info()
            # If only MULTI were denied, Redis would run a commit's commands one by one.
            client.pipeline(transaction=False).execute_command("MULTI").execute_command("EXEC").execute()
        if info.get("cluster_enabled"):
            problem = "is a Cluster, and a commit spans many keys. Use a single Redis, with Sentinel for failover"
        elif str(info.get("maxmemory_policy")).startswith("allkeys"):
            policy = info["maxmemory_policy"]
            problem = f"has maxmemory-policy {policy}, so it may evict factors and offsets. Set it to noeviction"
        elif tuple(map(int, str(info["redis_version"]).split(".")[:2])) < _OLDEST_VERSION:
            problem = f"is version {info['redis_version']}. Upgrade it to 6.2 or later"
        else:
            return
        raise StreamRecError(f"Redis at {self.address} {problem}.")

    def manifest(self) -> Manifest | None:
        """None until a consumer, `fit` or `restore` has stored a model."""
        with self.client() as client:
            text = client.get(self.keys.manifest)
        return Manifest.parse(text) if text else None

    def no_model(self) -> StreamRecError:
        return StreamRecError(f"Redis at {self.address} holds no model with the key prefix {self.keys.prefix}.")

    def scan(self, key: str) -> Iterator[dict[bytes, bytes]]:
        """A hash, a chunk at a time. A field may come twice."""
        cursor = None
        while cursor != 0:
            with self.client() as client:
                cursor, chunk = client.hscan(key, cursor or 0, count=CHUNK)
            if chunk:
                yield chunk

    def history_keys(self, keys: RedisKeys | None = None) -> list[str]:
        """A page exists only where the one before it is full, so the first gap is the end."""
        with self.client() as client:
            return list(takewhile(client.exists, map((keys or self.keys).history, count())))

    def positions(self) -> dict[Partition, Position]:
        with self.client() as client:
            return parse_positions(client.hgetall(self.keys.offsets))

    def offsets(self) -> dict[Partition, int]:
        return {partition: position.offset for partition, position in self.positions().items()}

    def wait_for(self, offsets: Mapping[Partition, int], timeout: float) -> None:
        """Block until everything before these offsets is in Redis."""
        started = time.monotonic()
        while True:
            stored = self.offsets()
            if all(stored.get(partition, 0) >= offset for partition, offset in offsets.items()):
                return
            waited = time.monotonic() - started
            if waited > timeout:
                raise Unavailable(
                    f"The write is in Kafka, but no consumer has stored it after {timeout:g} s. "
                    "It will be learned when one does, so do not send it again."
                )
            time.sleep(min(0.0005 + waited / 10, 0.05))
