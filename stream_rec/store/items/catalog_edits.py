"""Catalogue changes on their way to Redis. Each field keeps its latest write, in whatever order writes arrive."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import msgpack
import numpy as np

from stream_rec.contracts import limits
from stream_rec.contracts.catalog import PROPERTY, CatalogEntry, fields_of
from stream_rec.contracts.events import ItemUpdate
from stream_rec.model.content.terms import with_terms
from stream_rec.model.named_items import apply_entry, tags_of
from stream_rec.store.commit.scripts import Scripts
from stream_rec.store.commit.stamps import Stamp, Stamps
from stream_rec.store.items import parts
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.items.parts import Numbers

_DELETED = {name: value for name, value in CatalogEntry(deleted=True)._asdict().items() if name != "terms"}

_Edit = tuple[str, dict[str, Any] | None, Stamp]
"""An item's id, and the fields to write or None to delete it."""


class CatalogEdits:
    """They reach the model at once. If another consumer changes the item before they are stored, they are redone."""

    def __init__(self, item_cache: ItemCache) -> None:
        self._item_cache = item_cache
        self.entries: dict[int, CatalogEntry] = {}
        """Of the edited items, by row."""
        self._loaded: dict[int, tuple[CatalogEntry, Stamps]] = {}
        self._edits: defaultdict[int, list[_Edit]] = defaultdict(list)

    def load(self, item_ids: list[str]) -> None:
        """Items must be loaded before they are edited."""
        cache = self._item_cache
        cache.admit(item_ids)
        if rows := list({cache.items.by_id[item_id] for item_id in item_ids}.difference(self._loaded)):
            numbers = self._numbers(rows)
            stored = [parts.read(cache.store, attrgetter(name), numbers) for name in ("catalog", "stamps", "deleted")]
            self._loaded.update(zip(rows, map(_parse, *stored), strict=True))

    def loaded(self, item_id: str) -> tuple[CatalogEntry, Stamps]:
        return self._loaded[self._item_cache.items.by_id[item_id]]

    def put(self, update: ItemUpdate, stamp: Stamp) -> None:
        self._edit(str(update["item_id"]), fields_of(update), stamp)

    def delete(self, item_id: str, stamp: Stamp) -> None:
        self._edit(item_id, None, stamp)

    def redo(self, changed: Iterable[int]) -> None:
        """Another consumer has stored these rows' entries."""
        edits: list[_Edit] = []
        for row in self._loaded.keys() & changed:
            edits += self._edits.get(row, ())
            self._drop(row)
        self.load([item_id for item_id, *_ in edits])
        for edit in edits:
            self._edit(*edit)

    def queue(self, scripts: Scripts) -> Numbers:
        """A deleted item leaves only a tombstone with the time of its deletion."""
        numbers, edited = self._numbers(list(self.entries)), [self._loaded[row] for row in self.entries]
        entries = [b"" if entry.deleted else entry.encode() for entry, _ in edited]
        stamps = [b"" if entry.deleted else stamps.encode() for entry, stamps in edited]
        tombstones = [tombstone(stamps["deleted"]) if entry.deleted else b"" for entry, stamps in edited]
        for name, values in (("catalog", entries), ("stamps", stamps), ("deleted", tombstones)):
            parts.write(scripts, attrgetter(name), numbers, values)
        return numbers

    def confirm(self, shards: Iterable[int]) -> None:
        """These shards have stored what was queued."""
        rows = np.fromiter(self._loaded, np.int32)
        for row in rows[np.isin(parts.shards_of(self._item_cache.items.table.keys[rows]), list(shards))].tolist():
            if entry := self.entries.get(row):
                self._item_cache.catalog[row] = entry
            self._drop(row)

    def roll_back(self) -> None:
        """The model's journal does not cover the items' terms."""
        for row in self.entries:
            self._item_cache.model.content.put(row, self._item_cache.catalog.get(row, CatalogEntry()).terms)

    def _drop(self, row: int) -> None:
        for pending in (self._loaded, self._edits, self.entries):
            pending.pop(row, None)

    def _numbers(self, rows: list[int]) -> Numbers:
        return parts.numbers_of(self._item_cache.items.table.keys[rows], parts.ENTRY)

    def _edit(self, item_id: str, fields: dict[str, Any] | None, stamp: Stamp) -> None:
        cache = self._item_cache
        row = cache.items.by_id[item_id]
        self._edits[row].append((item_id, fields, stamp))
        old, stamps = self._loaded[row]
        if fields is None:
            fields = dict.fromkeys(name for name in stamps if name.startswith(PROPERTY)) | _DELETED
        # A deletion covers the properties that it did not know of, too.
        is_deleted_later = not stamp.follows(stamps.get("properties", stamp))
        accepted = {
            name: value
            for name, value in fields.items()
            if not (is_deleted_later and name.startswith(PROPERTY)) and stamps.accept(name, stamp)
        }
        entry = self.entries[row] = with_terms(_within_limit(old.changed(accepted), stamps), old)
        self._loaded[row] = entry, stamps
        cache.admit((), tags_of(entry))
        apply_entry(cache.model, cache.items, row, entry)


def tombstone(stamp: Stamp) -> bytes:
    return bytes(msgpack.packb(stamp))


def _parse(text: bytes | None, stamps: bytes | None, tombstone: bytes | None) -> tuple[CatalogEntry, Stamps]:
    if tombstone:
        return CatalogEntry(deleted=True), Stamps(dict.fromkeys(_DELETED, Stamp(*msgpack.unpackb(tombstone))))
    return CatalogEntry.parse(text) if text else CatalogEntry(), Stamps.parse(stamps)


def _within_limit(entry: CatalogEntry, stamps: Stamps) -> CatalogEntry:
    """Keep the properties that were written last, and the stamps of as many that were removed."""
    if len(stamps) <= limits.TAG_COUNT:
        return entry
    named = sorted((name for name in stamps if name.startswith(PROPERTY)), key=stamps.__getitem__)
    kept = [name for name in named if name.removeprefix(PROPERTY) in entry.properties]
    removed = [name for name in named if name not in kept]
    surplus = kept[: -limits.TAG_COUNT] + removed[: -limits.TAG_COUNT]
    for name in surplus:
        del stamps[name]
    return entry.changed(dict.fromkeys(surplus))
