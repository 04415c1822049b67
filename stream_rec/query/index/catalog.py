"""Which items may be listed, and what the catalogue says of them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain

import numpy as np

from stream_rec.contracts.answers import Item, ItemRecord
from stream_rec.model import scoring
from stream_rec.model.batch import Indices, Mask
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.items.catalog import CatalogEntry

_CACHED_MASKS = 64
_EVERY_CATEGORY = np.zeros(0, bool)
_UNDESCRIBED = CatalogEntry()


class CatalogIndex:
    """Follows a item cache until that reloads."""

    def __init__(self, item_cache: ItemCache) -> None:
        self._model, self._table, self._catalog = item_cache.model, item_cache.items, item_cache.catalog
        self._until = np.zeros(1)
        """By item: the time at which it leaves the lists, which is 0 for one that is not in them."""
        self._withdrawn_at = np.full(1, math.inf)
        """The same by the catalogue alone."""
        self._categories: dict[int, tuple[str, ...]] = {}
        self._members: defaultdict[str, set[int]] = defaultdict(set)
        self._masks: dict[frozenset[str], Mask] = {}
        self.update(np.arange(len(self._model.items), dtype=np.int32), list(self._catalog))

    def update(self, items: Indices, described: Collection[int]) -> None:
        """`items` must hold every changed row and every new one, and `described` those with new catalogue entries."""
        if (missing := len(self._model.items) - len(self._until)) > 0:
            more = missing + len(self._until) // 2
            self._until = np.pad(self._until, (0, more))
            self._withdrawn_at = np.pad(self._withdrawn_at, (0, more), constant_values=math.inf)
            self._masks.clear()
        for item in described:
            self._shelve(item, self._catalog.get(item, _UNDESCRIBED))
        items = np.concatenate([items, np.fromiter(described, np.int32)])
        self._until[items] = np.where(scoring.listed(self._model, items), self._withdrawn_at[items], 0)

    def item_filter(self, categories: Collection[str], left_out: Indices, now: float) -> ItemFilter:
        return ItemFilter(left_out, now, self._until, self._mask(categories) if categories else _EVERY_CATEGORY)

    def few_members(self, categories: Collection[str], most: int) -> Indices | None:
        """The items in these categories, in order, if there are no more than `most`."""
        if not categories or sum(len(self._members.get(category, ())) for category in categories) > most:
            return None
        return np.unique(self._members_of(categories))

    def known(self, item_id: str) -> int | None:
        """The row of an item that the model knows, whether or not it is available. A deleted one is not known."""
        item = self._table.index(item_id)
        if item is None or self._until[item] > 0:
            return item
        return None if self._withdrawn_at[item] > 0 or self._catalog[item].deleted else item

    def is_unheard_of(self, item_id: str) -> bool:
        item = self._table.index(item_id)
        return item is None or (self._until[item] == 0 and item not in self._catalog)

    def describe(self, item: int) -> Item:
        described: Item = {"item_id": self._table.id(item)}
        if entry := self._catalog.get(item):
            if entry.title is not None:
                described["title"] = entry.title
            if entry.categories:
                described["categories"] = list(entry.categories)
        return described

    def record(self, item_id: str) -> ItemRecord:
        item = self.known(item_id)
        if item is None:
            return {"item_id": item_id, "known_item": False, "available": False, "expires_at": None}
        entry = self._catalog.get(item, _UNDESCRIBED)
        return {**self.describe(item), "known_item": True, "available": entry.available, "expires_at": entry.expires_at}

    def _shelve(self, item: int, entry: CatalogEntry) -> None:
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
        for categories, mask in self._masks.items():
            mask[item] = not categories.isdisjoint(entry.categories)

    def _members_of(self, categories: Iterable[str]) -> Indices:
        return np.fromiter(chain.from_iterable(self._members.get(category, ()) for category in categories), np.int32)

    def _mask(self, categories: Collection[str]) -> Mask:
        key = frozenset(categories)
        mask = self._masks.pop(key, None)
        if mask is None:
            mask = np.zeros(len(self._until), bool)
            mask[self._members_of(key)] = True
        self._masks[key] = mask  # Last in the dict is the most recently used.
        if len(self._masks) > _CACHED_MASKS:
            del self._masks[next(iter(self._masks))]
        return mask


def passing(item_filter: ItemFilter, items: Indices) -> Mask:
    """Which of these items the filter of a catalogue index lets through."""
    passes = (item_filter.until[items] > item_filter.now) & np.isin(items, item_filter.left_out, invert=True)
    return passes & item_filter.members[items] if len(item_filter.members) else passes
