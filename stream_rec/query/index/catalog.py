"""Which items may be listed, and what the catalogue says of them."""

import math
from collections.abc import Collection, Mapping
from typing import cast

import numpy as np

from stream_rec.contracts.answers import Item, ItemRecord
from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.model import scoring
from stream_rec.model.batch import Indices, Mask
from stream_rec.model.item_names import ItemNames
from stream_rec.model.model import Model
from stream_rec.query.conditions.masks import Masks
from stream_rec.query.index.columns import Columns
from stream_rec.query.index.groups import Groups

_UNDESCRIBED = CatalogEntry()


class CatalogIndex:
    def __init__(self, model: Model, names: ItemNames, entries: Mapping[int, CatalogEntry]) -> None:
        self._model, self._names, self._entries = model, names, entries
        self.listed_until = np.zeros(1)
        """By item: the time at which it leaves the lists, which is 0 for one that is not in them."""
        self._withdrawn_at = np.full(1, math.inf)
        """Like `listed_until`, but from the catalogue alone."""
        self.columns, self.groups = Columns(), Groups()
        self.masks = Masks(self.columns)
        self.update(np.arange(len(self._model.items), dtype=np.int32), list(self._entries))

    def update(self, items: Indices, described: Collection[int]) -> None:
        """`items` must hold every changed row and every new one, and `described` those with new catalogue entries."""
        if (missing := len(self._model.items) - len(self.listed_until)) > 0:
            more = missing + len(self.listed_until) // 2
            self.listed_until = np.pad(self.listed_until, (0, more))
            self._withdrawn_at = np.pad(self._withdrawn_at, (0, more), constant_values=math.inf)
            self.columns.grow(len(self.listed_until))
            self.groups.grow(len(self.listed_until))
            self.masks.clear()
        if described:
            self._index_entries({item: self.entry(item) for item in described})
            items = np.concatenate([items, np.fromiter(described, np.int32)])
        self.listed_until[items] = np.where(scoring.listed(self._model, items), self._withdrawn_at[items], 0)

    def entry(self, item: int) -> CatalogEntry:
        return self._entries.get(item, _UNDESCRIBED)

    def listed(self, items: Indices, now: float) -> Mask:
        return self.listed_until[items] > now

    def known(self, item_id: str) -> int | None:
        """The row of an item that the model knows, whether or not it is available. A deleted one is not known."""
        item = self._names.index(item_id)
        if item is None or self.listed_until[item] > 0:
            return item
        return item if item in self._entries or self._model.items["events"][item] else None

    def describe(self, item: int) -> Item:
        described: Item = {"item_id": self._names.id(item)}
        if entry := self._entries.get(item):
            if entry.title is not None:
                described["title"] = entry.title
            if entry.categories:
                described["categories"] = list(entry.categories)
            if entry.group_id is not None:
                described["group_id"] = entry.group_id
        return described

    def record(self, item_id: str) -> ItemRecord:
        item = self.known(item_id)
        if item is None:
            return {"item_id": item_id, "known_item": False, "available": False, "expires_at": None}
        entry = self.entry(item)
        record: dict[str, object] = {"known_item": True, "available": entry.available, "expires_at": entry.expires_at}
        content = {"description": entry.description, "properties": dict(entry.properties), "embedding": entry.vector}
        record |= {name: value for name, value in content.items() if value}
        if entry.published_at is not None:
            record["published_at"] = entry.published_at
        return cast(ItemRecord, self.describe(item) | record)

    def _index_entries(self, entries: dict[int, CatalogEntry]) -> None:
        for item, entry in entries.items():
            expiry = math.inf if entry.expires_at is None else max(entry.expires_at, 0)
            self._withdrawn_at[item] = expiry if entry.available else 0
            self.groups.put(item, entry.group_id)
        self.columns.put(entries)
        self.masks.note_changed(list(entries))
