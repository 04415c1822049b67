"""One step of sampled softmax: the event's item against others drawn by their share."""

import numpy as np

from stream_rec.model.batch import Floats
from stream_rec.model.kernel_args import CANDIDATES, EventContext, ModelArrays, Scratch
from stream_rec.model.ranking.features import LIFT, MATCH, RECENCY, SHARE, TIE, VOTE, interest, lift, pause_kind
from stream_rec.model.ranking.negatives import draw, random
from stream_rec.model.ranking.popularity import ShareWeights, draw_rate, least_share, trend
from stream_rec.model.ranking.successors import cast_votes, votes_for
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, Lanes, broadcast, lesser, load, root, smallest, store, total
from stream_rec.model.simd.vectors import clip, dot, exp2, log2, move
from stream_rec.model.state.history import may_hold
from stream_rec.model.state.journal import touch
from stream_rec.model.state.rows import NONE, RECENT

_MOST_SQUARES = 20_000.0
"""Adagrad's sums count up to here, which puts a floor under its steps."""
_TRAINING_VOTERS = 3
"""The later voters count for little, and would double the cost of the votes in each step."""
_BLEND_RATE = 0.004
_BLEND_STEPS = ((SHARE, 0.2, 0.5), (MATCH, 1.0, 0.1), (LIFT, 1.0, 0.02), (VOTE, 4.0, 0.02))
"""For each feature: its multiple of the rate, and the least that its weight in the blend may fall to."""
_LARGEST_SLOPE, _LARGEST_BLEND = 4.0, 16.0
_ABSENT = np.float32(-1e6)


@inline
def _step_sizes(squares: Lanes, rate: float) -> Lanes:
    return rate / root(lesser(squares, _MOST_SQUARES))


@inline
def _draw_candidates(model: ModelArrays, event: EventContext) -> int:
    """The event's item, and then others that the user has not met. Returns how many there are."""
    arena, pool = model.arena, model.pool[0]
    candidates, block, first = model.scratch.candidates, arena.blocks[event.user], random(pool)
    # Three short loops, so that no memory load has to wait for a store.
    for place in range(1, CANDIDATES):
        candidates[place] = draw(pool, event.shared, first + place)
    usable = 0
    for place in range(1, CANDIDATES):
        item = candidates[place]
        usable |= int((item != NONE) & (item < model.item_count) & (not may_hold(arena, block, item))) << place
    candidates[0], count = event.item, 1
    for place in range(1, CANDIDATES):
        candidates[count] = candidates[place]
        count += usable >> place & 1
    return count


@inline
def _gather_features(model: ModelArrays, event: EventContext, weights: ShareWeights, count: int) -> None:
    user, items, scratch = model.users.head[event.user], model.items, model.scratch
    features = scratch.features
    cast_votes(user, items, _TRAINING_VOTERS, scratch.vote_table)
    for at in range(0, CANDIDATES, WIDTH):
        store(scratch.shares, at, 1)
        store(scratch.draw_rates, at, 1)
        store(features[MATCH], at, _ABSENT)
        store(features[VOTE], at, 0)
    for place in range(count):
        features[MATCH, place] = dot(items.target[scratch.candidates[place]], scratch.query)
    least = least_share(event.shared)
    for place in range(count):
        head = items.head[scratch.candidates[place]]
        share, rate = trend(head, event.shared, weights), draw_rate(head, event.shared, weights)
        scratch.shares[place], scratch.draw_rates[place] = share + least, rate + least
    for place in range(count if event.params.transitions else 0):
        features[VOTE, place] = votes_for(scratch.vote_table, _TRAINING_VOTERS, scratch.candidates[place])
    for at in range(0, CANDIDATES, WIDTH):
        store(features[SHARE], at, log2(load(scratch.shares, at)))
        store(features[LIFT], at, lift(load(features[VOTE], at), load(scratch.shares, at)))


@inline
def _find_errors(blend: Floats, scratch: Scratch, count: int) -> None:
    """1 for the event's item and 0 for the others, less each one's probability."""
    features, errors, least = scratch.features, scratch.errors, broadcast(-_ABSENT)
    for at in range(0, CANDIDATES, WIDTH):
        costs = log2(load(scratch.draw_rates, at))  # An item that is drawn often counts for less each time.
        for feature in range(len(blend)):
            costs -= blend[feature] * load(features[feature], at)
        store(errors, at, costs)
        least = lesser(least, costs)
    cheapest, odds = smallest(least), broadcast(0)
    for at in range(0, CANDIDATES, WIDTH):
        store(errors, at, exp2(cheapest - load(errors, at)))
        odds += load(errors, at)
    for at in range(0, CANDIDATES, WIDTH):
        store(errors, at, load(errors, at) * (-1 / total(odds)))
    errors[0] += 1
    for place in range(count, len(errors)):
        errors[place] = 0


@inline
def _learn_blend(blend: Floats, scratch: Scratch, update_weight: float) -> None:
    for feature, rate, least in _BLEND_STEPS:
        slope = clip(dot(scratch.errors, scratch.features[feature]), -_LARGEST_SLOPE, _LARGEST_SLOPE)
        blend[feature] = clip(blend[feature] + update_weight * _BLEND_RATE * rate * slope, least, _LARGEST_BLEND)


@inline
def _step_targets(model: ModelArrays, event: EventContext, count: int, update_weight: float) -> None:
    items, journal, scratch = model.items, model.journal, model.scratch
    query_squared = update_weight * dot(scratch.query, scratch.query)
    for place in range(count):
        touch(journal, scratch.candidates[place])
        head = items.head[scratch.candidates[place]]
        head.target_squares += query_squared * scratch.errors[place] ** 2
        scratch.sizes[place] = head.target_squares
    for at in range(0, count, WIDTH):
        sizes = _step_sizes(load(scratch.sizes, at), update_weight * event.params.ranking_rate)
        store(scratch.sizes, at, sizes * load(scratch.errors, at))
    for place in range(count):
        move(items.target[scratch.candidates[place]], scratch.sizes[place], scratch.query)


@inline
def _step_contexts(model: ModelArrays, event: EventContext, update_weight: float) -> None:
    user, items, journal, scratch = model.users.head[event.user], model.items, model.journal, model.scratch
    gradient_squared = update_weight * dot(scratch.gradient, scratch.gradient)
    for place in range(RECENT):
        if user.recent_weights[place] > 0:
            touch(journal, user.recent[place])
            head = items.head[user.recent[place]]
            head.context_squares += gradient_squared * (RECENCY[place] * user.recent_weights[place]) ** 2
            scratch.sizes[place] = head.context_squares
    store(
        scratch.sizes,
        0,
        _step_sizes(load(scratch.sizes, 0), update_weight * event.params.ranking_rate) * load(RECENCY, 0),
    )
    for place in range(RECENT):
        if user.recent_weights[place] > 0:
            size = scratch.sizes[place] * user.recent_weights[place]
            move(items.context[user.recent[place]], size, scratch.gradient)
            move(items.target[user.recent[place]], TIE * size, scratch.gradient)


@inline
def ranking_step(model: ModelArrays, event: EventContext, weights: ShareWeights, update_weight: float) -> None:
    """Learn that the user chose the event's item over others."""
    users, items, scratch = model.users, model.items, model.scratch
    count = _draw_candidates(model, event)
    user = users.head[event.user]
    blend = event.shared.blend[pause_kind(user, event.time)]
    interest(users, items, event.user, scratch.query)
    _gather_features(model, event, weights, count)
    _find_errors(blend, scratch, count)
    if event.updates_items and items.head[event.item].events > 0:
        _learn_blend(blend, scratch, update_weight)
    if not event.params.ranking_factors:
        return

    for at in range(0, len(scratch.gradient), WIDTH):
        gradient = broadcast(0)
        for place in range(count):
            gradient += scratch.errors[place] * load(items.target[scratch.candidates[place]], at)
        store(scratch.gradient, at, gradient)
    user.taste_squares += update_weight * dot(scratch.gradient, scratch.gradient)
    size = smallest(_step_sizes(broadcast(user.taste_squares), update_weight * event.params.ranking_rate))
    move(users.taste[event.user], size, scratch.gradient)
    if event.updates_items:
        _step_targets(model, event, count, update_weight)
        _step_contexts(model, event, update_weight)
