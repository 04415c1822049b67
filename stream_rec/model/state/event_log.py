"""A user's latest repeats, kept one by one.

A history has one entry for each item, which sums up its events. A sign-in or an erasure that arrives out of order must
divide a history at a point in time, and for that it needs the events themselves. An entry with one event is that event,
so only items with repeats are logged, and events whose time is ahead of their arrival.
"""

import math
from typing import NamedTuple

from stream_rec.model.simd.compiling import inline
from stream_rec.model.state.entries import combined_weight, record
from stream_rec.model.state.history import Arena, append, find, find_previous, item_count, mark_changed, reindex
from stream_rec.model.state.rows import NONE, Record

KEPT_EVENTS = 32
"""At least this many of the last logged events stay apart. Older ones are summed up by item."""
_COMPACT_AT = 3 * KEPT_EVENTS


class Feedback(NamedTuple):
    """What an event says of its item. See `STORED_EVENT`."""

    rating: float
    weight: float
    hide_seconds: float
    types: int
    events: int
    lead: int


@inline
def _add(arena: Arena, user: int, item: int, time: float, feedback: Feedback) -> None:
    place = append(arena, user, ~item, time)
    entry = arena.entries[place]
    entry.rating, entry.weight, entry.hide_seconds, entry.types, entry.count, entry.item_events = feedback
    mark_changed(arena, user, place)


@inline
def log_event(arena: Arena, user: int, entry: Record, time: float, feedback: Feedback) -> None:
    """Call this before the event changes its item's `entry`. The user's block needs room for two more entries."""
    if entry.count and find(arena, user, ~entry.item) == NONE:
        before = Feedback(
            1.0 * entry.rating, 1.0 * entry.weight, 1.0 * entry.hide_seconds, 1 * entry.types, 1 * entry.count, 0
        )
        _add(arena, user, entry.item, entry.time, before)
    if entry.count or feedback.lead:
        _add(arena, user, entry.item, time, feedback)


@inline
def is_out_of_order(arena: Arena, user: int, item: int, time: float) -> bool:
    """Whether the item has a later event than this one, and few enough in all to go through them again."""
    place, length, later = find(arena, user, ~item), 0, False
    while place != NONE and length <= KEPT_EVENTS:
        later |= arena.entries[place].time > time
        place, length = find_previous(arena, user, place), length + 1
    return later and length <= KEPT_EVENTS


@inline
def next_in_time(arena: Arena, user: int, item: int, time: float, after: int) -> int:
    """The item's first logged event after the one with this time and place, or NONE."""
    place, first, first_time = find(arena, user, ~item), NONE, math.inf
    while place != NONE:
        own = arena.entries[place].time
        if (own > time or (own == time and place > after)) and own <= first_time:
            first, first_time = place, own
        place = find_previous(arena, user, place)
    return first


@inline
def _sum_into(total: Record, event: Record) -> None:
    rerated, is_latest = not (math.isnan(event.rating) or math.isnan(total.rating)), event.time >= total.time
    total.count += event.count
    total.weight = combined_weight(total.weight, event.weight, total.count, rerated, is_latest)
    record(total, event.rating if is_latest or not rerated else math.nan, event.time, event.hide_seconds, event.types)


@inline
def compact_log(arena: Arena, user: int) -> None:
    """Keep the log bounded. All the user's pages change, so a long history waits longer between compactions."""
    block = arena.blocks[user]
    if block.logged < _COMPACT_AT + item_count(block) // 4:
        return
    first_kept, kept = block.start + block.length, 0
    while kept < KEPT_EVENTS:
        first_kept -= 1
        kept += arena.entries[first_kept].item < 0
    # An entry to drop gets a count of 0.
    for place in range(block.start, first_kept):
        event = arena.entries[place]
        if event.item >= 0:
            continue
        previous = find_previous(arena, user, place)
        if find(arena, user, event.item) < first_kept:
            event.count = 0  # The item's own entry sums up all its events.
        elif previous != NONE:
            _sum_into(arena.entries[previous], event)
            arena.entries[place] = arena.entries[previous]
            arena.entries[previous].count = 0
    end = block.start
    for place in range(block.start, block.start + block.length):
        if arena.entries[place].count:
            arena.entries[end] = arena.entries[place]
            mark_changed(arena, user, end)
            end += 1
    block.length = end - block.start
    reindex(arena, block)
