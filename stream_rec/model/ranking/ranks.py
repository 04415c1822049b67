"""Where an event's item stood in the list that its user would have been served just before."""

from typing import NamedTuple

import numpy as np

from stream_rec.model.batch import MISS, Floats
from stream_rec.model.kernel_args import EventContext, ModelArrays
from stream_rec.model.ranking.features import UserQuery, is_listed, prepare, take_logs
from stream_rec.model.ranking.popularity import allowance, share_weights, trend
from stream_rec.model.ranking.successors import VOTE_TABLE_SIZE
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.vectors import dot
from stream_rec.model.state.history import find
from stream_rec.model.state.rows import NONE, padded


class ScoreBuffers(NamedTuple):
    """Working space for scoring every item."""

    query: UserQuery
    scores: Floats
    trends: Floats


def new_query(ranking_factors: int) -> UserQuery:
    vector = np.zeros(padded(ranking_factors), np.float32)
    return UserQuery(vector, np.zeros(VOTE_TABLE_SIZE, np.int32), np.zeros(VOTE_TABLE_SIZE, np.float32))


def new_score_buffers(ranking_factors: int, items: int) -> ScoreBuffers:
    scores, trends = np.empty((2, padded(items)), np.float32)
    return ScoreBuffers(new_query(ranking_factors), scores, trends)


@inline
def _rank(scores: Floats, count: int, item: int) -> int:
    """Ties count against the item."""
    rank, own = 0, scores[item]
    for other in range(count):
        rank += scores[other] >= own
    return rank


@inline
def rank_event(model: ModelArrays, event: EventContext, buffers: ScoreBuffers) -> tuple[int, int]:
    """The item's rank by the model and by trending, among the listed items that the user has not met."""
    users, items, arena, scratch, known = model.users, model.items, model.arena, model.scratch, model.item_count
    if find(arena, event.user, event.item) != NONE:
        return 0, 0
    if not is_listed(items.head[event.item]):
        return MISS, MISS
    query, scores, trends = buffers.query, buffers.scores, buffers.trends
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
