"""All the events that a model's histories hold, for training on them again."""

from typing import NamedTuple

from stream_rec.model.batch import Indices, Mask, Records
from stream_rec.model.state.history import events_in
from stream_rec.store.commit import feed
from stream_rec.store.commit.feed import Head
from stream_rec.store.connection import Store
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.keys import SIDES, Side
from stream_rec.store.users.details import Details
from stream_rec.store.users.reads import scan_records, with_pages
from stream_rec.store.users.records import details_of, id_of


class StoredEvents(NamedTuple):
    heads: dict[Side, list[Head]]
    """From before the reading. If commits have followed, some users may be as of those."""
    item_cache: ItemCache
    """It has a row for each item of the events, whether or not that has a name."""
    user_keys: list[bytes]
    ids: list[bytes]
    has_row: Mask
    rows: Records
    details: dict[bytes, Details]
    owners: Indices
    """For each event, its user's place in `user_keys`."""
    events: Records
    """Records of `STORED_EVENT`."""


def all_heads(store: Store) -> dict[Side, list[Head]]:
    return {side: feed.read_heads(store, side) for side in SIDES}


def read_events(store: Store) -> StoredEvents:
    """It works whatever dimensions the settings ask for."""
    heads, cache = all_heads(store), ItemCache(store, checks_dimensions=False)
    cache.refresh()
    users = {key: user for chunk in scan_records(store) for key, user in with_pages(store, chunk).items()}
    rows, has_row, entries, lengths = cache.user_codec.unpack(list(users.values()), cache.items, cache.admit_keys)
    details = {key: Details.parse(packed) for key, user in users.items() if (packed := details_of(user[0]))}
    ids = [id_of(user[0]) for user in users.values()]
    return StoredEvents(heads, cache, list(users), ids, has_row, rows, details, *events_in(entries, lengths))
