"""Which items may be listed, and what the catalogue says of them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import cast

import numpy as np
from cachetools import LRUCache

from stream_rec.contracts.answers import Item, ItemRecord
from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.model import scoring
from stream_rec.model.batch import Indices, Mask
from stream_rec.model.item_names import ItemNames
from stream_rec.model.model import Model

_CACHED_MASKS = 64
_UNDESCRIBED = CatalogEntry()


class CatalogIndex:
    def __init__(self, model: Model, names: ItemNames, entries: Mapping[int, CatalogEntry]) -> None:
        self._model, self._names, self._entries = model, names, entries
        self.listed_until = np.zeros(1)
        """By item: the time at which it leaves the lists, which is 0 for one that is not in them."""
        self._withdrawn_at = np.full(1, math.inf)
        """Like `listed_until`, but from the catalogue alone."""
        self._categories: dict[int, tuple[str, ...]] = {}
        self._members: defaultdict[str, set[int]] = defaultdict(set)
        self._masks: LRUCache[frozenset[str], Mask] = LRUCache(_CACHED_MASKS)
        self.update(np.arange(len(self._model.items), dtype=np.int32), list(self._entries))

    def update(self, items: Indices, described: Collection[int]) -> None:
        """`items` must hold every changed row and every new one, and `described` those with new catalogue entries."""
        if (missing := len(self._model.items) - len(self.listed_until)) > 0:
            more = missing + len(self.listed_until) // 2
            self.listed_until = np.pad(self.listed_until, (0, more))
            self._withdrawn_at = np.pad(self._withdrawn_at, (0, more), constant_values=math.inf)
            self._masks.clear()
        for item in described:
            self._index_entry(item, self._entries.get(item, _UNDESCRIBED))
        items = np.concatenate([items, np.fromiter(described, np.int32)])
        self.listed_until[items] = np.where(scoring.listed(self._model, items), self._withdrawn_at[items], 0)

    def category_mask(self, categories: Collection[str]) -> Mask:
        """Which items are in any of these categories."""
        key = frozenset(categories)
        if key not in self._masks:
            self._masks[key] = np.zeros(len(self.listed_until), bool)
            self._masks[key][self._members_of(key)] = True
        return self._masks[key]

    def listed(self, items: Indices, now: float) -> Mask:
        return self.listed_until[items] > now

    def few_members(self, categories: Collection[str], most: int) -> Indices | None:
        """The items in these categories, in order, if there are no more than `most`."""
        if not categories or sum(len(self._members.get(category, ())) for category in categories) > most:
            return None
        return np.unique(self._members_of(categories))

    def known(self, item_id: str) -> int | None:
        """The row of an item that the model knows, whether or not it is available. A deleted one is not known."""
        item = self._names.index(item_id)
        if item is None or self.listed_until[item] > 0:
            return item
        if entry := self._entries.get(item):
            return None if entry.deleted else item
        return item if self._model.items["events"][item] else None

    def is_unheard_of(self, item_id: str) -> bool:
        item = self._names.index(item_id)
        return item is None or (self.known(item_id) is None and item not in self._entries)

    def describe(self, item: int) -> Item:
        described: Item = {"item_id": self._names.id(item)}
        if entry := self._entries.get(item):
            if entry.title is not None:
                described["title"] = entry.title
            if entry.categories:
                described["categories"] = list(entry.categories)
        return described

    def record(self, item_id: str) -> ItemRecord:
        item = self.known(item_id)
        if item is None:
            return {"item_id": item_id, "known_item": False, "available": False, "expires_at": None}
        entry = self._entries.get(item, _UNDESCRIBED)
        record = {"known_item": True, "available": entry.available, "expires_at": entry.expires_at}
        content = {"description": entry.description, "properties": dict(entry.properties), "embedding": entry.vector}
        return cast(
            ItemRecord, self.describe(item) | record | {name: value for name, value in content.items() if value}
        )

    def _index_entry(self, item: int, entry: CatalogEntry) -> None:
        expiry = math.inf if entry.expires_at is None else max(entry.expires_at, 0)
        self._withdrawn_at[item] = expiry if entry.available and not entry.deleted else 0
        if entry.categories == self._categories.get(item, ()):
            return
        for category in set(self._categories.get(item, ())):
            self._members[category].remove(item)
            if not self._members[category]:
                del self._members[category]
        self._categories[item] = entry.categories
        for category in entry.categories:
            self._members[category].add(item)
        for categories, mask in list(self._masks.items()):
            mask[item] = not categories.isdisjoint(entry.categories)

    def _members_of(self, categories: Iterable[str]) -> Indices:
        return np.fromiter(chain.from_iterable(self._members.get(category, ()) for category in categories), np.int32)
