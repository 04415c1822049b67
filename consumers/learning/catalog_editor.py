"""Catalogue changes, as a consumer applies them. Each field keeps its latest write, in whatever order writes arrive."""

from collections.abc import Iterable
from typing import Any

from stream_rec.contracts import limits
from stream_rec.contracts.catalog import PROPERTY, CatalogEntry, fields_of
from stream_rec.contracts.events import ItemUpdate
from stream_rec.model.content.terms import with_terms
from stream_rec.model.named_items import apply_entry
from stream_rec.store.commit.changes import Commit
from stream_rec.store.commit.stamps import Stamp, Stamps
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.reading import read_fields

_DELETED = {name: value for name, value in CatalogEntry(deleted=True)._asdict().items() if name != "terms"}


class CatalogEditor:
    """Edits the catalogue during one batch. The lease must be held, and the items and tags must have rows."""

    def __init__(self, item_cache: ItemCache, commit: Commit, item_ids: Iterable[str]) -> None:
        self._item_cache = item_cache
        self._commit = commit
        if items := list({item_cache.items.by_id[item_id] for item_id in item_ids}):
            stored = read_fields(item_cache.store, item_cache.store.keys.catalog_stamps, items)
            commit.catalog.stamps = dict(zip(items, map(Stamps.parse, stored), strict=True))

    def put(self, update: ItemUpdate, stamp: Stamp) -> None:
        self._write(self._item_cache.items.by_id[str(update["item_id"])], fields_of(update), stamp)

    def delete(self, item_id: str, stamp: Stamp) -> None:
        item = self._item_cache.items.by_id[item_id]
        stamped = [name for name in self._commit.catalog.stamps[item] if name.startswith(PROPERTY)]
        self._write(item, dict.fromkeys(stamped) | _DELETED, stamp)

    def _write(self, item: int, fields: dict[str, Any], stamp: Stamp) -> None:
        item_cache, changes = self._item_cache, self._commit.catalog
        old, stamps = changes.entries.get(item) or item_cache.catalog.get(item) or CatalogEntry(), changes.stamps[item]
        # A deletion covers the properties that it did not know of, too.
        is_deleted_later = not stamp.follows(stamps.get("properties", stamp))
        accepted = {
            name: value
            for name, value in fields.items()
            if not (is_deleted_later and name.startswith(PROPERTY)) and stamps.accept(name, stamp)
        }
        entry = changes.entries[item] = with_terms(_within_limit(old.changed(accepted), stamps), old)
        self._commit.figures.counts["items"] += old.deleted - entry.deleted
        apply_entry(item_cache.model, item_cache.items, item, entry)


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
