"""The ids of items and the names of tags, by row number and by key."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_rec.model.batch import NO_INDICES, Indices, Mask
from stream_rec.model.simd.compiling import inline, kernel
from stream_rec.model.state.rows import NONE

ItemKeys = NDArray[np.int64]

KEY_BITS = 60
_ITEM, _TAG = "i", "t"
_FINGERPRINT = 2**32 - 1


class KeyTable(NamedTuple):
    keys: ItemKeys
    is_named: Mask
    """Both by row."""
    buckets: Indices
    """Rows by the low bits of their keys, with linear probing. At least half are empty."""


@inline
def bucket_of(table: KeyTable, key: int) -> int:
    """The bucket that holds this key's row, or the empty one that would."""
    bucket = key & (len(table.buckets) - 1)
    while table.buckets[bucket] != NONE and table.keys[table.buckets[bucket]] != key:
        bucket = (bucket + 1) & (len(table.buckets) - 1)
    return bucket


@kernel
def _look_up(table: KeyTable, size: int, keys: ItemKeys, adds: bool, rows: Indices) -> int:
    for at, key in enumerate(keys):
        bucket = bucket_of(table, key)
        if adds and table.buckets[bucket] == NONE:
            table.buckets[bucket], table.keys[size] = size, key
            size += 1
        rows[at] = table.buckets[bucket]
    return size


class ItemNames:
    """The name of each row of the item matrix: an item, or a tag (a category or a user attribute).

    Row numbers are one process's own. Whatever leaves the process names a row by its key, which is a hash of its name.
    A row has a key and no name while it stands for an item that is deleted, or that has not reached this process yet.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self.by_id: dict[str, int] = {}
        self.by_tag: dict[str, int] = {}
        self.table = _empty_table(1)

    def __len__(self) -> int:
        return len(self.names)

    def index(self, item_id: str) -> int | None:
        return self.by_id.get(item_id)

    def id(self, index: int) -> str:
        return self.names[index]

    def tags(self, names: Iterable[str]) -> list[int]:
        return [self.by_tag[name] for name in names]

    def extend(self, stored_names: Sequence[bytes]) -> Indices:
        """Name rows and return them. Those that are missing are added in this order."""
        if not stored_names:
            return NO_INDICES
        rows = self.admit(keys_of(stored_names))
        self.table.is_named[rows] = True
        for row, stored in zip(rows.tolist(), map(bytes.decode, stored_names), strict=True):
            self.names[row] = name = stored[1:]
            (self.by_id if stored[0] == _ITEM else self.by_tag)[name] = row
        return rows

    def admit(self, keys: ItemKeys) -> Indices:
        """The row of each key. A new key gets one with no name."""
        if len(self) + len(keys) > len(self.table.keys):
            old, self.table = self.table, _empty_table(len(self) + len(keys))
            _look_up(self.table, 0, old.keys[: len(self)], True, np.empty(len(self), np.int32))
            self.table.is_named[: len(self)] = old.is_named[: len(self)]
        rows = np.empty(len(keys), np.int32)
        self.names += [""] * (_look_up(self.table, len(self), np.array(keys, np.int64), True, rows) - len(self))
        return rows

    def find(self, keys: ItemKeys) -> Indices:
        """The row of each key, or NONE."""
        rows = np.empty(len(keys), np.int32)
        _look_up(self.table, len(self), np.array(keys, np.int64), False, rows)
        return rows

    def unname(self, row: int) -> None:
        if self.table.is_named[row]:
            del (self.by_id if self.is_item(row) else self.by_tag)[self.names[row]]
            self.names[row], self.table.is_named[row] = "", False

    def is_item(self, row: int) -> bool:
        return self.by_id.get(self.names[row]) == row

    def stored_names(self, rows: Iterable[int]) -> list[bytes]:
        """What `extend` takes to make a copy."""
        return [((_ITEM if self.is_item(row) else _TAG) + self.names[row]).encode() for row in rows]

    def unknown(self, item_ids: Iterable[str], tags: Iterable[str] = ()) -> list[bytes]:
        """The stored names of the items, and then of the tags, that name no row yet."""
        return [(_ITEM + name).encode() for name in dict.fromkeys(item_ids) if name not in self.by_id] + [
            (_TAG + name).encode() for name in dict.fromkeys(tags) if name not in self.by_tag
        ]

    def with_fingerprint(self, fingerprint: int) -> list[int]:
        """The rows whose keys give it. There is seldom more than one."""
        (keys, _, buckets), rows = self.table, []
        bucket = fingerprint % len(buckets)
        while (row := int(buckets[bucket])) != NONE:
            if keys[row] & _FINGERPRINT == fingerprint:
                rows.append(row)
            bucket = (bucket + 1) % len(buckets)
        return rows


def _empty_table(rows: int) -> KeyTable:
    room = 1 << rows.bit_length()
    return KeyTable(np.zeros(room, np.int64), np.zeros(room, bool), np.full(2 * room, NONE, np.int32))


def keys_of(stored_names: Iterable[bytes]) -> ItemKeys:
    digests = b"".join([blake2b(name, digest_size=8).digest() for name in stored_names])
    return np.asarray(np.frombuffer(digests, "<i8") & (2**KEY_BITS - 1))


def item_keys(item_ids: Iterable[str]) -> ItemKeys:
    return keys_of((_ITEM + item_id).encode(errors="surrogatepass") for item_id in item_ids)


def fingerprints(keys: ItemKeys) -> list[int]:
    """Short forms of keys, for where a rare false match does no harm."""
    return list((keys & _FINGERPRINT).tolist())


def category_tags(categories: Iterable[str]) -> list[str]:
    return [f"category:{category}" for category in categories]


def is_category(tag: str) -> bool:
    return tag.startswith("category:")


def attribute_tags(secret: bytes, attributes: dict[str, Any]) -> list[str]:
    """Tags outlive users, so they are hashed to 16 bits: they reveal no attribute, and their number is bounded."""
    spelled = (f"{name}={value}".encode() for name, value in attributes.items())
    return [f"attribute:{blake2b(text, key=secret, digest_size=2).hexdigest()}" for text in spelled]
