"""Which items may be in a list. A new filter is a function here, added to `FILTERS`."""

import numpy as np

from stream_rec.model import scoring
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.list_query import NO_ITEMS, ListQuery


def available(query: ListQuery, item_filter: ItemFilter) -> ItemFilter:
    """No item that is unavailable, expired or deleted."""
    return item_filter.while_listed(query.snapshot.catalog.listed_until, query.now)


def meeting_conditions(query: ListQuery, item_filter: ItemFilter) -> ItemFilter:
    return item_filter if query.members is None else item_filter.within(query.members)


def not_excluded(query: ListQuery, item_filter: ItemFilter) -> ItemFilter:
    return item_filter if query.excluded is None else item_filter.without(query.excluded)


def not_shown(query: ListQuery, item_filter: ItemFilter) -> ItemFilter:
    """No variant of the page's own items, or of what an earlier page or another list showed."""
    shown = [*query.shown, *query.elsewhere, *query.anchors]
    return item_filter.without(query.snapshot.catalog.groups.whole(np.array(shown, np.int32))) if shown else item_filter


def not_met(query: ListQuery, item_filter: ItemFilter) -> ItemFilter:
    if query.include_seen is not False:
        return item_filter
    return item_filter.without(query.snapshot.catalog.groups.whole(query.user.history["item"].copy()))


FILTERS = (available, meeting_conditions, not_excluded, not_shown, not_met)


def build_filter(query: ListQuery) -> ItemFilter:
    item_filter = ItemFilter(NO_ITEMS)
    for restrict in FILTERS:
        item_filter = restrict(query, item_filter)
    return item_filter


def not_hidden(query: ListQuery, item_filter: ItemFilter, returns: bool) -> ItemFilter:
    """No variant of what the user's events hide. It is apart from `FILTERS`, as pins and some strategies ignore it."""
    hidden = scoring.hidden_items(query.snapshot.model, query.user, query.now, returns)
    return item_filter.without(query.snapshot.catalog.groups.whole(hidden))
