"""The items that a user was shown most often and never chose, in a small table in their row."""

import math

from stream_rec.model.simd.compiling import inline
from stream_rec.model.state.rows import NONE, SHOWN, Record

_MOST_COUNTED = 255
_HALF_LIFE = 30 * 86_400.0
_FREE_IMPRESSIONS, _PATIENCE = 2, 4.0


@inline
def count_impression(user: Record, item: int) -> None:
    """In a full table, a new item wears the weakest down by one, and takes its place once nothing is left."""
    weakest = 0
    for place in range(SHOWN):
        if user.shown[place] == item:
            user.shown_counts[place] = min(user.shown_counts[place] + 1, _MOST_COUNTED)
            return
        if user.shown_counts[place] < user.shown_counts[weakest]:
            weakest = place
    if user.shown_counts[weakest] > 1:
        user.shown_counts[weakest] -= 1
    else:
        user.shown[weakest], user.shown_counts[weakest] = item, 1


@inline
def forget_impressions(user: Record, item: int) -> None:
    for place in range(SHOWN):
        if user.shown[place] == item:
            user.shown[place], user.shown_counts[place] = NONE, 0


@inline
def fade_impressions(user: Record, seconds: float) -> None:
    """Rounds down, so that each visit gives an item a little of its chance back."""
    left = 0.5 ** (seconds / _HALF_LIFE)
    for place in range(SHOWN):
        user.shown_counts[place] = int(user.shown_counts[place] * left)


@inline
def penalty(impressions: int) -> float:
    """What an item's score loses. It is not learned: a model would find that being shown makes items chosen."""
    return 2 * math.log2(1 + (impressions - _FREE_IMPRESSIONS) / _PATIENCE) if impressions > _FREE_IMPRESSIONS else 0.0
