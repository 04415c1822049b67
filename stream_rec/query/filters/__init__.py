"""Which items may be in a list. A new filter is a module here with a `restrict` function, added to `FILTERS`."""

from stream_rec.query.filters import availability, category, excluded, seen
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.list_query import NO_ITEMS
from stream_rec.query.strategies.base import Strategy

FILTERS = (availability.restrict, category.restrict, seen.restrict, excluded.restrict)


def build_filter(strategy: Strategy) -> ItemFilter:
    item_filter = ItemFilter(NO_ITEMS)
    for restrict in FILTERS:
        item_filter = restrict(strategy, item_filter)
    return item_filter
