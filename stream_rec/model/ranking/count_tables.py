"""Small tables of items with fading counts, which keep the strongest. Their lengths are whole lanes."""

import numpy as np

from stream_rec.model.batch import Floats, Indices
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, broadcast, greater, lesser, load, matching, smallest, store, total
from stream_rec.model.state.rows import SUCCESSORS

_PLACES = np.arange(SUCCESSORS, dtype=np.float32)


@inline
def count_of(items: Indices, counts: Floats, item: int) -> float:
    found = broadcast(-0.0)
    for at in range(0, len(items), WIDTH):
        found += matching(items, at, item, load(counts, at))
    return float(total(found))


@inline
def add_count(items: Indices, counts: Floats, item: int, amount: float, memory: float) -> None:
    """An item that is not in the table takes the place of the weakest. Counts fade to 1/e over `memory` others."""
    found, weakest = broadcast(0), broadcast(1e30)
    for at in range(0, len(items), WIDTH):
        added = matching(items, at, item, amount)
        faded = greater(load(counts, at) * (1 - amount / memory) + added, 1e-9)
        store(counts, at, faded)
        found += added
        weakest = lesser(weakest, faded)
    if total(found) == 0:
        least, places = smallest(weakest), broadcast(len(items) - 1)
        for at in range(0, len(items), WIDTH):
            places = lesser(places, load(_PLACES, at) + (load(counts, at) - least) * 1e25)
        place = int(smallest(places))
        items[place], counts[place] = item, amount
