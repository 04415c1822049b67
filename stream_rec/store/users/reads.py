"""Reading users for queries. Nothing here writes."""

import json
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

from stream_rec.model.model import Model
from stream_rec.model.state.history import PAGE_ENTRIES, item_entries
from stream_rec.model.state.rows import ENTRY
from stream_rec.model.state.users import User
from stream_rec.store.connection import Store
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.keys import user_key
from stream_rec.store.packing import Rows, unpack
from stream_rec.store.reading import read_fields

_READ_USERS = b"""
local replies = {redis.call('GET', KEYS[1])}
for at = 3, #ARGV do
    local reply = {redis.call('HGET', KEYS[2], ARGV[at])}
    while reply[#reply] do
        local page = redis.call('HGET', ARGV[1] .. (#reply - 1), ARGV[at])
        reply[#reply + 1] = page
        if page and #page < tonumber(ARGV[2]) then break end
    end
    replies[at - 1] = reply
end
return replies
"""
FULL_PAGE_BYTES = PAGE_ENTRIES * ENTRY.itemsize


def read_rows_and_pages(store: Store, user_keys: Sequence[bytes]) -> tuple[bytes | None, list[list[bytes | None]]]:
    """The last commit's id and, for each user, their row and then their history's pages, in one atomic step."""
    keys = store.keys
    with store.client():
        head, *replies = store.script(_READ_USERS)(
            (keys.head, keys.users), (keys.history(""), FULL_PAGE_BYTES, *user_keys)
        )
    return head, replies


def read_user(store: Store, item_cache: ItemCache, user_id: str) -> tuple[bytes | None, User | None]:
    """The last commit's id, and the user's row and history as of that commit, in one round trip.

    If the id is not `item_cache.head`, refresh the item cache before scoring, and read again if it reloaded.
    """
    head, (user,) = read_users(store, item_cache, [user_key(item_cache.manifest.secret, user_id)])
    return head, user


def read_users(
    store: Store, item_cache: ItemCache, user_keys: Sequence[bytes]
) -> tuple[bytes | None, list[User | None]]:
    """`read_user` for a few users, or none, by their keys. The item cache may be refreshed meanwhile."""
    model, (head, replies) = item_cache.model, read_rows_and_pages(store, user_keys)
    return head, [
        User(unpack([row], model.user_table.dtype), item_entries(unpack(pages, ENTRY))) if _fits(model, row) else None
        for row, *pages in replies
    ]


def read_user_rows(store: Store, item_cache: ItemCache, keys: Sequence[bytes]) -> tuple[list[bytes], Rows]:
    """The keys that have a user, and their rows."""
    return _with_rows(item_cache, keys, read_fields(store, store.keys.users, keys))


def scan_user_rows(store: Store, item_cache: ItemCache) -> Iterator[tuple[list[bytes], Rows]]:
    """Every user's key and row, a chunk at a time. A user may come twice."""
    for chunk in store.scan(store.keys.users):
        yield _with_rows(item_cache, list(chunk), list(chunk.values()))


def user_ids(store: Store, keys: Sequence[bytes]) -> list[str | None]:
    """None for a user who is gone."""
    return [text.decode() if text else None for text in read_fields(store, store.keys.user_ids, keys)]


def read_attributes(store: Store, item_cache: ItemCache, user_id: str) -> dict[str, Any]:
    return read_all_attributes(store, [user_key(item_cache.manifest.secret, user_id)])[0]


def read_all_attributes(store: Store, keys: Sequence[bytes]) -> list[dict[str, Any]]:
    return [json.loads(text or b"{}") for text in read_fields(store, store.keys.attributes, keys)]


def _with_rows(item_cache: ItemCache, keys: Sequence[bytes], rows: Sequence[bytes | None]) -> tuple[list[bytes], Rows]:
    model = item_cache.model
    found = [_fits(model, row) for row in rows]
    return list(compress(keys, found)), unpack(compress(rows, found), model.user_table.dtype)


def _fits(model: Model, row: bytes | None) -> bool:
    """A row of another size belongs to a model that has replaced the item cache's."""
    return row is not None and len(row) == model.user_table.dtype.itemsize
