"""The users' side of the model: a row and a history for each user in memory. A user's number here is their slot."""

from typing import NamedTuple

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.model.batch import Indices, Records
from stream_rec.model.state import rows
from stream_rec.model.state.history import Histories, events_in, item_entries
from stream_rec.model.state.initial import blank_user


class User(NamedTuple):
    row: Records
    """An array of one record."""
    history: Records
    """One entry for each item met, in the order of first meeting. Contiguous and writable, as kernels expect."""


class UserTable:
    """`views` shows the memory of `rows` to kernels."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.dtype, _ = rows.row_types(settings)
        self.blank = blank_user(self.dtype, settings)
        self.clear()

    def clear(self) -> None:
        """Drop every user, and free their memory."""
        self._allocated = rows.allocate(2, self.dtype)
        self.rows = self._allocated[:0]
        self.views = rows.user_views(self._allocated)
        self.histories = Histories(self._settings.history_length)
        self.histories.reserve(2)

    def reserve(self, count: int) -> None:
        """Have at least this many users. `rows` and `views` may be replaced."""
        if count > len(self._allocated):
            self._allocated = rows.grown(self._allocated, len(self.rows), count)
            self.views = rows.user_views(self._allocated)
            self.histories.reserve(len(self._allocated))
        if count > len(self.rows):
            rows.as_bytes(self._allocated)[len(self.rows) : count] = rows.as_bytes(self.blank)
            self.rows = self._allocated[:count]

    @property
    def bytes_used(self) -> int:
        return self.rows.nbytes + self.histories.bytes_used

    def get(self, slot: int) -> User:
        """A copy."""
        return User(rows.copied(self.rows[slot : slot + 1]), item_entries(self.histories.of(slot)))

    def events_of(self, slot: int) -> Records:
        """The events behind the user's history, as records of `STORED_EVENT`."""
        entries = self.histories.of(slot)
        return events_in(entries, np.array([len(entries)], np.int32))[1]

    def stored_histories(self) -> tuple[Records, Indices]:
        """A copy of every user's history with its event log, end to end, and their lengths."""
        return self.histories.end_to_end(len(self.rows))

    def item_histories(self) -> tuple[Records, Indices]:
        """Like `stored_histories`, without the event logs."""
        entries, lengths = self.stored_histories()
        return item_entries(entries), lengths - self.histories.arena.blocks["logged"][: len(lengths)]

    def changed_pages(self, slots: Indices) -> tuple[Indices, Indices, Records, Indices]:
        """Slots, numbers, entries and lengths of the full pages changed since the last call. An empty one is gone."""
        return self.histories.take_changes(np.asarray(slots, np.int32))

    def load(self, slots: Indices, user_rows: Records, entries: Records, lengths: Indices) -> None:
        """Put stored users in these slots. `entries` holds all their histories end to end."""
        slots = np.array(slots, np.int32)
        self.reserve(int(slots.max(initial=-1)) + 1)
        rows.as_bytes(self.rows)[slots] = rows.as_bytes(np.ascontiguousarray(user_rows))
        self.histories.load(slots, entries, np.array(lengths, np.int32))

    def forget(self, slot: int) -> None:
        self.reserve(slot + 1)
        self.rows[slot] = self.blank[0]
        self.histories.replace(slot, np.zeros(0, rows.ENTRY))
