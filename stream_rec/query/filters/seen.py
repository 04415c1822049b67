"""No item that the user's events hide, unless the request asks for all of those or for no met item."""

from stream_rec.model import scoring
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.strategies.base import Strategy


def restrict(strategy: Strategy, item_filter: ItemFilter) -> ItemFilter:
    query = strategy.query
    if query.include_seen is None:
        return item_filter.without(scoring.hidden_items(query.user, query.now, strategy.learns_returns))
    return item_filter if query.include_seen else item_filter.without(query.user.history["item"].copy())
