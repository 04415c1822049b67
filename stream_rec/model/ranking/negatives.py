"""Draws items about as often as their mixed share, by looking back along the stream a random distance.

This state is local to a process. It starts again from the small sample that is stored with the model.
"""

import math

import numpy as np

from stream_rec.model.batch import Records
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH
from stream_rec.model.state.initial import scramble
from stream_rec.model.state.rows import SAMPLE, Record

_STREAM = 1 << 18
_DISTANCES = 256
_LATE_REACH = 30_000.0
"""How far to look back from an old event. The half-lives describe the present, so they do not apply to it."""
_POOL = np.dtype([("length", "i8"), ("draws", "i8"), ("distances", "i4", _DISTANCES), ("stream", "i4", _STREAM)])


def new_pool() -> Records:
    return np.zeros(1, _POOL)


@inline
def random(pool: Record) -> int:
    pool.draws += 1
    return scramble(pool.draws)


@inline
def remember(pool: Record, shared: Record, item: int, timely: bool) -> None:
    pool.stream[pool.length & (_STREAM - 1)] = item
    pool.length += 1
    if pool.length <= SAMPLE or pool.length % 16 == 0:
        shared.sample[(pool.length if pool.length <= SAMPLE else pool.length // 16) % SAMPLE] = item
    # A half-life's total is the mean number of events that it looks back over.
    lane, rest = 0, random(pool) / 2**31
    while lane < WIDTH - 1 and rest > shared.mix[lane]:
        rest -= shared.mix[lane]
        lane += 1
    distance = -(shared.totals[lane] if timely else _LATE_REACH) * math.log((random(pool) + 1) / 2**31)
    pool.distances[pool.length % _DISTANCES] = int(distance) % min(pool.length, _STREAM)


@inline
def draw(pool: Record, shared: Record, ticket: int) -> int:
    """Draw an item, or NONE. For several, start `ticket` at a `random` number and count up."""
    if pool.length < _DISTANCES:
        return int(shared.sample[ticket & (SAMPLE - 1)])
    # A distance lasts for many events, so it walks along the stream, and seldom leaves the CPU's cache.
    return int(pool.stream[(pool.length - 1 - pool.distances[ticket & (_DISTANCES - 1)]) & (_STREAM - 1)])
