"""No item that the user's events hide, unless the request asks for those too."""

from stream_rec.model import scoring
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.list_query import ListQuery


def restrict(query: ListQuery, item_filter: ItemFilter) -> ItemFilter:
    return item_filter if query.include_seen else item_filter.without(scoring.hidden_items(query.user, query.now))
