"""Which items a list starts from. A strategy may narrow them further."""

import numpy as np

from stream_rec.model.batch import Indices
from stream_rec.query.list_query import ListQuery

_FEW_ITEMS = 1_000
"""Up to this many items are scored one by one, which is exact, and faster than finding them through an index."""


def gather_candidates(query: ListQuery) -> Indices | None:
    """Sorted row numbers, or None for every item."""
    if query.candidates is not None:
        return query.candidates
    rows = len(query.snapshot.model.items)
    if query.members is not None and np.count_nonzero(query.members[:rows]) <= _FEW_ITEMS:
        return np.flatnonzero(query.members[:rows]).astype(np.int32)
    return np.arange(rows, dtype=np.int32) if query.boosts and rows <= _FEW_ITEMS else None
