"""Where an event's item stood in the list that its user would have been served just before."""

from typing import NamedTuple

import numpy as np

from stream_rec.model.batch import MISS, Floats
from stream_rec.model.compiling import step
from stream_rec.model.history import Arena, find
from stream_rec.model.parts import Event, Scratch
from stream_rec.model.popularity import allowance, share_weights, trend
from stream_rec.model.ranking import Query, is_listed, prepare, take_logs
from stream_rec.model.rows import NONE, Items, Users, padded
from stream_rec.model.successors import BALLOT
from stream_rec.model.vectors import dot


class Board(NamedTuple):
    """Working space for scoring every item."""

    query: Query
    scores: Floats
    trends: Floats


def new_board(ranking_factors: int, items: int) -> Board:
    vector = np.zeros(padded(ranking_factors), np.float32)
    query = Query(vector, np.zeros(BALLOT, np.int32), np.zeros(BALLOT, np.float32))
    scores, trends = np.empty((2, padded(items)), np.float32)
    return Board(query, scores, trends)


@step
def _rank(scores: Floats, count: int, item: int) -> int:
    """Ties count against the item."""
    rank, own = 0, scores[item]
    for other in range(count):
        rank += scores[other] >= own
    return rank


@step
def rank_event(
    users: Users, items: Items, arena: Arena, event: Event, known: int, board: Board, scratch: Scratch
) -> tuple[int, int]:
    """The item's rank by the model and by trending, among the listed items that the user has not met."""
    if find(arena, event.user, event.item) != NONE:
        return 0, 0
    if not is_listed(items.head[event.item]):
        return MISS, MISS
    query, scores, trends = board.query, board.scores, board.trends
    weights = share_weights(event.shared, scratch.sizes)
    boosts = prepare(users, items, event, weights, query, scratch)
    for item in range(known):
        head = items.head[item]
        share = trend(head, event.shared, weights)
        scores[item] = share + allowance(head, event.shared)
        trends[item] = share if is_listed(head) else -np.inf
    take_logs(scores, known)
    for item in range(known):
        scores[item] += dot(items.target[item], query.vector) if trends[item] >= 0 else -np.inf
    for place in range(boosts):
        if query.boosted[place] < known:
            scores[query.boosted[place]] += query.boosts[place]
    block = arena.blocks[event.user]
    for place in range(block.start, block.start + block.length):
        met = arena.entries[place].item
        if 0 <= met < known:
            scores[met] = trends[met] = -np.inf
    return _rank(scores, known, event.item), _rank(trends, known, event.item)
