"""The change feed: each commit adds an entry that names what it changed, so every process can keep its copies current.

An entry's id is `<bytes written so far>-<random>`, and each entry names the one before it. A reader whose last id
is no longer in the chain has fallen too far behind, or the state was replaced or rolled back. Either way it reloads.
"""

import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from stream_rec.store.connection import RedisClient
from stream_rec.store.items.field_groups import items_of
from stream_rec.store.keys import USER_KEY_BYTES, RedisKeys
from stream_rec.store.packing import NO_INDICES, Indices

_ENTRY_OVERHEAD = 100
_BYTES_PER_ROW = 256
_SMALLEST, _LARGEST = 128 * 1024, 64 * 1024 * 1024


class FeedGap(Exception):
    """The feed does not continue from the reader's last entry, so the reader must reload."""


@dataclass
class FeedChanges:
    """What commits changed. After `reloaded`, anything may have."""

    reloaded: bool = False
    groups: Indices = field(default_factory=NO_INDICES.copy)
    catalog: Indices = field(default_factory=NO_INDICES.copy)
    users: list[bytes] = field(default_factory=list)
    scenarios: bool = False

    @property
    def items(self) -> Indices:
        return items_of(self.groups)

    def __bool__(self) -> bool:
        return bool(self.reloaded or len(self.groups) or len(self.catalog) or self.users or self.scenarios)

    def add(self, other: "FeedChanges") -> None:
        self.reloaded |= other.reloaded
        self.groups = _union([self.groups, other.groups])
        self.catalog = _union([self.catalog, other.catalog])
        self.users += other.users
        self.scenarios |= other.scenarios


def start(transaction: RedisClient, keys: RedisKeys) -> None:
    """Begin a new chain, which invalidates every cache and every commit in flight."""
    transaction.unlink(keys.feed)
    transaction.set(keys.head, _entry_id(0))


def append(transaction: RedisClient, keys: RedisKeys, head: bytes, changes: FeedChanges, rows: int) -> bytes:
    """Queue an entry after `head` and return its id.

    The feed's length grows with the model's `rows`, since a larger model is slower to reload.
    """
    entry = {"pieces": changes.groups.tobytes(), "catalog": changes.catalog.tobytes(), "users": b"".join(changes.users)}
    if changes.scenarios:
        entry["scenarios"] = b""
    written_before = int(head.partition(b"-")[0])
    new_head = _entry_id(written_before + _ENTRY_OVERHEAD + sum(map(len, entry.values())))
    length = min(max(rows * _BYTES_PER_ROW, _SMALLEST), _LARGEST)
    oldest = max(written_before - length, 0)
    transaction.xadd(keys.feed, entry | {"after": head}, id=new_head, minid=oldest, approximate=False)
    transaction.set(keys.head, new_head)
    return new_head


def request(transaction: RedisClient, keys: RedisKeys, cursor: bytes) -> None:
    """Queue the two reads whose replies `follow` takes."""
    transaction.get(keys.head)
    transaction.xrange(keys.feed, b"(" + cursor)


def follow(
    cursor: bytes, head: bytes | None, entries: list[tuple[bytes, dict[bytes, bytes]]], passing: Collection[bytes] = ()
) -> FeedChanges:
    """The changes from `cursor` to `head`, on a chain that must hold every id in `passing`."""
    chain = [cursor, *(entry_id for entry_id, _ in entries)]
    if chain[-1] != head or (entries and entries[0][1][b"after"] != cursor) or not set(chain).issuperset(passing):
        raise FeedGap
    if not entries:
        return FeedChanges()
    users = b"".join(entry[b"users"] for _, entry in entries)
    return FeedChanges(
        groups=_union(np.frombuffer(entry[b"pieces"], NO_INDICES.dtype) for _, entry in entries),
        catalog=_union(np.frombuffer(entry[b"catalog"], NO_INDICES.dtype) for _, entry in entries),
        users=np.frombuffer(users, f"V{USER_KEY_BYTES}").tolist(),
        scenarios=any(b"scenarios" in entry for _, entry in entries),
    )


def _entry_id(written: int) -> bytes:
    return b"%d-%d" % (written, secrets.randbits(63))


def _union(parts: Iterable[Indices]) -> Indices:
    filled = [part for part in parts if len(part)] or [NO_INDICES]
    return filled[0] if len(filled) == 1 else np.unique(np.concatenate(filled))
