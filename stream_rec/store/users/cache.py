"""The users that a consumer holds in memory, and how they are read from and written to Redis.

A cached user may be stale, since another consumer may have changed them. A commit checks each one's version.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from stream_rec.model.batch import NO_INDICES, Indices
from stream_rec.model.state.rows import grown
from stream_rec.store.commit import feed
from stream_rec.store.commit.scripts import Scripts
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.keys import SHARDS, USER_KEY_BYTES, user_key
from stream_rec.store.users import records
from stream_rec.store.users.details import Attributes, Details, Receipts
from stream_rec.store.users.reads import read_records, with_pages
from stream_rec.store.users.records import UsersToWrite
from stream_rec.store.users.visitors import Visitor

_BYTES_PER_USER = 1_200
"""The cache is also full when it takes this much for each user that it may keep, since histories can be long."""
_SLOT = np.dtype([("key", f"V{USER_KEY_BYTES}"), ("version", "<u4"), ("shard", "u1"), ("has_row", "?")])
_KEY_AND_VERSION = USER_KEY_BYTES + 4


@dataclass
class UserChanges:
    """Users are named by their slots in the cache."""

    read: list[Indices] = field(default_factory=lambda: [NO_INDICES])
    """All the users on whom the batch depends."""
    changed: Indices = field(default_factory=NO_INDICES.copy)
    removed: Indices = field(default_factory=NO_INDICES.copy)
    detailed: set[int] = field(default_factory=set)
    """Those whose `Details` changed."""
    crosses_shards: bool = False
    """Whether events went from one user to another."""


class UserCache:
    """Maps user ids to the model's slots. It is emptied whole when full, which costs one read for each active user."""

    def __init__(self, item_cache: ItemCache) -> None:
        self._item_cache = item_cache
        self._store = item_cache.store
        self.clear()

    def clear(self) -> None:
        self._item_cache.model.user_table.clear()
        self.slots: dict[str, int] = {}
        self.keys: list[bytes] = []
        self.attributes: dict[int, Attributes] = {}
        self.erased_at: dict[int, float] = {}
        self.visitors: dict[int, Visitor] = {}
        self.receipts: dict[int, Receipts] = {}
        self._ids: list[bytes] = []
        """Empty for a user who has no row and was reached through a sign-in."""
        self._details: dict[int, bytes] = {}
        self._states = np.zeros(0, _SLOT)
        self._slots_by_key: dict[bytes, int] = {}
        self._stand_ins: dict[int, int] = {}

    @property
    def shards(self) -> Indices:
        """By slot."""
        return self._states["shard"]

    def empty_if_full(self) -> None:
        """Call this between commits."""
        limit = self._store.settings.cached_users
        if len(self.keys) >= limit or self._item_cache.model.user_table.bytes_used >= limit * _BYTES_PER_USER:
            self.clear()

    def load(self, user_ids: Sequence[str]) -> Indices:
        """The slot of each user, read from Redis if need be."""
        slots, secret = self.slots, self._item_cache.manifest.secret
        if missing := [user_id for user_id in dict.fromkeys(user_ids) if user_id not in slots]:
            found = self.load_keys([user_key(secret, user_id) for user_id in missing]).tolist()
            slots.update(zip(missing, found, strict=True))
            for slot, user_id in zip(found, missing, strict=True):
                self._ids[slot] = user_id.encode()
        return np.fromiter(map(slots.__getitem__, user_ids), np.int32, len(user_ids))

    def load_keys(self, keys: Collection[bytes]) -> Indices:
        """`load` for distinct keys."""
        slots = self._slots_by_key
        if missing := [key for key in keys if key not in slots]:
            self._read(missing)
        return np.fromiter(map(slots.__getitem__, keys), np.int32, len(keys))

    def stand_ins(self, slots: Indices) -> Indices:
        """For each user, one who starts blank and is never stored, and through whom items can learn an event again."""
        if missing := list(set(slots.tolist()).difference(self._stand_ins)):
            added = self._add_slots([bytes(USER_KEY_BYTES)] * len(missing))
            self._stand_ins.update(zip(missing, added.tolist(), strict=True))
        return np.fromiter(map(self._stand_ins.__getitem__, slots.tolist()), np.int32, len(slots))

    def write(self, scripts: Scripts, changes: UserChanges) -> None:
        """Queue the changes. The cache takes them for stored, so it must be cleared if any shard refuses."""
        slots = np.unique(np.concatenate([changes.changed, changes.removed, np.fromiter(changes.detailed, np.int32)]))
        read = self._states[np.unique(np.concatenate([*changes.read, slots]))]
        for shard in np.unique(read["shard"]).tolist():
            own = read[read["shard"] == shard]
            scripts[shard].expect_versions(own.view(np.uint8).reshape(len(own), -1)[:, :_KEY_AND_VERSION].tobytes())
        if len(slots):
            self._write_details(scripts, changes.detailed)
            self._write_records(scripts, slots, changes)

    def _write_details(self, scripts: Scripts, slots: set[int]) -> None:
        for slot in slots:
            tables = self.attributes, self.erased_at, self.visitors, self.receipts
            details = Details._make(table.get(slot) for table in tables)
            self._details[slot], script = details.encode(), scripts[int(self.shards[slot])]
            if expiry := details.first_expiry():
                script.call("ZADD", script.keys.expiring, expiry, self.keys[slot])
            elif details.visitor or details.receipts is not None:
                script.call("ZREM", script.keys.expiring, self.keys[slot])

    def _write_records(self, scripts: Scripts, slots: Indices, changes: UserChanges) -> None:
        cache, states, numbers = self._item_cache, self._states, slots.tolist()
        had_row = states["has_row"][slots]
        states["has_row"][changes.changed], states["has_row"][changes.removed] = True, False
        keys, ids = ([column[slot] for slot in numbers] for column in (self.keys, self._ids))
        details = [self._details.get(slot, b"") for slot in numbers] if self._details else ()
        users, version = UsersToWrite(slots, keys, ids, states["has_row"][slots], details), records.new_version()
        exists = cache.user_codec.write(scripts, cache.model.user_table, cache.items, users, version)
        states["version"][slots] = version * exists
        shards, token = states["shard"][slots], feed.new_token()
        added = np.bincount(shards, users.has_row.astype(int) - had_row)
        for shard in np.unique(shards).tolist():
            script = scripts[shard]
            feed.append(script, "users", token, states["key"][slots[shards == shard]].tobytes())
            if added[shard]:
                script.call("HINCRBY", script.keys.counts, "users", int(added[shard]))

    def _add_slots(self, keys: list[bytes]) -> Indices:
        first, end = len(self.keys), len(self.keys) + len(keys)
        if end > len(self._states):
            self._states = grown(self._states, first, end)
        packed = np.frombuffer(b"".join(keys), _SLOT["key"])
        self._states["key"][first:end] = packed
        self._states["shard"][first:end] = packed.view(np.uint8)[::USER_KEY_BYTES] % SHARDS
        self._item_cache.model.reserve(end, 0)
        self.keys += keys
        self._ids += [b""] * len(keys)
        return np.arange(first, end, dtype=np.int32)

    def _read(self, keys: list[bytes]) -> None:
        cache, found = self._item_cache, with_pages(self._store, read_records(self._store, keys))
        unpacked = cache.user_codec.unpack(list(found.values()), cache.items, cache.admit_keys) if found else None
        self._slots_by_key.update(zip(keys, self._add_slots(keys).tolist(), strict=True))
        if not unpacked:
            return
        rows, has_row, entries, lengths = unpacked
        slots, own = (
            np.fromiter(map(self._slots_by_key.__getitem__, found), np.int32),
            [user[0] for user in found.values()],
        )
        headers = records.headers_of(own)
        self._states["version"][slots], self._states["has_row"][slots] = headers["version"], has_row
        cache.model.load_users(slots[has_row], rows if has_row.all() else rows[has_row], entries, lengths[has_row])
        for slot, record, end in zip(
            slots.tolist(), own, (headers["id_bytes"] + records.ID_START).tolist(), strict=True
        ):
            self._ids[slot] = record[records.ID_START : end]
        has_details = np.fromiter(map(len, own), np.int64) > 4 * headers["details_word"].astype(np.int64)
        for slot, record in compress(zip(slots.tolist(), own, strict=True), has_details.tolist()):
            self._take_details(slot, records.details_of(record))

    def _take_details(self, slot: int, packed: bytes) -> None:
        self._details[slot] = packed
        attributes, erased_at, visitor, receipts = Details.parse(packed)
        if attributes:
            self.attributes[slot] = attributes
        if erased_at:
            self.erased_at[slot] = erased_at
        if visitor:
            visitor.held["item"] = self._item_cache.admit_keys(visitor.held["key"])
            self.visitors[slot] = visitor
        if receipts:
            self.receipts[slot] = receipts
