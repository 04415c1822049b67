"""A user's last items, latest first."""

from stream_rec.model.simd.compiling import inline
from stream_rec.model.state.rows import BASKET, NONE, RECENT, ROW_TAGS, Record


@inline
def make_recent(user: Record, item: int, weight: float) -> None:
    last = 0
    while last < RECENT - 1 and user.recent[last] != item:
        last += 1
    for place in range(last, 0, -1):
        user.recent[place], user.recent_weights[place] = user.recent[place - 1], user.recent_weights[place - 1]
    user.recent[0], user.recent_weights[0] = item, weight


@inline
def drop_recent(user: Record, item: int) -> None:
    for place in range(RECENT):
        if user.recent[place] == item:
            user.recent[place], user.recent_weights[place] = NONE, 0.0


@inline
def drop_unknown(user: Record, known: int) -> None:
    """A row read from the store may name items that the local copy of the items does not have yet."""
    for place in range(RECENT):
        if user.recent[place] >= known:
            user.recent[place], user.recent_weights[place] = NONE, 0.0
    for place in range(BASKET):
        if user.basket[place] >= known:
            user.basket[place] = NONE
    for place in range(ROW_TAGS):
        if user.tags[place] >= known:
            user.tags[place] = NONE
