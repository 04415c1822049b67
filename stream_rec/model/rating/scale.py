"""The mean, spread and range of the ratings seen so far."""

import math

from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.vectors import clip
from stream_rec.model.state.rows import Record

_FEW_RATINGS = 50


@inline
def mean_and_spread(shared: Record, params: Record) -> tuple[float, float]:
    if shared.ratings == 0:
        return (params.low + params.high) / 2, (params.high - params.low) / 4
    mean = shared.rating_sum / shared.ratings
    return mean, math.sqrt(max(shared.rating_squares / shared.ratings - mean * mean, 1e-14 * mean * mean, 1e-30))


@inline
def standardise(shared: Record, params: Record, rating: float) -> float:
    mean, spread = mean_and_spread(shared, params)
    return clip((rating - mean) / spread, -8.0, 8.0)


@inline
def on_scale(shared: Record, params: Record, standard: float) -> float:
    mean, spread = mean_and_spread(shared, params)
    return clip(mean + spread * standard, params.low, params.high)


@inline
def count_rating(shared: Record, rating: float) -> None:
    shared.lowest = min(shared.lowest, rating) if shared.ratings else rating
    shared.highest = max(shared.highest, rating) if shared.ratings else rating
    shared.ratings += 1
    shared.rating_sum += rating
    shared.rating_squares += 1.0 * rating * rating  # In float64: Numba's `float` leaves a float32 as it is.


@inline
def least_liked(shared: Record, params: Record) -> float:
    """The mean, less a little for its rounding, which matters where all ratings are alike."""
    mean = mean_and_spread(shared, params)[0]
    return mean - 1e-6 * abs(mean)


@inline
def is_poor(shared: Record, params: Record, rating: float) -> bool:
    """In the bottom two fifths of the range in use, such as 2 of 5."""
    mean, spread = mean_and_spread(shared, params)
    low, high = max(shared.lowest, mean - 3 * spread), min(shared.highest, mean + 3 * spread)
    position = (rating - params.low) / (params.high - params.low)
    if high > low:
        seen = (rating - low) / (high - low)
        position = seen if shared.ratings >= _FEW_RATINGS else max(seen, position)
    elif shared.ratings >= _FEW_RATINGS:
        position = 1.0  # A log whose ratings are all alike is a log of likes.
    return bool(position < 0.4)
