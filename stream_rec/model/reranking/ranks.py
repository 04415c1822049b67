"""Where an event's item stood in the list that its user would have been served just before."""

from typing import NamedTuple

import numpy as np

from stream_rec.model.batch import MISS, Floats
from stream_rec.model.kernel_args import EventContext, ModelArrays
from stream_rec.model.ranking.features import UserQuery, is_listed, new_query, prepare, take_logs
from stream_rec.model.ranking.popularity import least_share, share_weights, trend
from stream_rec.model.reranking.candidates import (
    FIRST_STAGE_ITEMS,
    may_list,
    offer,
    take_best,
    take_proposals,
    would_keep,
)
from stream_rec.model.reranking.features import score_items
from stream_rec.model.reranking.profile import Scene, note_profile
from stream_rec.model.reranking.training import user_scene
from stream_rec.model.simd.compiling import inline, subroutine
from stream_rec.model.simd.vectors import dot
from stream_rec.model.state.rows import padded


class ScoreBuffers(NamedTuple):
    """Working space for scoring every item."""

    query: UserQuery
    scores: Floats
    trends: Floats


def new_score_buffers(ranking_factors: int, items: int) -> ScoreBuffers:
    scores, trends = np.empty((2, padded(items)), np.float32)
    return ScoreBuffers(new_query(ranking_factors), scores, trends)


@inline
def _rank(scores: Floats, own: float) -> int:
    """Ties count against the item."""
    rank = 0
    for score in scores:
        rank += score >= own
    return rank


@inline
def _score_all(model: ModelArrays, event: EventContext, buffers: ScoreBuffers) -> None:
    """By the first stage and by trend. An item that is not listed gets -inf."""
    items, known, (query, scores, trends) = model.items, model.item_count, buffers
    weights, least = share_weights(event.shared, model.scratch.sizes), least_share(event.shared)
    boosts = prepare(model.users, items, event, weights, query, model.scratch)
    for item in range(known):
        share = trend(items.head[item], event.shared, weights)
        scores[item], trends[item] = share + least, share if is_listed(items.head[item], event.params) else -np.inf
    take_logs(scores, known)
    for item in range(known):
        scores[item] += dot(items.target[item], query.vector) if trends[item] >= 0 else -np.inf
    for place in range(boosts):
        if query.boosted[place] < known:
            scores[query.boosted[place]] += query.boosts[place]


@inline
def _take_first_stage(scene: Scene, scores: Floats) -> None:
    state = scene.workspace.state[0]
    for item in range(scene.item_count):
        if scores[item] > -np.inf and would_keep(state, FIRST_STAGE_ITEMS, item, scores[item]):
            offer(state, FIRST_STAGE_ITEMS, item, scores[item])
    take_best(scene)


@subroutine
def rank_event(model: ModelArrays, event: EventContext, buffers: ScoreBuffers, with_met: bool) -> tuple[int, int]:
    """The item's rank by the model and by trending. Unless `with_met`, among the items that the user has not met."""
    scene, state, (_, scores, trends) = user_scene(model, event), model.workspace.state[0], buffers
    if not is_listed(model.items.head[event.item], event.params):
        return MISS, MISS
    note_profile(scene)
    if not may_list(scene, event.item, with_met):
        return 0, 0
    _score_all(model, event, buffers)
    for entry in scene.history:
        if 0 <= entry.item < scene.item_count and not may_list(scene, entry.item, with_met):
            scores[entry.item] = trends[entry.item] = -np.inf
    _take_first_stage(scene, scores)
    take_proposals(scene, with_met)
    candidates = state.candidates[: state.candidate_count]
    score_items(scene, candidates, state.errors, False)
    rank = max(_rank(scores[: scene.item_count], scores[event.item]), len(candidates) + 1)
    for place in range(len(candidates)):
        if candidates[place] == event.item:
            rank = _rank(state.errors[: len(candidates)], state.errors[place])
    return rank, _rank(trends[: scene.item_count], trends[event.item])
