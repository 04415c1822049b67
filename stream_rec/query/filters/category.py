"""Only items in any of the requested categories."""

from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.list_query import ListQuery


def restrict(query: ListQuery, item_filter: ItemFilter) -> ItemFilter:
    return (
        item_filter.within(query.snapshot.catalog.category_mask(query.categories)) if query.categories else item_filter
    )
