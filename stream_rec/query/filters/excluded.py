"""No item that the request excludes or an earlier page showed, and not the page's own item."""

import numpy as np

from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.list_query import ListQuery


def restrict(query: ListQuery, item_filter: ItemFilter) -> ItemFilter:
    if others := [*query.shown, *(() if query.anchor is None else (query.anchor,))]:
        item_filter = item_filter.without(np.array(others, np.int32))
    return item_filter if query.excluded is None else item_filter.without(query.excluded)
