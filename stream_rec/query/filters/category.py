"""Only items in any of the requested categories."""

from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.strategies.base import Strategy


def restrict(strategy: Strategy, item_filter: ItemFilter) -> ItemFilter:
    query = strategy.query
    return (
        item_filter.within(query.snapshot.catalog.category_mask(query.categories)) if query.categories else item_filter
    )
