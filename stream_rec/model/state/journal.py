"""An undo journal: the last stored state of each item row that has changed since."""

from typing import NamedTuple

import numpy as np

from stream_rec.model.batch import Floats, Indices, Records
from stream_rec.model.simd.compiling import inline, kernel
from stream_rec.model.simd.lanes import WIDTH, load, store


class Journal(NamedTuple):
    rows: Floats
    """The live item rows, as bare words."""
    saved: Floats
    """Old rows, in the order of their first change."""
    items: Indices
    """The item that each saved row belongs to."""
    places: Indices
    """For each item, 1 + its place in `saved`, or 0."""
    length: Indices
    """One number: how many rows are saved, or -1 while no journal is kept."""


def new_journal(rows: Records, old: Journal | None) -> Journal:
    """A journal for `rows`, which goes on from the journal of the shorter table that they replace."""
    words = rows.view(np.float32).reshape(len(rows), -1)
    indices = np.zeros((2, len(rows)), np.int32)
    journal = Journal(words, np.zeros(words.shape, np.float32), indices[0], indices[1], np.full(1, -1, np.int32))
    if old is not None:
        journal.length[0] = old.length[0]
        saved = max(old.length[0], 0)
        journal.saved[:saved] = old.saved[:saved]
        journal.items[:saved] = old.items[:saved]
        journal.places[: len(old.places)] = old.places
    return journal


@inline
def touch(journal: Journal, item: int) -> None:
    """Call this before changing an item."""
    place = journal.length[0]
    if place >= 0 and journal.places[item] == 0:
        for at in range(0, journal.rows.shape[1], WIDTH):
            store(journal.saved[place], at, load(journal.rows[item], at))
        journal.items[place] = item
        journal.places[item] = journal.length[0] = place + 1


@kernel
def touch_item(journal: Journal, item: int) -> None:
    touch(journal, item)
