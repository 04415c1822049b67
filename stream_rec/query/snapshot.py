"""The items as a list sees them: the model, the catalogue and, for a large model, an index."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.model.batch import Indices
from stream_rec.model.item_names import ItemNames
from stream_rec.model.model import Model
from stream_rec.model.named_items import NamedItems
from stream_rec.query.index.catalog import CatalogIndex
from stream_rec.query.index.ranking import RankingIndex


class Snapshot:
    """It shares the model's memory, so call `update`, or make a new one, after the model has changed.

    Without an index a snapshot is quick to make, and a list scores every item. Lists are the same either way.
    """

    def __init__(
        self,
        model: Model,
        names: ItemNames | None = None,
        entries: Mapping[int, CatalogEntry] | None = None,
        indexed: bool = False,
    ) -> None:
        self.model = model
        self.names = ItemNames() if names is None else names
        self.catalog = CatalogIndex(model, self.names, {} if entries is None else entries)
        self.ranking_index = RankingIndex(model) if indexed else None
        self._size = len(model.items)
        model.content.arrays()  # Takes in the catalogue's terms now, so that no list waits for that.

    def update(self, changed: Indices, described: Collection[int] = ()) -> None:
        """Take in the changed rows, any new ones, and the items with new catalogue entries."""
        items = np.concatenate([changed, np.arange(self._size, len(self.model.items), dtype=np.int32)])
        self._size = len(self.model.items)
        self.catalog.update(items, described)
        self.model.content.arrays()
        if self.ranking_index:
            self.ranking_index.update(items)

    def deleted(self, item_ids: Collection[str]) -> Collection[str]:
        """Of these ids that name no row, those that did before they were deleted."""
        return ()

    def unlocked(self) -> AbstractContextManager[None]:
        """A block for slow work, in which other threads may use the snapshot and update it."""
        return nullcontext()


class Snapshots:
    """Keeps a snapshot of a model in memory current. It takes the model's journal for its own."""

    def __init__(self, items: NamedItems) -> None:
        self._items = items
        self._snapshot: Snapshot | None = None

    def current(self) -> Snapshot:
        items, changes = self._items, self._items.model.changes
        if self._snapshot is None:
            self._snapshot = Snapshot(items.model, items.names, items.entries, indexed=True)
            changes.keep_journal()
        elif len(changed := changes.changed_items()) or items.described:
            self._snapshot.update(changed, items.described)
            changes.mark_stored()
        items.described.clear()
        return self._snapshot

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshots, (self._items,)
