"""The inputs of one candidate, and its score. `note_profile` must have begun the list."""

import math

import numpy as np

from stream_rec.contracts.type_bits import PURCHASE
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.content.index import term_count
from stream_rec.model.ranking.count_tables import count_of
from stream_rec.model.ranking.impressions import penalty
from stream_rec.model.ranking.popularity import (
    ALL_TIME,
    ShareWeights,
    confirmed_counts,
    confirmed_openings,
    expected_share,
    share_weights,
)
from stream_rec.model.ranking.returns import faded_habit
from stream_rec.model.reranking.inputs import BASKET, FLAG, LOG_SCALE, MET, NEW, USUAL_SHARE, BasketInput, Input
from stream_rec.model.reranking.network import forward
from stream_rec.model.reranking.profile import DAY, Scene, log_described, rarity
from stream_rec.model.reranking.workspace import note_of
from stream_rec.model.simd.compiling import inline, subroutine
from stream_rec.model.simd.lanes import WIDTH, Lanes, greater, load, store
from stream_rec.model.simd.vectors import clip, dot, log2
from stream_rec.model.state.rows import CANDIDATE_INPUTS, NONE, Record

_TREND_LANES = np.array([5, 7, 9, 11, 13])
"""Half-lives of about 2 hours, 10 hours, 3 days, 2 weeks and 3 months."""
_OPENING_LANES = np.array([9, 12, 15])
_BASKET_LANES = np.array([7, 8, 10, 11])
"""Half-lives of about 10 hours, a day, a week and 2 weeks."""
_USUAL_COSINE = 0.03
_SIGNED_INPUTS = np.array([Input.LAST_CONTENT, Input.RECENT_CONTENT, Input.VOTES, Input.COMPANION_VOTES])
_CONTENT_WEIGHT = 0.1
_UNMET_CONTENT_WEIGHT = 16.0
_AVERSION_WEIGHT = 2.0
_USUAL_RETURNS = 0.1
_FEW_VISITS = 4.0


@inline
def _compare_content(scene: Scene, item: int, inputs: Floats) -> float:
    """Set the cosines. Returns the chance of the item, if one picked a term of the user's and then one of its items."""
    content, state, top = scene.content, scene.workspace.state[0], log_described(scene.content)
    squares, last, recent, lasting, chance = 1e-20, 0.0, 0.0, 0.0, 0.0
    for place in range(term_count(content, item)):
        term = content.terms[content.items[item].terms[place]]
        value = rarity(term, top)
        squares += value * value
        if term.stamp == state.stamp:
            last += value * term.last
            recent += value * term.recent
            lasting += value * term.lasting
            chance += term.mass / term.items
    scale = 2 / math.sqrt(squares)
    inputs[Input.LAST_CONTENT], inputs[Input.RECENT_CONTENT] = last * scale, recent * scale
    inputs[Input.LASTING_CONTENT] = lasting * scale
    return float(chance / max(state.term_mass, 1e-20))


@inline
def _compare_factors(scene: Scene, item: int, inputs: Floats) -> None:
    items, state, last = scene.items, scene.workspace.state[0], scene.users.head[scene.user].recent[0]
    target, head = items.target[item], items.head[item]
    length, lasting = math.sqrt(dot(target, target)), dot(target, state.lasting)
    inputs[Input.MATCH] = clip(dot(target, state.interest) / 4, -4.0, 4.0)
    inputs[Input.LASTING_MATCH], inputs[Input.TARGET_LENGTH] = clip(lasting, -4.0, 4.0), length / 2
    inputs[Input.LASTING_COSINE] = lasting / (length * state.lasting_length + 0.05)
    if scene.users.head[scene.user].recent_weights[0] > 0:
        inputs[Input.REVERSE_MATCH] = clip(dot(items.target[last], items.context[item]) / 2, -4.0, 4.0)
        inputs[Input.PRECEDED] += count_of(head.successors, head.successor_counts, last)
        if head.pairings:
            inputs[Input.PAIRED] += count_of(head.companions, head.companion_counts, last)
    if head.ratings:
        inputs[Input.RATING_BIAS] = head.bias
        inputs[Input.RATING_MATCH] = 2 * dot(items.factors[item], state.rating_profile)


@inline
def _odds(successes: float, trials: float) -> float:
    """Drawn towards what is usual while the trials are few."""
    return (successes + _USUAL_RETURNS * _FEW_VISITS) / (max(trials - successes, 0.0) + _FEW_VISITS)


@inline
def _describe_past(scene: Scene, head: Record, note: Record, inputs: Floats) -> None:
    user, state, entry = scene.users.head[scene.user], scene.workspace.state[0], scene.history[note.entry]
    age = max(state.now - entry.time, 0.0)
    habit = faded_habit(entry, state.now)
    inputs[Input.AGE] = math.sqrt(1 + min(age, 3 * DAY) / 600)
    inputs[Input.AGE_IN_DAYS] = 1 + age / DAY
    inputs[Input.AGE_AT_LAST_EVENT] = math.sqrt(1 + max(user.last_time - entry.time, 0.0) / 3600)
    if head.returns > 0.5:
        usual = 2 ** (head.return_gaps / head.returns)
        inputs[Input.AGE_AGAINST_USUAL] = ((age + 600) / usual) ** (head.returns / (head.returns + _FEW_VISITS))
    inputs[Input.VISITS] = max(entry.visits, 1) ** 2
    inputs[Input.REPEATS] = (entry.count / max(entry.visits, 1)) ** 2
    inputs[Input.HABIT] = (1 + habit) ** 2
    inputs[Input.HABIT_SHARE] = 64 * (habit + 0.01) / (state.habits + 1)
    inputs[Input.WEIGHT] = FLAG ** clip(entry.weight, -2.0, 2.0)
    if entry.types & PURCHASE:
        inputs[Input.BOUGHT], inputs[Input.REPURCHASE_ODDS] = FLAG, _odds(head.repurchases, head.purchases)
    # The user's own visits soon outweigh what others do with the item.
    usual_odds = _odds(head.returns, head.visits)
    inputs[Input.RETURN_ODDS] = usual_odds + (1 + usual_odds) * max(entry.visits - 1, 0) / _FEW_VISITS
    inputs[Input.RECENCY] = 1.0 if note.recency == NONE else FLAG / (1 + note.recency)
    inputs[Input.MET_SINCE] = math.sqrt(state.met_count - note.met_before)
    inputs[Input.IN_LAST_VISIT] = FLAG if entry.time >= user.visit_start else 1.0


@inline
def _describe_for_baskets(scene: Scene, item: int, inputs: Floats) -> None:
    """Call this while `state.lanes` holds the item's surplus of openings."""
    content, state, top = scene.content, scene.workspace.state[0], log_described(scene.content)
    for place in range(len(_BASKET_LANES)):
        inputs[BasketInput.OPENINGS + place] = state.lanes[_BASKET_LANES[place]] ** 2
    squares, known = 1e-20, 0.0
    for place in range(term_count(content, item)):
        term = content.terms[content.items[item].terms[place]]
        squares += rarity(term, top) ** 2
        if term.stamp == state.stamp:
            known += rarity(term, top) * math.sqrt(term.lasting)
    alike = inputs[Input.LASTING_CONTENT] * state.met_count
    inputs[BasketInput.ALIKE_ITEMS] = (1 + alike) / (1 + _USUAL_COSINE * state.met_count)
    inputs[BasketInput.KNOWN_TERMS] = FLAG ** (4 * known / math.sqrt(squares))


@inline
def _surplus(counts: Lanes, expected: Lanes, weights: ShareWeights) -> Lanes:
    return (counts * weights.trust + 1) / (expected * weights.trust + 1)


@inline
def _describe(scene: Scene, item: int, weights: ShareWeights, inputs: Floats) -> int:
    """Fill `inputs`, and return the network that takes them."""
    shared, state = scene.shared[0], scene.workspace.state[0]
    head, note = scene.items.head[item], note_of(scene.workspace, item)
    for at in range(0, CANDIDATE_INPUTS, WIDTH):
        store(inputs, at, 1.0 * (at > 0))
    share = expected_share(head, shared, weights)
    store(state.lanes, 0, _surplus(confirmed_counts(head, shared), share * load(state.totals, 0), weights))
    note.chance = _compare_content(scene, item, inputs)
    votes = max(note.companion_votes if scene.network == BASKET else note.votes, 0.0) ** 2

    inputs[Input.ONE], inputs[Input.HAS_EVENTS] = 1.0, head.popularity[ALL_TIME] > 0
    inputs[Input.RETURN_RATE] = 2 * head.returns / (head.visits + _FEW_VISITS)
    inputs[Input.VOTES], inputs[Input.COMPANION_VOTES] = 4 * note.votes, 4 * note.companion_votes
    inputs[Input.SHARE] = share / USUAL_SHARE
    inputs[Input.LIFT] += (votes + _CONTENT_WEIGHT * note.chance) / share
    inputs[Input.VOTE_LIFT] += votes / share
    inputs[Input.CONTENT_LIFT] += _CONTENT_WEIGHT * note.chance / share
    inputs[Input.FOLLOWED] += note.followed
    inputs[Input.VOTERS] = note.voters / 4
    inputs[Input.PAIRED] += note.paired
    inputs[Input.EVENTS] = math.sqrt(1 + head.popularity[ALL_TIME])
    for place in range(len(_TREND_LANES)):
        inputs[Input.TRENDS + place] = state.lanes[_TREND_LANES[place]] ** 2
    store(state.lanes, 0, _surplus(confirmed_openings(head, shared), share * load(state.opening_totals, 0), weights))
    for place in range(len(_OPENING_LANES)):
        inputs[Input.OPENINGS + place] = state.lanes[_OPENING_LANES[place]] ** 2
    _compare_factors(scene, item, inputs)
    is_met = scene.network == NEW and note.entry != NONE
    if is_met:
        _describe_past(scene, head, note, inputs)
    elif state.has_baskets:
        _describe_for_baskets(scene, item, inputs)
    for at in range(WIDTH, CANDIDATE_INPUTS, WIDTH):
        store(inputs, at, LOG_SCALE * log2(greater(load(inputs, at), 1e-9)))
    return MET if is_met else scene.network


@inline
def _ceiling(scene: Scene, item: int, note: Record, weights: ShareWeights) -> float:
    """The most that an item can score while few users have met it, whatever the networks make of so little."""
    head = scene.items.head[item]
    others = max(head.popularity[ALL_TIME] - 1, 0.0)
    if note.entry != NONE or others > _FEW_VISITS:
        return math.inf
    by_share = 2 * 4**others * expected_share(head, scene.shared[0], weights)
    return math.log2(by_share + note.chance / 2 + max(note.votes, note.companion_votes, 0.0) ** 2)


@inline
def _is_page_of_unmet_item(scene: Scene) -> bool:
    """No network has learned from the page of an item with no events. Its content is all that is known of it."""
    last = scene.users.head[scene.user].recent[0]
    return bool(scene.network != NEW and last != NONE and scene.items.head[last].popularity[ALL_TIME] == 0)


@inline
def _take_aversion(inputs: Floats) -> float:
    """Remove the inputs that dislikes have made negative, and return their sum.

    A network that has seen few dislikes would make anything of them, and might raise what is like a disliked item.
    """
    aversion = min(inputs[Input.RECENT_CONTENT], 0.0) + min(inputs[Input.VOTES], 0.0)
    for place in _SIGNED_INPUTS:
        inputs[place] *= inputs[place] > 0
    return float(aversion)


@subroutine
def score_items(scene: Scene, items: Indices, scores: Floats, keeps_inputs: bool) -> None:
    """With `keeps_inputs`, the workspace holds what a training step needs for each item."""
    shared, state = scene.shared[0], scene.workspace.state[0]
    weights = share_weights(shared, state.lanes)
    content_weight = _UNMET_CONTENT_WEIGHT * _is_page_of_unmet_item(scene)
    for at in range(len(items)):
        row = at * keeps_inputs
        inputs = state.inputs[row]
        state.networks[row] = _describe(scene, items[at], weights, inputs)
        aversion = _take_aversion(inputs)
        score = forward(shared, state, state.networks[row], inputs, state.units[row])
        note = note_of(scene.workspace, items[at])
        if not keeps_inputs:
            score = min(score, _ceiling(scene, items[at], note, weights))
        score += _AVERSION_WEIGHT * aversion
        scores[at] = score + content_weight * inputs[Input.LAST_CONTENT] - penalty(note.impressions)
