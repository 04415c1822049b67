"""The items' side of the model: a row for each item and tag, and the record that all users share."""

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.model.batch import Indices
from stream_rec.model.state import rows
from stream_rec.model.state.initial import Seeds, blank_item, blank_shared, start_items
from stream_rec.model.state.journal import new_journal, touch_item

_LEAST_ROWS = 2
"""See `rows.item_views`."""


class ItemTable:
    """`views` shows the memory of `rows` to kernels."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        _, self.dtype = rows.row_types(settings)
        self.blank_head = rows.as_bytes(blank_item(self.dtype, settings))[0, : rows.ITEM_HEAD.itemsize].view(
            rows.ITEM_HEAD
        )
        self.shared = blank_shared()
        self._allocated = rows.allocate(_LEAST_ROWS, self.dtype)
        start_items(self._allocated, np.arange(_LEAST_ROWS), settings)
        self.rows = self._allocated[:0]
        self.views = rows.item_views(self._allocated)
        self.journal = new_journal(self._allocated, None)

    def reserve(self, count: int) -> None:
        """Have at least this many rows. `rows`, `views` and `journal` may be replaced."""
        started = max(len(self.rows), _LEAST_ROWS)
        if count >= len(self._allocated):
            self._allocated = rows.grown(self._allocated, started, count + 1)
            self.views = rows.item_views(self._allocated)
            self.journal = new_journal(self._allocated, self.journal)
        if count > started:
            start_items(self._allocated[started:], np.arange(started, count), self._settings)
        if count > len(self.rows):
            self.rows = self._allocated[:count]

    def restart(self, items: Indices, seeds: Seeds) -> None:
        """Put these rows in an initial state, as if that were what is stored."""
        fresh = rows.allocate(len(items) + _LEAST_ROWS, self.dtype)
        start_items(fresh, seeds, self._settings)
        rows.as_bytes(self.rows)[items] = rows.as_bytes(fresh)[: len(items)]
        self.save_again(items)

    def save_again(self, items: Indices) -> None:
        """Let the journal take these rows, as they are now, for the stored ones."""
        saved = items[self.journal.places[items] > 0]
        self.journal.saved[self.journal.places[saved] - 1] = self.journal.rows[saved]

    def to_change(self, item: int) -> rows.Record:
        """Save the item's row in the journal, and return it for changing."""
        self.reserve(item + 1)
        touch_item(self.journal, int(item))
        return self.rows[item]
