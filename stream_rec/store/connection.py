"""The connection to one model's state in Redis."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.settings import Settings
from stream_rec.store.commit.offsets import Partition, parse_partition
from stream_rec.store.keys import HOME, SHARDS, ShardKeys, shard_keys
from stream_rec.store.manifest import FORMAT, Manifest, check_format
from stream_rec.store.routing import Command, Replies, Router

RedisClient = Any
"""A redis-py client. Its own type annotations are too broad to be useful."""

KeyOf = Callable[[ShardKeys], str]

CHUNK = 4_000
"""Rows in one command of a long read or write, so that Redis stays free for others."""
QUERY_SECONDS = 2.0
BULK_SECONDS = 60.0
UNSHARDED = SHARDS
"""Stands for a shard where a key belongs to none."""
_OLDEST_VERSION = (6, 2)
_READ_OFFSETS = """
local stored, lines = redis.call('HGETALL', KEYS[1]), {}
for at = 1, #stored, 2 do
    local other = redis.call('HGET', KEYS[2], stored[at]) or '0'
    lines[#lines + 1] = stored[at] .. ' ' .. stored[at + 1]:match('%d+') .. ' ' .. other:match('%d+')
end
return table.concat(lines, '\\n')
"""


class Store:
    """One model's state in one Redis or in a Cluster. Safe to share between threads."""

    def __init__(self, settings: Settings, timeout: float = QUERY_SECONDS) -> None:
        self.settings = settings
        self.keys = shard_keys(settings.key_prefix)
        self.home = self.keys[HOME]
        self.format_key = f"{settings.key_prefix}:manifest"
        """Every release looks here for the format."""
        self._router = Router(settings, timeout)
        self.address = self._router.address
        self.run = self._router.run

    @contextmanager
    def client(self) -> Iterator[RedisClient]:
        """For the one server that the settings name, and a block in which its errors become ours."""
        with self._router.explaining(self.address):
            yield self._router.first_client

    def call(self, shard: int, *command: Any) -> Any:
        return self.run({shard: [command]})[shard][0]

    def on_each(self, commands: Callable[[ShardKeys], Sequence[Command]]) -> list[list[Any]]:
        """The replies of every shard, in one trip."""
        return list(self.run({shard: commands(keys) for shard, keys in enumerate(self.keys)}).values())

    def close(self) -> None:
        self._router.close()

    def ping(self) -> None:
        self.on_each(lambda keys: [("EXISTS", keys.meta)])

    def info(self, shard: int) -> dict[str, str]:
        """What `INFO` says on the shard's node."""
        _, text = self.run({shard: [("EXISTS", self.keys[shard].meta), ("INFO",)]})[shard]  # The key finds the node.
        return dict(line.partition(":")[::2] for line in text.decode(errors="replace").splitlines())

    def check_server(self) -> None:
        """Refuse a Redis on which the guarantees cannot hold."""
        self.ping()
        for node, shard in {self._router.owners[shard]: shard for shard in range(SHARDS)}.items():
            info = self.info(shard)
            if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
                problem = f"has maxmemory-policy {policy}, so it may evict factors and offsets. Set it to noeviction"
            elif tuple(map(int, info["redis_version"].split(".")[:2])) < _OLDEST_VERSION:
                problem = f"is version {info['redis_version']}. Upgrade it to 6.2 or later"
            else:
                continue
            raise StreamRecError(f"Redis at {node} {problem}.")

    def manifest(self) -> Manifest | None:
        """None until a consumer, `fit` or `restore` has stored a model."""
        if text := self.call(HOME, "HGET", self.home.meta, "manifest"):
            return Manifest.parse(text)
        self.upgrade()
        texts = [text for (text,) in self.on_each(lambda keys: [("HGET", keys.meta, "manifest")]) if text]
        return Manifest.parse(texts[0]) if texts else None

    def is_outdated(self) -> bool:
        """Whether there is a model that must be converted before it is read."""
        marker = json.loads(self.call(UNSHARDED, "GET", self.format_key) or b"null")
        return bool(marker) and check_format(marker) != {"format": FORMAT}

    def upgrade(self) -> None:
        if self.is_outdated():
            from stream_rec.store.admin.migration import migrate  # It loads Numba, and builds on this module.

            migrate(self.settings)

    def no_model(self) -> StreamRecError:
        return StreamRecError(f"Redis at {self.address} holds no model with the key prefix {self.settings.key_prefix}.")

    def scan(self, shard: int, key: str, command: str = "HSCAN") -> Iterator[dict[bytes, bytes]]:
        """A hash or a sorted set, a chunk at a time. A field may come twice."""
        cursor = None
        while cursor != b"0":
            cursor, chunk = self.call(shard, command, key, cursor or 0, "COUNT", CHUNK)
            if chunk:
                yield paired(chunk)

    def scan_all(self, key_of: KeyOf) -> Iterator[dict[bytes, bytes]]:
        for shard, keys in enumerate(self.keys):
            yield from self.scan(shard, key_of(keys))

    def read_many(self, command: str, key_of: KeyOf, fields: Mapping[int, Sequence[bytes]]) -> Replies:
        """What `HMGET` or `ZMSCORE` gives for some fields, by shard, of a key that each shard has."""
        commands = {
            shard: [(command, key_of(self.keys[shard]), *chunk) for chunk in in_chunks(own)]
            for shard, own in fields.items()
            if own
        }
        return {shard: list(chain.from_iterable(replies)) for shard, replies in self.run(commands).items()}

    def read_fields(
        self, key_of: KeyOf, fields: Mapping[int, Sequence[bytes]], command: str = "HMGET"
    ) -> dict[bytes, bytes]:
        """Like `read_many`, for those fields that exist."""
        replies = self.read_many(command, key_of, fields).items()
        return {
            field: value
            for shard, values in replies
            for field, value in zip(fields[shard], values, strict=True)
            if value
        }

    def read_scores(self, key_of: KeyOf, members: Mapping[int, Sequence[bytes]]) -> dict[bytes, float]:
        return {member: float(score) for member, score in self.read_fields(key_of, members, "ZMSCORE").items()}

    def offsets(self, shards: Iterable[int] = range(SHARDS)) -> dict[Partition, int]:
        """For each partition, the offset before which both sides of all these shards have every message."""
        reads = {shard: [("EVAL", _READ_OFFSETS, 2, *self.keys[shard].offsets.values())] for shard in shards}
        found = [_parse_offsets(text) for text in {text for (text,) in self.run(reads).values()}]
        return {partition: min(each.get(partition, 0) for each in found) for partition in set().union(*found)}

    def wait_for(self, offsets: Mapping[Partition, int], timeout: float) -> None:
        """Block until everything before these offsets is in Redis."""

        def have_all(shards: Iterable[int]) -> bool:
            stored = self.offsets(shards)
            return all(stored.get(partition, 0) >= offset for partition, offset in offsets.items())

        started = time.monotonic()
        while not (have_all([SHARDS - 1]) and have_all(range(SHARDS))):  # Most polls need to ask only one.
            waited = time.monotonic() - started
            if waited > timeout:
                raise Unavailable(
                    f"The write is in Kafka, but no consumer has stored it after {timeout:g} s. "
                    "It will be learned when one does, so do not send it again."
                )
            time.sleep(min(0.0005 + waited / 10, 0.05))


def in_chunks(values: Sequence[Any], size: int = CHUNK) -> Iterator[Sequence[Any]]:
    return (values[start : start + size] for start in range(0, len(values), size))


def paired(reply: Sequence[bytes]) -> dict[bytes, bytes]:
    return dict(zip(reply[::2], reply[1::2], strict=True))


def _parse_offsets(text: bytes) -> dict[Partition, int]:
    lines = map(bytes.split, text.splitlines())
    return {parse_partition(field): min(map(int, offsets)) for field, *offsets in lines}
