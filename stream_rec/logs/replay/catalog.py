"""Sending a catalogue to the topic, where consumers apply it in order with the events."""

from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice

import polars as pl
from pydantic_core import to_json

from stream_rec.contracts.events import ItemUpdate
from stream_rec.contracts.messages import PutItem
from stream_rec.settings import Settings
from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.writing.bulk import open_sender, partitions_for

_FRAME_ITEMS = 20_000


def load_catalog(
    items: Iterable[ItemUpdate],
    settings: Settings,
    *,
    wait: bool = False,
    on_progress: Callable[[int], None] = lambda _items: None,
) -> None:
    """Block until the broker has the items or, with `wait` or in local mode, until they are in Redis."""
    unsent = iter(items)
    with closing(Store(settings, BULK_SECONDS)) as store, open_sender(settings, store) as sender:
        while frame := list(islice(unsent, _FRAME_ITEMS)):
            keys = pl.Series("key", [str(item["item_id"]) for item in frame])
            values = pl.Series("value", [to_json(PutItem(command="put_item", item=item)).decode() for item in frame])
            sender.send(pl.DataFrame([keys, values, partitions_for(keys, sender.partition_count)]), on_progress)
        sender.finish(wait)
