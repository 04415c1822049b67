"""Training the reranker on a sample of events, by a softmax over a sample of items.

The likeliest items are always in it. The others are drawn, and each stands for all that had as small a chance.
"""

import math

import numpy as np

from stream_rec.contracts.type_bits import PURCHASE
from stream_rec.model.batch import Indices
from stream_rec.model.content.terms import MOST_TERMS
from stream_rec.model.kernel_args import EventContext, ModelArrays
from stream_rec.model.ranking.features import is_listed
from stream_rec.model.ranking.negatives import draw, random
from stream_rec.model.ranking.popularity import draw_rate, is_quiet, share_weights
from stream_rec.model.ranking.returns import in_visit
from stream_rec.model.rating.scale import is_poor, least_liked
from stream_rec.model.reranking.candidates import may_list, take, take_own, take_voted
from stream_rec.model.reranking.features import score_items
from stream_rec.model.reranking.inputs import MET, NEW, SIMILAR
from stream_rec.model.reranking.network import step
from stream_rec.model.reranking.profile import Scene, note_profile
from stream_rec.model.simd.compiling import inline, subroutine
from stream_rec.model.simd.vectors import clip
from stream_rec.model.state.event_log import Feedback
from stream_rec.model.state.rows import BASKET, NONE, RECENT, Record

_DRAWN = 2
"""A note's `taken` for an item that was not sure to be in the sample."""
_LIKELIEST = 24
"""Of the user's own items, and of those that their last ones vote for."""
_STREAM_DRAWS, _ALIKE_DRAWS, _ANY_DRAWS, _OWN_DRAWS = 48, 16, 8, 8
_OPENING, _GOING_ON = NEW, MET
"""Both networks learn from each list of a user's, so their places in `rerank_steps` count by the kind of event."""
_FIRST_STEPS = np.array([20_000.0, 2_000.0, 6_000.0, 6_000.0])
"""By place in `rerank_steps`: how many events all take a step."""
_LEAST_SHARE = np.array([0.1, 0.003, 0.003, 0.003])
_OFFSET_RATE = 0.01
_LEAST_ODDS = 1e-30
_LINE_DISCOUNT = 0.25
"""The power of a basket's size by which each line counts less. At 0, lists would serve small baskets badly."""
_BACKFILL_SECONDS = 7 * 86_400


@inline
def user_scene(model: ModelArrays, event: EventContext) -> Scene:
    block = model.arena.blocks[event.user]
    history = model.arena.entries[block.start : block.start + block.length]
    return Scene(
        model.items, model.item_count, model.content, model.workspace, model.shared, model.params,
        model.users, event.user, history, NEW, event.time,
    )  # fmt: skip


@inline
def _page_scene(model: ModelArrays, event: EventContext, network: int) -> Scene:
    """The page of the user's last item, or of one or more of the last in their basket."""
    user, stand_in, lot = model.users.head[event.user], model.stand_in.head[0], random(model.pool[0])
    count = 1 if network == SIMILAR or lot % 2 else 1 + lot // 2 % BASKET
    for place in range(RECENT):
        item = NONE if place >= count else user.recent[place] if network == SIMILAR else user.basket[place]
        stand_in.recent[place], stand_in.recent_weights[place] = item, item != NONE
    return Scene(
        model.items, model.item_count, model.content, model.workspace, model.shared, model.params,
        model.stand_in, 0, model.arena.entries[:0], network, event.time,
    )  # fmt: skip


@inline
def _take_drawn(scene: Scene, item: int) -> None:
    if may_list(scene, item, True):
        take(scene, item, _DRAWN)


@inline
def _draw_items(scene: Scene, pool: Record) -> None:
    """From the recent stream, from all items, from the user's own, and from those that share their terms."""
    state, content, ticket = scene.workspace.state[0], scene.content, random(pool)
    for place in range(_STREAM_DRAWS):
        _take_drawn(scene, draw(pool, scene.shared[0], ticket + place))
    for _ in range(_ANY_DRAWS):
        _take_drawn(scene, random(pool) % max(scene.shared[0].item_rows, 1))
    for _ in range(_OWN_DRAWS if len(scene.history) else 0):
        _take_drawn(scene, scene.history[random(pool) % len(scene.history)].item)
    due = random(pool) / 2**31
    for number in state.terms[: state.term_count]:
        term = content.terms[number]
        due += _ALIKE_DRAWS * term.mass / max(state.term_mass, 1e-20)
        while due >= 1:
            due -= 1
            _take_drawn(scene, content.postings[term.start + random(pool) % term.items] // MOST_TERMS)


@inline
def _find_errors(scene: Scene, sampled: int) -> float:
    """Turn scores into 1 for a chosen item and 0 for the others, less each one's probability. Returns log₂ Z.

    Each chosen item has its own softmax, over itself and the first `sampled` candidates.
    """
    state, notes, shared = scene.workspace.state[0], scene.workspace.notes, scene.shared[0]
    weights, errors, greatest = share_weights(shared, state.lanes), state.errors[: state.candidate_count], -math.inf
    for place in range(len(errors)):
        item = state.candidates[place]
        note = notes[item]
        if note.taken == _DRAWN:
            draws = _STREAM_DRAWS * draw_rate(scene.items.head[item], shared, weights) + _ALIKE_DRAWS * note.chance
            draws += _ANY_DRAWS / max(shared.item_rows, 1)
            if note.entry != NONE:
                draws += _OWN_DRAWS / len(scene.history)
            errors[place] -= math.log2(-math.expm1(-draws))  # The chance of at least one draw.
        greatest = max(greatest, errors[place])
    whole = 0.0
    for place in range(len(errors)):
        errors[place] = math.exp((errors[place] - greatest) * math.log(2))
        whole += errors[place] * (place < sampled)
    choices, inverses, level = 0, 0.0, 0.0
    for place in range(len(errors)):
        if notes[state.candidates[place]].is_chosen:
            own_whole = max(whole + errors[place] * (place >= sampled), _LEAST_ODDS)
            choices, inverses, level = choices + 1, inverses + 1 / own_whole, level + math.log2(own_whole)
    weight = choices**-_LINE_DISCOUNT
    for place in range(len(errors)):
        inverse = inverses if place < sampled else 1 / max(whole + errors[place], _LEAST_ODDS)
        errors[place] = weight * (notes[state.candidates[place]].is_chosen - errors[place] * inverse)
    return greatest + level / choices


@subroutine
def _train(scene: Scene, pool: Record, choices: Indices) -> bool:
    """Returns whether the first choice could have been listed, without which there is nothing to learn."""
    state, shared = scene.workspace.state[0], scene.shared[0]
    note_profile(scene)
    if not may_list(scene, choices[0], True):
        return False
    take_own(scene, _LIKELIEST)
    take_voted(scene, _LIKELIEST, True)
    _draw_items(scene, pool)
    sampled = state.candidate_count
    for item in choices:
        if may_list(scene, item, True):
            take(scene, item, _DRAWN)
            scene.workspace.notes[item].is_chosen = True
    score_items(scene, state.candidates[: state.candidate_count], state.errors, True)
    # A softmax leaves the scores' level open. This holds it where their chances add up to 1.
    shared.rerank_offset[scene.network] -= _OFFSET_RATE * clip(_find_errors(scene, sampled), -8.0, 8.0)
    step(shared, state, scene.network)
    if scene.network == NEW:
        shared.rerank_offset[MET] = shared.rerank_offset[NEW]
        step(shared, state, MET)
    return True


@inline
def _is_due(pool: Record, shared: Record, kind: int) -> bool:
    """The share of events that take a step falls as the steps add up, which bounds the mean cost of an event."""
    share = _FIRST_STEPS[kind] / (shared.rerank_steps[kind] + 1)
    return bool(random(pool) / 2**31 < max(share * share * share, _LEAST_SHARE[kind]))


@inline
def _follow_pauses(shared: Record, pause: float) -> None:
    """`long_pause` settles where one pause in 200 is longer."""
    shared.long_pause = max(shared.long_pause * (1.05 if pause > shared.long_pause else 0.99975), 86_400.0)


@inline
def _is_example(user: Record, event: EventContext, feedback: Feedback) -> bool:
    """Whether the event is a choice, made from the state that we have now."""
    # A backfill's events were chosen among other trends than today's, unless today has none.
    is_current = event.shared.clock - event.time < _BACKFILL_SECONDS or is_quiet(event.shared)
    is_poorly_rated = not math.isnan(feedback.rating) and is_poor(event.shared, event.params, feedback.rating)
    return bool(
        is_current
        and event.time >= user.last_time
        and feedback.events == 1
        and feedback.weight > 0
        and not is_poorly_rated
    )


@inline
def train_reranker(model: ModelArrays, event: EventContext, feedback: Feedback, choices: Indices) -> None:
    """Call this before the event changes anything. A middling rating only shows what comes next within a visit.

    `choices` are the event's item, and then any that were chosen at the same moment.
    """
    user, shared, pool = model.users.head[event.user], event.shared, model.pool[0]
    if not (_is_example(user, event, feedback) and is_listed(model.items.head[event.item], event.params)):
        return
    goes_on, is_liked = in_visit(user, event.time), not feedback.rating < least_liked(shared, event.params)
    if user.events and not goes_on:
        _follow_pauses(shared, event.time - user.last_time)
    applies = (
        is_liked and not goes_on,
        goes_on,
        is_liked and goes_on and user.recent_weights[0] > 0,
        goes_on and feedback.types & PURCHASE != 0 and user.basket[0] != NONE,
    )
    for kind in range(len(applies)):
        if not (applies[kind] and _is_due(pool, shared, kind)):
            continue
        if kind in (_OPENING, _GOING_ON):
            shared.rerank_steps[kind] += _train(user_scene(model, event), pool, choices)
        else:
            shared.rerank_steps[kind] += _train(_page_scene(model, event, kind), pool, choices)
