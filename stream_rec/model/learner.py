"""The one learner: what an event does to its user, to the items and to the shared state."""

import math
from typing import NamedTuple

from stream_rec.contracts.type_bits import CART, IMPRESSION, PURCHASE, REFUND, RETRACTIONS
from stream_rec.model.batch import EventBatch, EventDetails, Indices, Mask, Outcome
from stream_rec.model.cold_start import inherit, is_milestone, report_ranking
from stream_rec.model.kernel_args import EventContext, ModelArrays, in_sitting
from stream_rec.model.ranking.baskets import add_to_basket, in_basket, learn_companions, take_from_basket
from stream_rec.model.ranking.impressions import count_impression, fade_impressions, forget_impressions
from stream_rec.model.ranking.negatives import remember
from stream_rec.model.ranking.popularity import (
    advance_clock,
    count_event,
    discount_mix,
    learn_mix,
    share_weights,
    vouch_for,
)
from stream_rec.model.ranking.recents import drop_recent, drop_unknown, make_recent
from stream_rec.model.ranking.returns import begin_visit, count_return, count_visit, hiding_time, in_visit
from stream_rec.model.ranking.successors import learn_transitions
from stream_rec.model.ranking.type_counts import count_types, discount_type
from stream_rec.model.ranking.updates import ranking_step
from stream_rec.model.rating.estimate import Estimate, estimate
from stream_rec.model.rating.kalman import begin_sitting
from stream_rec.model.rating.scale import is_poor, on_scale
from stream_rec.model.rating.updates import Rating, learn_rating
from stream_rec.model.reranking.ranks import ScoreBuffers, rank_event
from stream_rec.model.reranking.training import train_reranker
from stream_rec.model.simd.compiling import inline, kernel
from stream_rec.model.state.entries import combined_weight, influence, record, refresh_implicit_sum, set_weight
from stream_rec.model.state.event_log import Feedback, compact_log, is_out_of_order, log_event
from stream_rec.model.state.history import Arena, append, find, grow_block, item_count, mark_changed
from stream_rec.model.state.journal import touch
from stream_rec.model.state.rows import CATALOGUED, NONE, Record
from stream_rec.model.state.standing import Standing, standing

LATE_SECONDS = 600.0
"""An event this far behind its user's latest leaves their recent interests alone."""
_RERATING_ALLOWANCE = 4
"""Multiplies a re-rating's update weight, so that a user's first change of mind counts in full."""
_ITEM_EVENTS_MASK = 0xFFFF
_OPENING_EVENTS = 3
"""So many of a visit's events count in full as what the user came for, and later ones for less and less."""


class LearningRun(NamedTuple):
    """Events to learn, and the arrays that receive their predictions and ranks."""

    batch: EventBatch
    details: EventDetails
    order: Indices
    ranked: Mask
    ranks_met: bool
    """Whether ranks are those of the default list, in which met items may come back."""
    outcome: Outcome
    buffers: ScoreBuffers
    updates_items: bool


@inline
def _learn_choice(
    model: ModelArrays, event: EventContext, update_weight: float, liked: bool, is_new: bool, counts: bool, types: int
) -> None:
    """Learn that the user went on to this item. One that they rated low counts as met, but not as wanted or popular.

    Unless the event `counts`, it is a repeat with no other user's event in between, and adds no popularity.
    """
    users, items, pool, scratch = model.users, model.items, model.pool[0], model.scratch
    user, item, shared = users.head[event.user], items.head[event.item], event.shared
    lateness = max(user.last_time - event.time - LATE_SECONDS, 0.0)
    weights = share_weights(shared, scratch.sizes)
    if liked and (event.params.ranking_factors or event.params.transitions):
        ranking_step(model, event, weights, update_weight / (1 + lateness / LATE_SECONDS))
    if not event.updates_items:
        return
    if counts and liked:
        timely = shared.clock - event.time < LATE_SECONDS
        if timely:
            learn_mix(item, shared, weights)
        else:
            discount_mix(shared, event.time, update_weight, scratch.sizes)
        vouch_for(item, user)
        opening = 1.0 if event.time == user.visit_start else min(_OPENING_EVENTS / user.visit_events, 1.0)
        count_types(item, shared, event.time, update_weight, types)
        count_event(item, shared, event.time, update_weight, opening * is_new, scratch.sizes)
        if update_weight > 0.5:
            remember(pool, shared, event.item, timely)
    if lateness == 0 and event.params.transitions:
        learn_transitions(user, items, model.journal, event.item, update_weight)
    if is_milestone(user.events + 1):
        report_ranking(items, model.journal, user.tags, users.taste[event.user], users.taste[event.user])
    if is_milestone(item.events + 1):
        report_ranking(items, model.journal, item.tags, items.target[event.item], items.context[event.item])


@inline
def _admit(model: ModelArrays, event: EventContext) -> None:
    """Start newcomers from their tags, and note a user's return."""
    users, items = model.users, model.items
    user, item = users.head[event.user], items.head[event.item]
    if user.events == 0:
        inherit(users.taste[event.user], items.target, user.tags)
    elif not in_sitting(user, event.time):
        begin_sitting(user)
    if not in_visit(user, event.time):
        begin_visit(user, event.time)
        fade_impressions(user, event.time - user.last_time)
    user.visit_events += 1
    forget_impressions(user, event.item)
    if event.updates_items:
        touch(model.journal, event.item)
        event.shared.item_rows = max(event.shared.item_rows, event.item + 1)
        advance_clock(event.shared, event.time, model.scratch.sizes)
        if item.events == 0 and item.kind == CATALOGUED:
            inherit(items.context[event.item], items.context, item.tags)


@inline
def _take_back(model: ModelArrays, event: EventContext, entry: Record, types: int, settled: Standing) -> None:
    """Call this before the event's types join the entry's."""
    user, undone = model.users.head[event.user], PURCHASE if types & REFUND else CART
    # Only a user's first counts, as their repeats added little, and could otherwise empty an item's count.
    if event.updates_items and types & RETRACTIONS & ~entry.types and settled.taken_back & undone:
        discount_type(model.items.head[event.item], entry.time, undone)
    if not settled.types & PURCHASE:
        take_from_basket(user, event.item)
        if types & RETRACTIONS:
            drop_recent(user, event.item)


@inline
def _learn_event(model: ModelArrays, event: EventContext, estimated: Estimate, feedback: Feedback) -> None:
    users, items, arena = model.users, model.items, model.arena
    rating, weight = feedback.rating, feedback.weight
    user, item = users.head[event.user], items.head[event.item]
    _admit(model, event)
    place = find(arena, event.user, event.item)
    if place == NONE:
        place = append(arena, event.user, event.item, event.time)
    mark_changed(arena, event.user, place)
    entry = arena.entries[place]
    log_event(arena, event.user, entry, event.time, feedback)
    if event.updates_items and weight > 0:
        count_return(item, entry, event.time, feedback)
    if not (feedback.types & RETRACTIONS and entry.count):
        count_visit(entry, event.time, feedback)
    entry.count += feedback.events
    is_new, rated, rated_before = entry.weight == 0, not math.isnan(rating), not math.isnan(entry.rating)
    superseded = rated and rated_before and event.time < entry.time

    retracts = (entry.types | feedback.types) & RETRACTIONS != 0
    if entry.count > feedback.events and (
        retracts or (event.time < user.last_time and is_out_of_order(arena, event.user, event.item, event.time))
    ):
        settled = standing(arena, event.user, event.item)
    else:
        given = 0.0 if superseded else weight
        summed = combined_weight(entry.weight, given, entry.count, rated and rated_before, event.time >= entry.time)
        settled = Standing(summed, entry.types | feedback.types, 0)
    new_weight = settled.weight

    if weight == 0 or superseded:
        set_weight(users, items, event, entry, new_weight)
    else:
        # A user who repeats an item more often than all others meet it moves it less and less.
        since = (item.events - entry.item_events) & _ITEM_EVENTS_MASK
        update_weight = 1.0 if is_new else min(((since + 1) / entry.count) ** 2, 1.0)
        if rated:
            rating_weight = min(_RERATING_ALLOWANCE * update_weight, 1.0)
            learn_rating(model, event, estimated, Rating(rating, entry.rating, since, rating_weight))
        set_weight(users, items, event, entry, new_weight)
        liked = not (rated and weight > 0 and is_poor(event.shared, event.params, rating))
        if weight > 0:
            _learn_choice(model, event, update_weight, liked, is_new, is_new or since > 0, feedback.types)
            if feedback.types & PURCHASE and event.time >= user.visit_start and not in_basket(user, event.item):
                if event.updates_items:
                    learn_companions(user, items, model.journal, event.item, update_weight)
                add_to_basket(user, event.item)
        if not liked:
            drop_recent(user, event.item)
        elif event.time >= user.last_time - LATE_SECONDS and weight * entry.weight > 0:
            strength = influence(entry.weight)
            make_recent(user, event.item, math.copysign(math.sqrt(abs(strength)), strength))
        if event.params.implicit_term:
            refresh_implicit_sum(users, items, arena, event.user)

    if settled.taken_back:
        _take_back(model, event, entry, feedback.types, settled)
    record(entry, math.nan if superseded else rating, event.time, feedback.hide_seconds, feedback.types)
    entry.types = settled.types
    user.events += feedback.events
    user.last_time = max(user.last_time, event.time)
    if event.updates_items:
        item.events += feedback.events
        event.shared.events += feedback.events
    entry.item_events = item.events
    compact_log(arena, event.user)


@inline
def _has_room(arena: Arena, user: int, item: int, lead: int) -> bool:
    """A repeat, or an event with a lead, may add two entries."""
    block = arena.blocks[user]
    if item_count(block) >= arena.limit:
        return False
    if block.length + 2 <= block.size:
        return True
    return not grow_block(arena, block, block.length + (2 if lead or find(arena, user, item) != NONE else 1))


@inline
def _find_choices(model: ModelArrays, run: LearningRun, step: int, choices: Indices) -> int:
    """The event's item, and if a purchase opens a visit, the batch's other lines of that order. Returns how many."""
    batch, first, count = run.batch, run.order[step], 1
    user, time, choices[0] = batch.users[first], batch.times[first], batch.items[first]
    if batch.types[first] & PURCHASE and not in_visit(model.users.head[user], time):
        for at in run.order[step + 1 : step + len(choices)]:
            if batch.users[at] != user or batch.times[at] != time or not batch.types[at] & PURCHASE:
                break
            # A line that is yet to be ranked must teach nothing before that.
            if batch.weights[at] > 0 and math.isnan(batch.ratings[at]) and not run.ranked[at]:
                choices[count] = batch.items[at]
                count += 1
    return count


@kernel
def learn_events(model: ModelArrays, run: LearningRun, first: int) -> int:
    """Learn from `first` on. Stops early at an event whose user's history is full, and returns where it stopped."""
    batch, details, order, ranked, ranks_met, outcome, buffers, updates_items = run
    shared, params = model.shared[0], model.params[0]
    for step in range(first, len(order)):
        at = order[step]
        user, item, time = int(batch.users[at]), int(batch.items[at]), batch.times[at]
        types = 1 * batch.types[at]
        if types & IMPRESSION:
            if model.users.head[user].events:
                count_impression(model.users.head[user], item)
            continue
        if not _has_room(model.arena, user, item, details.leads[at]):
            return step
        if not updates_items:
            drop_unknown(model.users.head[user], model.item_count)
        event = EventContext(
            user, item, time, min(time, shared.clock) if updates_items else time, updates_items, shared, params
        )
        if ranked[at]:
            ranks = rank_event(model, event, buffers, ranks_met)
            outcome.ranks[at], outcome.trending_ranks[at] = ranks
        rating, weight, estimated = 1.0 * batch.ratings[at], 1.0 * batch.weights[at], Estimate(0.0, 0.0)
        hide_seconds = hiding_time(rating, weight, 1.0 * batch.hide_seconds[at], types)
        feedback = Feedback(rating, weight, hide_seconds, types, 1 * details.counts[at], 1 * details.leads[at])
        if updates_items and params.train_reranker:
            choices = model.workspace.state[0].choices
            train_reranker(model, event, feedback, choices[: _find_choices(model, run, step, choices)])
        if not math.isnan(rating):
            estimated = estimate(model.users, model.items, event, model.items.head[item], model.scratch)
            plain = model.users.head[user].plain_bias + model.items.head[item].plain_bias
            outcome.predicted[at] = on_scale(shared, params, estimated.value + estimated.correction)
            outcome.baseline[at] = on_scale(shared, params, plain)
        _learn_event(model, event, estimated, feedback)
    return len(batch.users)
