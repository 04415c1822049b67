"""Each item's events by their built-in type, for lists such as the bestsellers.

Lane k counts the recent events of the k-th type, and lane TYPES + k those of all time.
"""

import numpy as np

from stream_rec.contracts.type_bits import BUILT_IN
from stream_rec.model.batch import Floats
from stream_rec.model.ranking.popularity import ALL_TIME, ENOUGH_EVENTS, HALF_LIVES, share_weights
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import greater, load, store
from stream_rec.model.simd.vectors import exp2
from stream_rec.model.state.rows import Record

TYPES = len(BUILT_IN)
_WEEK_LANE = 10
"""The half-life of popularity that is nearest to a week."""
TYPE_HALF_LIVES = np.repeat(HALF_LIVES[[_WEEK_LANE, ALL_TIME]], TYPES)
_RATES = (1 / TYPE_HALF_LIVES).astype(np.float32)
_LEAST_COUNTS = np.repeat(np.array([1e-12, 0], np.float32), TYPES)
"""Fading counts stop short of subnormal numbers, which are slow."""
_LEAST_ALL_TIME = 0.01


@inline
def count_types(item: Record, shared: Record, time: float, amount: float, types: int) -> None:
    """Call this just before `count_event`, which moves the item's time."""
    time = min(time, shared.clock)
    kept = load(item.by_type, 0) * exp2(load(_RATES, 0) * min(item.time - time, 0.0))
    store(item.by_type, 0, greater(kept, load(_LEAST_COUNTS, 0)))
    for lane in range(TYPES):
        if types >> lane & 1:
            item.by_type[lane] += amount * 2 ** (_RATES[lane] * min(time - item.time, 0.0))
            item.by_type[TYPES + lane] += amount


@inline
def discount_type(item: Record, time: float, types: int) -> None:
    """Take back one event of about this time."""
    for lane in range(TYPES):
        if types >> lane & 1:
            left = item.by_type[lane] - 2 ** (_RATES[lane] * min(time - item.time, 0.0))
            item.by_type[lane] = max(left, _LEAST_COUNTS[lane])
            item.by_type[TYPES + lane] = max(item.by_type[TYPES + lane] - 1, 0.0)


@inline
def type_weights(shared: Record, work: Floats) -> tuple[float, float]:
    """What a recent event adds to an item's share, and what one of any time does. A quiet week leaves it to those."""
    store(work, 0, share_weights(shared, work).trust)
    week = shared.totals[_WEEK_LANE]
    per_event = work[_WEEK_LANE] * week / (week * week + ENOUGH_EVENTS**2)
    return per_event, max(1 - per_event * week, _LEAST_ALL_TIME) / max(shared.totals[ALL_TIME], 1.0)


@inline
def type_share(item: Record, shared: Record, weights: tuple[float, float], lane: int) -> float:
    """The share of recent events that are of this type and on this item. As in trending, the latest does not count."""
    fading = 2 ** (_RATES[lane] * min(item.time - shared.clock, 0.0))
    return float(weights[0] * max(item.by_type[lane] - 1, 0.0) * fading + weights[1] * item.by_type[TYPES + lane])
