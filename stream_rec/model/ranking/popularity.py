"""Each item's share of recent events, at sixteen half-lives, mixed by weights that are learned from the stream."""

import numpy as np

from stream_rec.contracts.limits import FUTURE_SECONDS
from stream_rec.model.batch import Floats
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, Lanes, greater, load, store, total
from stream_rec.model.simd.vectors import exp2
from stream_rec.model.state.rows import CATALOGUED, Record

HALF_LIVES = 60 * 2.5 ** np.arange(WIDTH)
"""From a minute to nearly two years."""
_RATES = (1 / HALF_LIVES).astype(np.float32)
_QUIET = 1.0
"""Added to each total, so that one event in a quiet minute is not a trend."""
_MIX_RATE = 0.002
_LEAST_MIX = 0.001
_ARRIVAL_RATE = 0.001
_LEAST_EXPOSURE = 0.02


@inline
def _remaining(seconds: float) -> Lanes:
    """What is left of an event after this long."""
    return exp2(load(_RATES, 0) * -seconds)


@inline
def advance_clock(shared: Record, time: float, work: Floats) -> None:
    """The clock follows the events' times.

    A jump forward may be a wrong timestamp, so the next event must confirm it.
    """
    clock = max(min(time, shared.last_time), time - FUTURE_SECONDS)
    shared.last_time = time
    if clock > shared.clock:
        store(work, 0, _remaining(clock - shared.clock))
        for lane in range(WIDTH):
            shared.totals[lane] = shared.totals[lane] * work[lane] + 1e-20
        shared.clock = clock


@inline
def share_weights(shared: Record, work: Floats) -> Lanes:
    """What one fresh event adds to an item's share, at each half-life."""
    for lane in range(WIDTH):
        work[lane] = shared.totals[lane] + _QUIET
    return load(shared.mix, 0) / load(work, 0)


@inline
def _counts(item: Record, shared: Record) -> Lanes:
    return load(item.popularity, 0) * _remaining(max(shared.clock - item.time, 0.0))


@inline
def trend(item: Record, shared: Record, weights: Lanes) -> float:
    """The item's mixed share of recent events."""
    return float(total(_counts(item, shared) * weights))


@inline
def least_share(shared: Record) -> float:
    return float(0.02 / (shared.totals[WIDTH - 1] + _QUIET))


@inline
def allowance(item: Record, shared: Record) -> float:
    """What is added to an item's share. Items known only from the catalogue split the share of first events."""
    least = least_share(shared)
    if item.events == 0 and item.kind == CATALOGUED:
        return float(least + max(shared.arrivals, _LEAST_EXPOSURE) / (max(shared.waiting, 0) + 4))
    return float(least)


@inline
def expected_share(item: Record, shared: Record, weights: Lanes) -> float:
    return trend(item, shared, weights) + allowance(item, shared)


@inline
def learn_mix(item: Record, shared: Record, weights: Lanes) -> None:
    """Online EM: move the mix towards the half-lives that gave this event's item the greatest share."""
    shared.arrivals += _ARRIVAL_RATE * ((item.events == 0) - shared.arrivals)
    shares = _counts(item, shared) * weights
    share = total(shares)
    if share > 1e-12:
        mix = load(shared.mix, 0)
        store(shared.mix, 0, greater(mix + _MIX_RATE * (shares / share - mix), _LEAST_MIX))


@inline
def discount_mix(shared: Record, time: float, amount: float, work: Floats) -> None:
    """Before counting an old event: trust each half-life less, by three times the share that the event takes.

    A backfill then cannot take over trending. `learn_mix` restores the half-lives that go on to prove useful.
    """
    weights = share_weights(shared, work)
    mix = load(shared.mix, 0) - 3 * weights * amount * _remaining(shared.clock - time)
    store(shared.mix, 0, greater(mix / max(total(mix), 0.5), _LEAST_MIX))


@inline
def count_event(item: Record, shared: Record, time: float, amount: float, work: Floats) -> None:
    time = min(time, shared.clock)
    latest = max(item.time, time)
    counts = load(item.popularity, 0) * _remaining(latest - item.time) + amount * _remaining(latest - time)
    store(item.popularity, 0, greater(counts, 1e-12))
    item.time = latest
    store(work, 0, amount * _remaining(shared.clock - time))
    for lane in range(WIDTH):
        shared.totals[lane] += work[lane]
