"""Reading users. Nothing here writes."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from stream_rec.model.batch import Records
from stream_rec.model.state.users import User
from stream_rec.store.commit.feed import Head
from stream_rec.store.connection import Store, in_chunks
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.keys import by_shard
from stream_rec.store.users import records
from stream_rec.store.users.details import Details
from stream_rec.store.users.records import StoredUser

_USERS_AT_ONCE = 200
_READ_USERS = b"""
local replies = {redis.call('HGET', KEYS[1], 'items')}
for at, key in ipairs(ARGV) do
    local reply = {redis.call('HGET', KEYS[2], key)}
    for page = 1, reply[1] and reply[1]:byte(5) + 256 * reply[1]:byte(6) or 0 do
        reply[page + 1] = redis.call('HGET', KEYS[3], key .. (page - 1))
    end
    replies[at + 1] = reply
end
return replies
"""


def read_whole(store: Store, keys: Sequence[bytes]) -> tuple[dict[int, Head], dict[bytes, StoredUser]]:
    """The items' heads of these users' shards, and those users who exist. Each is read in one atomic step."""
    asked = {shard: list(in_chunks(own, _USERS_AT_ONCE)) for shard, own in by_shard(keys).items()}
    commands = {
        shard: [("EVAL", _READ_USERS, 3, store.keys[shard].meta, *store.keys[shard].by_user, *some) for some in chunks]
        for shard, chunks in asked.items()
    }
    heads, users = {}, dict[bytes, StoredUser]()
    for shard, replies in store.run(commands).items():
        for some, (head, *found) in zip(asked[shard], replies, strict=True):
            heads[shard] = head
            users |= {key: user for key, user in zip(some, found, strict=True) if user[0]}
    return heads, users


def read_records(store: Store, keys: Sequence[bytes]) -> dict[bytes, bytes]:
    """Of those users who exist."""
    return store.read_fields(attrgetter("users"), by_shard(keys))


def with_pages(store: Store, found: Mapping[bytes, bytes]) -> dict[bytes, StoredUser]:
    """Most histories fit their records. The others are read again whole, and may be gone by then."""
    users = {key: [record] for key, record in found.items() if record[4:6] == b"\0\0"}
    if len(users) < len(found):
        users |= read_whole(store, [key for key in found if key not in users])[1]
    return users


def unpack_users(item_cache: ItemCache, stored: Sequence[StoredUser | None]) -> list[User | None]:
    """The item cache must be at least as new as they are."""
    found = [user for user in stored if user]
    if not found:
        return [None] * len(stored)
    rows, has_row, entries, lengths = item_cache.user_codec.unpack(found, item_cache.items, None)
    users, start = [], 0
    for place, length in enumerate(lengths.tolist()):
        users.append(User(rows[place : place + 1], entries[start : start + length]) if has_row[place] else None)
        start += length
    unpacked = iter(users)
    return [next(unpacked) if user else None for user in stored]


def unpack_rows(item_cache: ItemCache, found: Mapping[bytes, bytes]) -> tuple[list[bytes], Records]:
    """The keys that have a row, and those rows."""
    keys = [key for key, record in found.items() if records.has_row(record)]
    return keys, item_cache.user_codec.unpack_rows([found[key] for key in keys], item_cache.items)


def scan_records(store: Store) -> Iterator[dict[bytes, bytes]]:
    """Every user's record by key, a chunk at a time. A user may come twice."""
    return store.scan_all(attrgetter("users"))


def user_ids(store: Store, keys: Sequence[bytes]) -> list[str | None]:
    """None for a user who is gone."""
    found = read_records(store, keys)
    return [(key in found and records.id_of(found[key]).decode()) or None for key in keys]


def attributes_of(user: StoredUser | None) -> dict[str, Any]:
    attributes = Details.parse(records.details_of(user[0])).attributes if user else None
    return attributes[0] if attributes else {}
