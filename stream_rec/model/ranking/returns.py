"""Visits, and what users come back to: which items their events hide, and how often each item is met again."""

import math

from stream_rec.contracts.type_bits import DEFAULT_HIDING, PURCHASE, VISIT_SECONDS
from stream_rec.model.simd.compiling import inline
from stream_rec.model.state.event_log import Feedback
from stream_rec.model.state.rows import BASKET, NONE, Record

HABIT_HALF_LIFE = 30 * 86_400.0
_MOST_VISITS = 0xFFFF


@inline
def in_visit(user: Record, now: float) -> bool:
    return bool(user.events > 0 and now - user.last_time <= VISIT_SECONDS)


@inline
def begin_visit(user: Record, time: float) -> None:
    user.visit_start, user.visit_events = time, 0
    for place in range(BASKET):
        user.basket[place] = NONE


@inline
def hiding_time(rating: float, weight: float, hide_seconds: float, types: int) -> float:
    """Unless the settings say otherwise, a rating or a dislike hides its item for good."""
    return math.inf if types & DEFAULT_HIDING and (weight < 0 or not math.isnan(rating)) else hide_seconds


@inline
def is_hidden(user: Record, entry: Record, now: float) -> bool:
    if entry.hide_seconds > max(now - entry.time, 0.0):
        return True
    return bool(entry.types & DEFAULT_HIDING != 0 and entry.time >= user.visit_start and in_visit(user, now))


@inline
def faded_habit(entry: Record, now: float) -> float:
    return float(entry.habit / (1 + max(now - entry.time, 0.0) / HABIT_HALF_LIFE))


@inline
def count_return(item: Record, entry: Record, time: float, feedback: Feedback) -> None:
    """Call this before the event changes its entry."""
    gap, is_purchase = time - entry.time, feedback.types & PURCHASE != 0
    is_return = entry.count > 0 and gap > VISIT_SECONDS
    if is_return or entry.count == 0:
        item.visits += 1
    if is_return:
        item.returns += 1
        item.return_gaps += math.log2(gap)
    if is_purchase and not entry.types & PURCHASE:
        item.purchases += 1
    elif is_purchase and is_return:
        item.purchases += 1
        item.repurchases += 1


@inline
def count_visit(entry: Record, time: float, feedback: Feedback) -> None:
    """Call this before the event changes its entry. Events that were summed up count as one visit each."""
    gap = time - entry.time
    if entry.count == 0:
        entry.visits, entry.habit = min(feedback.events, _MOST_VISITS), math.sqrt(feedback.events)
    elif abs(gap) > VISIT_SECONDS:
        entry.visits = min(entry.visits + feedback.events, _MOST_VISITS)
        left = 0.5 ** (abs(gap) / HABIT_HALF_LIFE)
        entry.habit = entry.habit * left + 1 if gap > 0 else entry.habit + left
