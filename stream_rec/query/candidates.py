"""Which items a list starts from. A strategy may narrow them further."""

from stream_rec.model.batch import Indices
from stream_rec.query.list_query import ListQuery

_SMALL_CATEGORY = 2_000
"""Up to this many items are scored one by one, which is faster than finding them through an index."""


def gather_candidates(query: ListQuery) -> Indices | None:
    """Sorted row numbers, or None for every item."""
    if query.candidates is not None:
        return query.candidates
    return query.snapshot.catalog.few_members(query.categories, _SMALL_CATEGORY)
