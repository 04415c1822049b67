"""All the events that a model's histories hold, for training on them again."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from stream_rec.model.history import events_in
from stream_rec.model.rows import ENTRY
from stream_rec.store.catalog import ItemTable
from stream_rec.store.connection import Store
from stream_rec.store.rows import Indices, Rows, unpack
from stream_rec.store.visitors import Visitor


class StoredEvents(NamedTuple):
    head: bytes | None
    """The last commit before the reading. If others have followed, some users may be as of those."""
    user_keys: list[bytes]
    owners: Indices
    """For each event, its user's place in `user_keys`."""
    events: Rows
    """Records of `STORED_EVENT`."""
    items: ItemTable
    visitors: dict[bytes, Visitor]
    erased_at: dict[bytes, float]


def read_events(store: Store) -> StoredEvents:
    """Reads no row, so it works whatever the model's dimensions."""
    keys, items = store.keys, ItemTable()
    with store.client() as client:
        head = client.get(keys.head)
    pages: defaultdict[bytes, list[bytes]] = defaultdict(list)
    for key in store.history_keys():
        for user, page in _whole(store, key).items():
            pages[user].append(page)
    histories = [b"".join(own) for own in pages.values()]
    lengths = np.fromiter(map(len, histories), np.int32, len(histories)) // ENTRY.itemsize
    owners, events = events_in(unpack(histories, ENTRY), lengths)
    visitors = {key: Visitor.parse(packed) for key, packed in _whole(store, keys.visitors).items()}
    erased_at = {key: float(time) for key, time in _whole(store, keys.erased).items()}
    with store.client() as client:
        items.extend(client.lrange(keys.names, 0, -1))
    return StoredEvents(head, list(pages), owners, events, items, visitors, erased_at)


def _whole(store: Store, key: str) -> dict[bytes, bytes]:
    return {field: value for chunk in store.scan(key) for field, value in chunk.items()}
