"""Catalogue changes, as a consumer applies them. Each field keeps its latest write, in whatever order writes arrive."""

from collections.abc import Iterable
from typing import Any

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.contracts.events import ItemUpdate
from stream_rec.contracts.times import epoch_seconds
from stream_rec.model.item_names import category_tags
from stream_rec.store.commit.changes import Commit
from stream_rec.store.commit.stamps import Stamp, Stamps
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.reading import read_fields


class CatalogEditor:
    """Edits the catalogue during one batch. The lease must be held, and the items and tags must have rows."""

    def __init__(self, item_cache: ItemCache, commit: Commit, item_ids: Iterable[str]) -> None:
        self._item_cache = item_cache
        self._commit = commit
        if items := list({item_cache.items.by_id[item_id] for item_id in item_ids}):
            stored = read_fields(item_cache.store, item_cache.store.keys.catalog_stamps, items)
            commit.catalog.stamps = dict(zip(items, map(Stamps.parse, stored), strict=True))

    def put(self, update: ItemUpdate, stamp: Stamp) -> None:
        fields: dict[str, Any] = {name: value for name, value in update.items() if name != "item_id"}
        if "categories" in update:
            fields["categories"] = tuple(dict.fromkeys(update["categories"]))
        if (expiry := update.get("expires_at")) is not None:
            fields["expires_at"] = epoch_seconds(expiry)
        self._write(str(update["item_id"]), fields | {"deleted": False}, stamp)

    def delete(self, item_id: str, stamp: Stamp) -> None:
        self._write(item_id, CatalogEntry(deleted=True)._asdict(), stamp)

    def _write(self, item_id: str, fields: dict[str, Any], stamp: Stamp) -> None:
        item_cache, changes = self._item_cache, self._commit.catalog
        item = item_cache.items.by_id[item_id]
        old = changes.entries.get(item) or item_cache.catalog.get(item) or CatalogEntry()
        accepted = {name: value for name, value in fields.items() if changes.stamps[item].accept(name, stamp)}
        entry = changes.entries[item] = old._replace(**accepted)
        self._commit.figures.counts["items"] += old.deleted - entry.deleted
        if entry.deleted:
            item_cache.model.catalog.forget_item(item)
        else:
            item_cache.model.catalog.describe_item(item, item_cache.items.tags(category_tags(entry.categories)))
