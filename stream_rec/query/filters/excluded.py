"""No item that the request excludes or an earlier page showed, and not the page's own items."""

import numpy as np

from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.strategies.base import Strategy


def restrict(strategy: Strategy, item_filter: ItemFilter) -> ItemFilter:
    query = strategy.query
    if others := [*query.shown, *query.anchors]:
        item_filter = item_filter.without(np.array(others, np.int32))
    return item_filter if query.excluded is None else item_filter.without(query.excluded)
