"""What an event does to its entry in the user's history, and to the implicit sums s and n over those entries."""

import math

from stream_rec.model.kernel_args import EventContext
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.vectors import add_scaled, clear, clip
from stream_rec.model.state.history import Arena, item_count
from stream_rec.model.state.rows import ItemArrays, Record, UserArrays

MOST_INFLUENCE = 2.0


@inline
def influence(weight: float) -> float:
    return clip(weight, -MOST_INFLUENCE, MOST_INFLUENCE)


@inline
def refresh_implicit_sum(users: UserArrays, items: ItemArrays, arena: Arena, user_index: int) -> None:
    """Other users move y, so the sum s goes stale. Recompute it after one event for every four of its terms."""
    user, block = users.head[user_index], arena.blocks[user_index]
    user.stale_events += 1
    if 4 * user.stale_events < item_count(block):
        return
    clear(users.implicit_sum[user_index])
    norm = 0.0
    for place in range(block.start, block.start + block.length):
        entry = arena.entries[place]
        if 0 <= entry.item < len(items.head):
            weight = influence(entry.weight)
            add_scaled(users.implicit_sum[user_index], weight, items.implicit[entry.item])
            norm += weight * weight
    user.implicit_norm, user.stale_events = norm, 0


@inline
def combined_weight(old: float, new: float, count: int, rerated: bool, is_latest: bool) -> float:
    """The weight after the item's `count`-th event. Repeats add less and less, and the opposite sign starts again."""
    if old * new > 0 and not rerated:
        return math.copysign(max(abs(old), abs(new)) + min(abs(old), abs(new)) / count**1.5, old)
    return new if old == 0 or (old * new < 0 and is_latest) else old


@inline
def set_weight(users: UserArrays, items: ItemArrays, event: EventContext, entry: Record, weight: float) -> None:
    before = influence(entry.weight)
    entry.weight = weight
    after = influence(entry.weight)
    add_scaled(users.implicit_sum[event.user], after - before, items.implicit[event.item])
    users.head[event.user].implicit_norm += after * after - before * before


@inline
def record(entry: Record, rating: float, time: float, hide_seconds: float, types: int) -> None:
    entry.types |= types
    hidden_until = max(entry.time + entry.hide_seconds, time + hide_seconds if hide_seconds else 0.0)
    if not math.isnan(rating):
        entry.rating, entry.time = rating, time
    elif math.isnan(entry.rating):
        entry.time = max(entry.time, time)
    entry.hide_seconds = hidden_until - entry.time
