"""All the events that a model's histories hold, for training on them again."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from stream_rec.model.item_names import ItemNames
from stream_rec.model.state.history import events_in
from stream_rec.model.state.rows import ENTRY
from stream_rec.store.connection import Store
from stream_rec.store.packing import Indices, Rows, unpack
from stream_rec.store.users.visitors import Visitor


class StoredEvents(NamedTuple):
    head: bytes | None
    """The last commit before the reading. If others have followed, some users may be as of those."""
    user_keys: list[bytes]
    owners: Indices
    """For each event, its user's place in `user_keys`."""
    events: Rows
    """Records of `STORED_EVENT`."""
    items: ItemNames
    visitors: dict[bytes, Visitor]
    erased_at: dict[bytes, float]


def read_events(store: Store) -> StoredEvents:
    """Reads histories but no model rows, so it works whatever the model's dimensions."""
    keys, items = store.keys, ItemNames()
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
