"""No list holds an item that is unavailable, expired or deleted."""

from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.strategies.base import Strategy


def restrict(strategy: Strategy, item_filter: ItemFilter) -> ItemFilter:
    query = strategy.query
    return item_filter.while_listed(query.snapshot.catalog.listed_until, query.now)
