"""The users that a consumer holds in memory, and how they are read from and written to Redis."""

import json
from collections.abc import Collection, Iterable, Sequence
from itertools import compress

import numpy as np

from stream_rec.model.model import Model
from stream_rec.model.state.rows import ENTRY
from stream_rec.store.commit.changes import UserChanges
from stream_rec.store.connection import RedisClient
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.keys import RedisKeys, user_key
from stream_rec.store.packing import Indices, get_fields, pack, pack_runs, present, set_fields, unpack
from stream_rec.store.reading import read_together
from stream_rec.store.users.reads import FULL_PAGE_BYTES, read_rows_and_pages
from stream_rec.store.users.visitors import Visitor

_LONG_HISTORIES_AT_ONCE = 200
_BYTES_PER_USER = 1_200
"""The cache is also full when it takes this much for each user that it may keep, since histories can be long."""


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
        self.erased_at: dict[int, float] = {}
        self.visitors: dict[int, Visitor] = {}
        self._ids: dict[int, str] = {}
        """A user who was reached through a sign-in is known by their key alone."""
        self._slots_by_key: dict[bytes, int] = {}
        self._id_unstored: set[int] = set()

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
            self._ids.update(zip(found, missing, strict=True))
        return np.fromiter(map(slots.__getitem__, user_ids), np.int32, len(user_ids))

    def load_keys(self, keys: Collection[bytes]) -> Indices:
        """`load` for distinct keys."""
        slots = self._slots_by_key
        if missing := [key for key in keys if key not in slots]:
            self._read(missing)
        return np.fromiter(map(slots.__getitem__, keys), np.int32, len(keys))

    def evict(self, keys: Sequence[bytes]) -> list[int]:
        """Drop users that someone else changed. Return the slots that they had."""
        evicted = [self._slots_by_key.pop(key) for key in self._slots_by_key.keys() & keys]
        for slot in self._ids.keys() & evicted:
            del self.slots[self._ids.pop(slot)]
        return evicted

    def write(self, transaction: RedisClient, changes: UserChanges) -> list[bytes]:
        """Queue the changes, and return the keys of all the users that they touch."""
        keys, model, removed = self._store.keys, self._item_cache.model, changes.removed.tolist()
        described = changes.attributes.values()
        hashes: list[tuple[str, Iterable[int], list[bytes]]] = [
            (keys.attributes, changes.attributes, [json.dumps(own).encode() if own else b"" for own, _ in described]),
            (keys.attribute_stamps, changes.attributes, [stamps.encode() for _, stamps in described]),
            (keys.erased, changes.erased, [repr(self.erased_at[slot]).encode() for slot in changes.erased]),
        ]
        for key, slots, values in hashes:
            set_fields(transaction, key, self._keys_of(slots), values)
        self._write_visitors(transaction, changes)
        if removed:
            for key in (keys.users, keys.user_ids, keys.attributes, keys.attribute_stamps):
                transaction.hdel(key, *self._keys_of(removed))
            _write_histories(transaction, keys, model, changes.removed, self.keys)
            self._id_unstored.update(removed)
        new = list(self._ids.keys() & self._id_unstored.intersection(changes.changed.tolist()))
        set_fields(transaction, keys.user_ids, self._keys_of(new), [self._ids[slot].encode() for slot in new])
        self._id_unstored.difference_update(new)
        others = {*removed, *changes.attributes, *changes.erased, *changes.visitors}
        return write_users(transaction, keys, model, changes.changed, self.keys) + self._keys_of(others)

    def _write_visitors(self, transaction: RedisClient, changes: UserChanges) -> None:
        keys, visitors = self._store.keys, {self.keys[slot]: self.visitors[slot] for slot in changes.visitors}
        packed = [visitor.encode() if visitor.sign_ins else b"" for visitor in visitors.values()]
        set_fields(transaction, keys.visitors, list(visitors), packed)
        if until := {self.keys[slot]: time for slot, time in changes.held_until.items()}:
            transaction.zadd(keys.held_until, until, gt=True)
        if released := [key for key, visitor in visitors.items() if not len(visitor.held)]:
            transaction.zrem(keys.held_until, *released)

    def _keys_of(self, slots: Iterable[int]) -> list[bytes]:
        return list(map(self.keys.__getitem__, slots))

    def _read(self, fields: list[bytes]) -> None:
        keys, model = self._store.keys, self._item_cache.model
        rows, erasures, visitors = self._read_fields([keys.users, keys.erased, keys.visitors], fields)
        found = present(rows)
        histories = self._read_histories(list(compress(fields, rows)))
        # These rows may name items that the item cache lacks, or belong to a model that has replaced it.
        self._item_cache.advance()
        slots = np.arange(len(self.keys), len(self.keys) + len(fields), dtype=np.int32)
        model.reserve(len(self.keys) + len(fields), 0)
        entries = unpack(histories, ENTRY)
        lengths = np.fromiter(map(len, histories), np.int32, len(histories)) // ENTRY.itemsize
        model.load_users(slots[found], unpack(rows, model.user_table.dtype), entries, lengths)

        numbers = slots.tolist()
        self._slots_by_key.update(zip(fields, numbers, strict=True))
        self.keys += fields
        self.erased_at.update(zip(compress(numbers, erasures), map(float, filter(None, erasures)), strict=True))
        self.visitors.update(zip(compress(numbers, visitors), map(Visitor.parse, filter(None, visitors)), strict=True))
        # A user who was removed and then given a visitor's late events has a row, but no id.
        self._id_unstored.update(slots[~found].tolist(), compress(numbers, visitors))

    def _read_histories(self, fields: list[bytes]) -> list[bytes]:
        """Most histories fit their first page, which one command reads for all users at once."""
        if not fields:
            return []
        (first_pages,) = self._read_fields([self._store.keys.history(0)], fields)
        histories = [page or b"" for page in first_pages]
        longer = [place for place, page in enumerate(histories) if len(page) == FULL_PAGE_BYTES]
        for start in range(0, len(longer), _LONG_HISTORIES_AT_ONCE):
            places = longer[start : start + _LONG_HISTORIES_AT_ONCE]
            head, replies = read_rows_and_pages(self._store, [fields[place] for place in places])
            self._item_cache.note_read_at(head)
            for place, (_, *pages) in zip(places, replies, strict=True):
                histories[place] = b"".join(filter(None, pages))
        return histories

    def _read_fields(self, hashes: list[str], fields: list[bytes]) -> list[list[bytes | None]]:
        def queue(reads: RedisClient) -> None:
            reads.get(self._store.keys.head)
            for key in hashes:
                get_fields(reads, key, fields)

        head, *values = read_together(self._store, queue)
        self._item_cache.note_read_at(head)
        return list(values)


def write_users(
    transaction: RedisClient, keys: RedisKeys, model: Model, slots: Indices, by_slot: Sequence[bytes]
) -> list[bytes]:
    """Queue the rows and the changed history pages of these slots, and return their keys."""
    fields = list(map(by_slot.__getitem__, slots.tolist()))
    set_fields(transaction, keys.users, fields, pack(model.users, slots))
    _write_histories(transaction, keys, model, slots, by_slot)
    return fields


def _write_histories(
    transaction: RedisClient, keys: RedisKeys, model: Model, slots: Indices, by_slot: Sequence[bytes]
) -> None:
    owners, numbers, entries, lengths = model.user_table.changed_pages(slots)
    pages = pack_runs(entries, lengths)
    for number in np.unique(numbers).tolist():
        (places,) = np.nonzero(numbers == number)
        fields = list(map(by_slot.__getitem__, owners[places].tolist()))
        set_fields(transaction, keys.history(number), fields, list(map(pages.__getitem__, places.tolist())))
