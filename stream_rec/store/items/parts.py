"""An item is stored in parts, so that a commit writes, and others read, only what changed.

An event changes one item's counts, but only the context vectors of the user's last dozen items, and only the target
vectors of the dozens that it is ranked against. Only a purchase changes companions. So a row has four field groups.
Part p of the item with key k is numbered 8k + p, and that number is its field in Redis and its name in the feed.
"""

import struct
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from stream_rec.model.batch import Indices, Mask, Records
from stream_rec.model.item_names import KEY_BITS, ItemKeys, ItemNames
from stream_rec.model.state.initial import blank_item, blank_shared
from stream_rec.model.state.rows import NONE, SHARED, row_types
from stream_rec.settings import StoredSettings
from stream_rec.store import codec
from stream_rec.store.commit.scripts import Scripts
from stream_rec.store.connection import KeyOf, Store
from stream_rec.store.keys import SHARDS, ShardKeys

Numbers = NDArray[np.int64]

GROUPS = 4
NAME, ENTRY = GROUPS, GROUPS + 1
"""The parts after the field groups. An item's catalogue stamps and its tombstone change with its entry."""
SHARED_RECORD, SCENARIOS = 0, 1
"""Numbers that no item has. They fall in the home shard."""
FIELD_BYTES = 8
_PARTS = 8
_GROUP_OF_FIELD = {"target": 1, "target_squares": 1, "context": 2, "context_squares": 2, "implicit": 2}
_GROUP_OF_FIELD |= dict.fromkeys(("pairings", "companions", "companion_counts"), 3)
"""All other fields are in group 0."""
_ORDER = struct.Struct(">q")


def numbers_of(keys: ItemKeys, part: int | Indices) -> Numbers:
    return np.asarray(keys * _PARTS + part)


def keys_and_parts(numbers: Numbers) -> tuple[ItemKeys, Numbers]:
    return np.divmod(numbers, _PARTS)


def shards_of(keys: ItemKeys) -> Indices:
    return np.asarray(keys // (2**KEY_BITS // SHARDS), np.int32)


def as_fields(numbers: Numbers) -> list[bytes]:
    return list(numbers.astype("<i8").view(f"V{FIELD_BYTES}").tolist())


def as_numbers(fields: bytes) -> Numbers:
    return np.frombuffer(fields, "<i8")


def hashes_of(keys: ShardKeys, field: bytes) -> tuple[str, ...]:
    """Those that may hold this part."""
    part = field[0] % _PARTS
    return (
        (keys.items,) if part < GROUPS else (keys.names,) if part == NAME else (keys.catalog, keys.stamps, keys.deleted)
    )


def by_shard(numbers: Numbers) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each shard that has some of these parts, with their places."""
    shards = shards_of(numbers // _PARTS)
    order, start = np.argsort(shards.astype(np.uint8), kind="stable"), 0
    for shard, end in enumerate(np.bincount(shards).cumsum().tolist()):
        if start < end:
            yield shard, order[start:end]
        start = end


def read(store: Store, key_of: KeyOf, numbers: Numbers) -> list[bytes | None]:
    places, values = dict(by_shard(numbers)), np.empty(len(numbers), object)
    fields = {shard: as_fields(numbers[own]) for shard, own in places.items()}
    for shard, found in store.read_many("HMGET", key_of, fields).items():
        values[places[shard]] = np.fromiter(found, object, len(found))
    return list(values.tolist())


def write(scripts: Scripts, key_of: KeyOf, numbers: Numbers, values: Sequence[bytes]) -> None:
    """An empty value deletes its part."""
    for shard, places in by_shard(numbers):
        own = list(map(values.__getitem__, places.tolist()))
        scripts[shard].set_fields(key_of(scripts[shard].keys), as_fields(numbers[places]), own)


def are_deleted(store: Store, keys: ItemKeys) -> Mask:
    return np.array([bool(value) for value in read(store, attrgetter("deleted"), numbers_of(keys, ENTRY))], bool)


def ordered_name(order: int, stored_name: bytes) -> bytes:
    """These sort in the order in which the items came, which `latest` and exploration go by."""
    return _ORDER.pack(order) + stored_name


def bare_name(ordered: bytes) -> bytes:
    return ordered[_ORDER.size :]


class ItemCodec:
    def __init__(self, settings: StoredSettings) -> None:
        blank, shared = blank_item(row_types(settings)[1], settings), np.zeros(1, SHARED)
        fields = {name: _GROUP_OF_FIELD.get(name, 0) for name in blank.dtype.names or ()}
        self._layouts = [
            codec.layout_of(blank, [name for name, own in fields.items() if own == group]) for group in range(GROUPS)
        ]
        group_of_word = np.zeros(blank.itemsize // 4, np.int8)
        for group, layout in enumerate(self._layouts):
            group_of_word[layout.columns] = group
        self._span_starts = np.flatnonzero(np.diff(group_of_word, prepend=-1))
        self._spans_by_group = group_of_word[self._span_starts, None] == np.arange(GROUPS)
        shared["sample"] = NONE
        self._shared_layout = codec.layout_of(shared, set(SHARED.names or ()) - {"item_rows"})

    def differing(self, rows: Records, others: Records) -> Mask:
        """For each row and group, whether the two versions differ."""
        by_span = np.logical_or.reduceat(codec.as_words(rows) != codec.as_words(others), self._span_starts, axis=1)
        return np.asarray(by_span @ self._spans_by_group)

    def pack(self, table: Records, items: Indices, wanted: Mask, names: ItemNames) -> tuple[Numbers, list[bytes]]:
        """The numbers and values of the groups that are `wanted`, by item and group."""
        numbers, values = [], []
        for group, layout in enumerate(self._layouts):
            chosen = items[wanted[:, group]]
            numbers.append(numbers_of(names.table.keys[chosen], group))
            values += codec.pack(layout, table, chosen, names)
        return np.concatenate(numbers), values

    def unpack(
        self, group: int, values: Sequence[bytes], rows: Records, places: Indices, names: ItemNames, admit: codec.Admit
    ) -> None:
        codec.unpack(self._layouts[group], values, rows, places, names, admit)

    def pack_shared(self, shared: Records, names: ItemNames) -> bytes:
        return codec.pack(self._shared_layout, shared, np.zeros(1, np.int32), names)[0]

    def unpack_shared(self, value: bytes, names: ItemNames, admit: codec.Admit) -> Records:
        shared = blank_shared()
        codec.unpack(self._shared_layout, [value], shared, np.zeros(1, np.int32), names, admit)
        shared["item_rows"] = len(names)
        return shared
