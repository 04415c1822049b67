"""No list holds an item that is unavailable, expired or deleted."""

from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.list_query import ListQuery


def restrict(query: ListQuery, item_filter: ItemFilter) -> ItemFilter:
    return item_filter.while_listed(query.snapshot.catalog.listed_until, query.now)
