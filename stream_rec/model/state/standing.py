"""What an item's logged events come to in time order, once refunds and removals from the cart have taken theirs back.

Each takes back the latest purchase, or addition to the cart, that still stands. They may arrive in any order.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_rec.contracts.type_bits import CART, CART_REMOVAL, PURCHASE, REFUND
from stream_rec.model.simd.compiling import inline, subroutine
from stream_rec.model.state.entries import combined_weight
from stream_rec.model.state.event_log import next_in_time
from stream_rec.model.state.history import Arena, find, find_previous
from stream_rec.model.state.rows import NONE

_RESIDUE = 0.1
"""The share of its weight that an event keeps. With none, adding and removing an item would count as new each time."""
_MASK_BITS = 62


class Standing(NamedTuple):
    weight: float
    types: int
    taken_back: int
    """The types of the events that were taken back."""


@inline
def _latest(mask: int) -> int:
    while mask & (mask - 1):
        mask &= mask - 1
    return mask


@inline
def _bit(number: int) -> int:
    return 1 << number if number >= 0 else 0


@inline
def _first_number(arena: Arena, user: int, item: int) -> int:
    """Events are numbered in time order, so that the last ones each have a bit in a mask."""
    place, count = find(arena, user, ~item), 0
    while place != NONE:
        place, count = find_previous(arena, user, place), count + 1
    return min(_MASK_BITS - count, 0)


@inline
def _taken_back(arena: Arena, user: int, item: int, number: int) -> int:
    purchases, carted, taken = 0, 0, 0
    place = next_in_time(arena, user, item, -math.inf, NONE)
    while place != NONE:
        event = arena.entries[place]
        purchases |= _bit(number) if event.types & PURCHASE else 0
        carted |= _bit(number) if event.types & CART else 0
        # A record that sums up several events has had its own retractions applied.
        if event.count == 1 and event.types & REFUND:
            taken |= _latest(purchases & ~taken)
        elif event.count == 1 and event.types & CART_REMOVAL:
            taken |= _latest(carted & ~purchases & ~taken)
        place, number = next_in_time(arena, user, item, event.time, place), number + 1
    return taken


@subroutine
def standing(arena: Arena, user: int, item: int) -> Standing:
    number = _first_number(arena, user, item)
    taken = _taken_back(arena, user, item, number)
    weight, count, rated_before, types, taken_types = 0.0, 0, False, 0, 0
    place = next_in_time(arena, user, item, -math.inf, NONE)
    while place != NONE:
        event = arena.entries[place]
        rated, own_weight, lost = not math.isnan(event.rating), 1.0 * event.weight, 0
        if taken & _bit(number):
            own_weight, lost = own_weight * _RESIDUE, PURCHASE if event.types & PURCHASE else CART
        count += event.count
        # Rounded at each step, as a stored weight is.
        weight = float(np.float32(combined_weight(weight, own_weight, count, rated and rated_before, True)))
        rated_before |= rated
        types, taken_types = types | (event.types & ~lost), taken_types | lost
        place, number = next_in_time(arena, user, item, event.time, place), number + 1
    return Standing(weight, types, taken_types)
