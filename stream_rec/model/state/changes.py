"""Our changes to the items since the last commit: to store, to undo, or to merge with other consumers'."""

import numpy as np

from stream_rec.model.batch import Indices, Records
from stream_rec.model.state.items import ItemTable
from stream_rec.model.state.merge import merge_items, merge_shared
from stream_rec.model.state.rows import as_bytes


class ItemChanges:
    def __init__(self, items: ItemTable) -> None:
        self._items = items
        self._stored_shared = items.shared.copy()

    def keep_journal(self) -> None:
        """From now on, save each item's row before its first change."""
        self._items.journal.length[0] = max(self._items.journal.length[0], 0)
        self.mark_stored()

    @property
    def count(self) -> int:
        return max(int(self._items.journal.length[0]), 0)

    def changed_items(self) -> Indices:
        return self._items.journal.items[: self.count].copy()

    def stored_rows(self, items: Indices) -> Records:
        """A copy of these rows as they were last stored."""
        stored, places = as_bytes(self._items.rows)[items], self._items.journal.places[items]
        stored[places > 0] = self._items.journal.saved.view(np.uint8)[places[places > 0] - 1]
        return stored.view(self._items.dtype)[:, 0]

    def mark_stored(self) -> None:
        """The changes are stored: empty the journal."""
        self._items.journal.places[self.changed_items()] = 0
        self._items.journal.length[0] = min(self._items.journal.length[0], 0)
        self._stored_shared = self._items.shared.copy()

    def mark_some_stored(self, items: Indices, with_shared: bool) -> None:
        self._items.save_again(items)
        if with_shared:
            self._stored_shared = self._items.shared.copy()

    def roll_back(self) -> None:
        """Undo the changes to the items and the shared state since they were last stored."""
        changed = self.changed_items()
        self._items.journal.rows[changed] = self._items.journal.saved[: len(changed)]
        self._items.shared[:] = self._stored_shared
        self.mark_stored()

    def rebase(self, items: Indices, stored_rows: Records) -> None:
        """Take rows that another consumer stored, and keep our own changes on top of them."""
        items, stored = np.asarray(items, np.int32), as_bytes(np.ascontiguousarray(stored_rows))
        self._items.reserve(int(max(items.max(initial=-1), stored_rows["tags"].max(initial=-1))) + 1)
        table, saved = as_bytes(self._items.rows), self._items.journal.saved.view(np.uint8)
        places = self._items.journal.places[items] - 1
        untouched = places < 0
        table[items[untouched]] = stored[untouched]
        if untouched.all():
            return
        items, places, stored = items[~untouched], places[~untouched], stored[~untouched]
        ours, base = table[items], saved[places]
        we_changed, they_changed = (ours != base).any(axis=1), (stored != base).any(axis=1)
        table[items[~we_changed]] = stored[~we_changed]
        if (both := we_changed & they_changed).any():
            versions = (version[both].view(self._items.dtype)[:, 0] for version in (ours, base, stored))
            table[items[both]] = as_bytes(merge_items(*versions))
        saved[places] = stored

    def rebase_shared(self, stored: Records) -> None:
        stored, base = np.atleast_1d(stored).copy(), self._stored_shared
        if self._items.journal.length[0] < 0 or self._items.shared.tobytes() == base.tobytes():
            self._items.shared[:] = stored
        elif stored.tobytes() != base.tobytes():
            self._items.shared[:] = merge_shared(self._items.shared, base, stored)
        self._stored_shared = stored
