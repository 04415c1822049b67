"""One step of sampled softmax: the event's item against others drawn by their share."""

import numpy as np

from stream_rec.model.batch import Floats
from stream_rec.model.kernel_args import CANDIDATES, EventContext, Scratch
from stream_rec.model.ranking.features import LIFT, MATCH, RECENCY, SHARE, TIE, VOTE, interest, lift, pause_kind
from stream_rec.model.ranking.negatives import draw, random
from stream_rec.model.ranking.popularity import expected_share, least_share, trend
from stream_rec.model.ranking.successors import cast_votes, votes_for
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, Lanes, lesser, load, root, smallest, spread, store, total
from stream_rec.model.simd.vectors import clip, dot, exp2, log2, move
from stream_rec.model.state.history import Arena, may_hold
from stream_rec.model.state.initial import LEAST_LUKEWARM
from stream_rec.model.state.journal import Journal, touch
from stream_rec.model.state.rows import NONE, RECENT, ItemArrays, Record, UserArrays

_MOST_SQUARES = 20_000.0
"""Adagrad's sums count up to here, which puts a floor under its steps."""
_TRAINING_VOTERS = 3
"""The later voters count for little, and would double the cost of the votes in each step."""
_BLEND_RATE = 0.004
_LUKEWARM_RATE = 0.005
_LUKEWARM_PENALTY = 0.02
_ABSENT = np.float32(-1e6)


@inline
def _step_sizes(squares: Lanes, rate: float) -> Lanes:
    return rate / root(lesser(squares, _MOST_SQUARES))


@inline
def draw_candidates(arena: Arena, pool: Record, event: EventContext, known: int, scratch: Scratch) -> int:
    """The event's item, and then others that the user has not met. Returns how many there are."""
    candidates, block, first = scratch.candidates, arena.blocks[event.user], random(pool)
    # Three short loops, in none of which a load waits for a store.
    for place in range(1, CANDIDATES):
        candidates[place] = draw(pool, event.shared, first + place)
    usable = 0
    for place in range(1, CANDIDATES):
        item = candidates[place]
        usable |= int((item != NONE) & (item < known) & (not may_hold(arena, block, item))) << place
    candidates[0], count = event.item, 1
    for place in range(1, CANDIDATES):
        candidates[count] = candidates[place]
        count += usable >> place & 1
    return count


@inline
def _gather_terms(
    user: Record, items: ItemArrays, event: EventContext, weights: Lanes, scratch: Scratch, count: int
) -> None:
    terms = scratch.terms
    cast_votes(user, items, _TRAINING_VOTERS, scratch.vote_table)
    for at in range(0, CANDIDATES, WIDTH):
        store(scratch.shares, at, 1)
        store(terms[MATCH], at, _ABSENT)
        store(terms[VOTE], at, 0)
    for place in range(count):
        terms[MATCH, place] = dot(items.target[scratch.candidates[place]], scratch.query)
    scratch.shares[0] = expected_share(items.head[event.item], event.shared, weights)
    least = least_share(event.shared)  # The others come from the stream, so none is waiting for its first event.
    for place in range(1, count):
        scratch.shares[place] = trend(items.head[scratch.candidates[place]], event.shared, weights) + least
    for place in range(count if event.tuning.transitions else 0):
        terms[VOTE, place] = votes_for(scratch.vote_table, _TRAINING_VOTERS, scratch.candidates[place])
    for at in range(0, CANDIDATES, WIDTH):
        store(terms[SHARE], at, log2(load(scratch.shares, at)))
        store(terms[LIFT], at, lift(load(terms[VOTE], at), load(scratch.shares, at)))


@inline
def _find_errors(blend: Floats, terms: Floats, errors: Floats, count: int) -> None:
    """1 for the event's item and 0 for the others, less each one's probability."""
    least = spread(-_ABSENT)
    for at in range(0, CANDIDATES, WIDTH):
        # Candidates are drawn by their share, which accounts for a weight of 1 on it.
        costs = load(terms[SHARE], at)
        for term in range(len(blend)):
            costs -= blend[term] * load(terms[term], at)
        store(errors, at, costs)
        least = lesser(least, costs)
    cheapest, odds = smallest(least), spread(0)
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
    for term, rate, least in ((SHARE, 0.2, 0.5), (MATCH, 1.0, 0.1), (LIFT, 1.0, 0.02), (VOTE, 4.0, 0.02)):
        slope = clip(dot(scratch.errors, scratch.terms[term]), -4.0, 4.0)
        blend[term] = clip(blend[term] + update_weight * _BLEND_RATE * rate * slope, least, 16.0)


@inline
def weigh_lukewarm(items: ItemArrays, shared: Record, item: int, gradient: Floats, update_weight: float) -> None:
    """After a step for a liked item: would more weight on the lukewarm one before it have helped?"""
    slope = clip(dot(items.context[item], gradient) + TIE * dot(items.target[item], gradient), -1.0, 1.0)
    shared.lukewarm = clip(
        shared.lukewarm + update_weight * _LUKEWARM_RATE * (slope - _LUKEWARM_PENALTY), LEAST_LUKEWARM, 1.0
    )


@inline
def _step_targets(
    items: ItemArrays, journal: Journal, event: EventContext, scratch: Scratch, count: int, update_weight: float
) -> None:
    query_squared = update_weight * dot(scratch.query, scratch.query)
    for place in range(count):
        touch(journal, scratch.candidates[place])
        head = items.head[scratch.candidates[place]]
        head.target_squares += query_squared * scratch.errors[place] ** 2
        scratch.sizes[place] = head.target_squares
    for at in range(0, count, WIDTH):
        sizes = _step_sizes(load(scratch.sizes, at), update_weight * event.tuning.ranking_rate)
        store(scratch.sizes, at, sizes * load(scratch.errors, at))
    for place in range(count):
        move(items.target[scratch.candidates[place]], scratch.sizes[place], scratch.query)


@inline
def _step_contexts(
    user: Record, items: ItemArrays, journal: Journal, event: EventContext, scratch: Scratch, update_weight: float
) -> None:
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
        _step_sizes(load(scratch.sizes, 0), update_weight * event.tuning.ranking_rate) * load(RECENCY, 0),
    )
    for place in range(RECENT):
        if user.recent_weights[place] > 0:
            size = scratch.sizes[place] * user.recent_weights[place]
            move(items.context[user.recent[place]], size, scratch.gradient)
            move(items.target[user.recent[place]], TIE * size, scratch.gradient)


@inline
def ranking_step(
    users: UserArrays,
    items: ItemArrays,
    journal: Journal,
    event: EventContext,
    weights: Lanes,
    scratch: Scratch,
    count: int,
    update_weight: float,
) -> None:
    """Learn from the `count` candidates in `scratch`, of which the user chose the first."""
    user = users.head[event.user]
    blend = event.shared.blend[pause_kind(user, event.now)]
    interest(users, items, event.user, 1.0, scratch.query)
    _gather_terms(user, items, event, weights, scratch, count)
    _find_errors(blend, scratch.terms, scratch.errors, count)
    if event.updates_items and items.head[event.item].events > 0:
        _learn_blend(blend, scratch, update_weight)
    if not event.tuning.ranking_factors:
        return

    for at in range(0, len(scratch.gradient), WIDTH):
        gradient = spread(0)
        for place in range(count):
            gradient += scratch.errors[place] * load(items.target[scratch.candidates[place]], at)
        store(scratch.gradient, at, gradient)
    user.taste_squares += update_weight * dot(scratch.gradient, scratch.gradient)
    size = smallest(_step_sizes(spread(user.taste_squares), update_weight * event.tuning.ranking_rate))
    move(users.taste[event.user], size, scratch.gradient)
    if event.updates_items:
        _step_targets(items, journal, event, scratch, count, update_weight)
        _step_contexts(user, items, journal, event, scratch, update_weight)
