"""Each item's share of recent events, at sixteen half-lives, mixed by weights that are learned from the stream.

No one user can make a trend. An item's latest event counts only once another user's follows it, and a half-life with
few events leaves its weight to the others. A stranger cannot be the one who confirms an item's very first event.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.contracts.limits import FUTURE_SECONDS
from stream_rec.model.batch import Floats
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, Lanes, greater, load, smallest, store, total
from stream_rec.model.simd.vectors import clip, exp2
from stream_rec.model.state.rows import Record

ALL_TIME = WIDTH - 1
HALF_LIVES = np.append(60 * 2.5 ** np.arange(ALL_TIME), np.inf)
"""From a minute to eight months. The last count never fades, so it is there after any quiet spell."""
_DAY_LANE = 8
_FADES = np.isfinite(HALF_LIVES).astype(np.float32)
TOO_FEW_EVENTS = 2.5
"""An item with fewer has only its count of all time, unless its second user had been here before."""
_RATES = (1 / HALF_LIVES).astype(np.float32)
ENOUGH_EVENTS = 20.0
"""A half-life that holds this many events gets half of its weight."""
_LULL, _ENOUGH_AFTER_LULL = 1 / 8, 300.0
"""While any half-life holds less than this part of its usual total, all need as many events as it lacks, up to 300."""
_USUAL_RATE = np.float32(1 / 5_000)
_MIX_RATE = 0.002
_LEAST_MIX = 0.001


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
            shared.opening_totals[lane] = shared.opening_totals[lane] * work[lane] + 1e-20
        shared.clock = clock


class ShareWeights(NamedTuple):
    """What one event adds to an item's share, at each half-life."""

    trend: Lanes
    draws: Lanes
    """For the share of the draws of negatives, which take every event as it is."""
    trust: Lanes
    """1, but less while a half-life has yet to fill again after a quiet spell."""


@inline
def share_weights(shared: Record, work: Floats) -> ShareWeights:
    for lane in range(WIDTH):
        work[lane] = shared.totals[lane]
    totals, mix = load(work, 0), load(shared.mix, 0)
    weights = mix * totals / (totals * totals + ENOUGH_EVENTS**2)
    # After a quiet spell, a few users are all that the half-lives hold. The count of all time then takes their weight.
    enough = clip(-smallest(totals - _LULL * load(shared.usual_totals, 0)), ENOUGH_EVENTS, _ENOUGH_AFTER_LULL)
    trust = (totals * totals + ENOUGH_EVENTS**2) / (totals * totals + enough * enough)
    moved = (1 - load(_FADES, 0)) * (total(weights * (1 - trust) * totals) / max(work[ALL_TIME], 1.0))
    return ShareWeights((weights * trust + moved) / max(total(weights * totals), 1e-9), mix / (totals + 1), trust)


@inline
def is_quiet(shared: Record) -> bool:
    """Whether the last day held too few events for a trend."""
    return bool(shared.totals[_DAY_LANE] < ENOUGH_EVENTS)


@inline
def _fading(item: Record, shared: Record) -> Lanes:
    return _remaining(max(shared.clock - item.time, 0.0))


@inline
def _unconfirmed(item: Record) -> float:
    return 1.0 if item.may_trend or item.popularity[ALL_TIME] > TOO_FEW_EVENTS else TOO_FEW_EVENTS


@inline
def confirmed_counts(item: Record, shared: Record) -> Lanes:
    return greater(load(item.popularity, 0) - _unconfirmed(item) * load(_FADES, 0), 0) * _fading(item, shared)


@inline
def confirmed_openings(item: Record, shared: Record) -> Lanes:
    return greater(load(item.openings, 0) - _unconfirmed(item), 0) * _fading(item, shared)


@inline
def trend(item: Record, shared: Record, weights: ShareWeights) -> float:
    """The item's mixed share of recent events."""
    return float(total(confirmed_counts(item, shared) * weights.trend))


@inline
def draw_rate(item: Record, shared: Record, weights: ShareWeights) -> float:
    """About how often `negatives.draw` gives this item."""
    return float(total(load(item.popularity, 0) * _fading(item, shared) * weights.draws))


@inline
def least_share(shared: Record) -> float:
    """Added to every item's share, so that one with no events has some."""
    return float(0.02 / (shared.totals[ALL_TIME] + 1))


@inline
def expected_share(item: Record, shared: Record, weights: ShareWeights) -> float:
    return trend(item, shared, weights) + least_share(shared)


@inline
def learn_mix(item: Record, shared: Record, weights: ShareWeights) -> None:
    """Online EM: move the mix towards the half-lives that gave this event's item the greatest share."""
    shares = load(item.popularity, 0) * _fading(item, shared) * weights.draws
    share = total(shares)
    if share > 1e-12:
        mix = load(shared.mix, 0)
        store(shared.mix, 0, greater(mix + _MIX_RATE * (shares / share - mix), _LEAST_MIX))


@inline
def discount_mix(shared: Record, time: float, amount: float, work: Floats) -> None:
    """Before counting an old event: trust each half-life less, by three times the share that the event takes.

    A backfill then cannot take over trending. `learn_mix` restores the half-lives that go on to prove useful.
    """
    weights = share_weights(shared, work).draws
    mix = load(shared.mix, 0) - 3 * weights * amount * _remaining(shared.clock - time)
    store(shared.mix, 0, greater(mix / max(total(mix), 0.5), _LEAST_MIX))


@inline
def vouch_for(item: Record, user: Record) -> None:
    """Call this before the user's event is counted."""
    if item.popularity[ALL_TIME] > 0 and user.events >= user.visit_events:
        item.may_trend = 1


@inline
def count_event(item: Record, shared: Record, time: float, amount: float, opening: float, work: Floats) -> None:
    """`opening` is the part of the event that counts as what its user came for."""
    time = min(time, shared.clock)
    latest = max(item.time, time)
    kept, added = _remaining(latest - item.time), amount * _remaining(latest - time)
    store(item.popularity, 0, greater(load(item.popularity, 0) * kept + added, 1e-12))
    store(item.openings, 0, greater(load(item.openings, 0) * kept + opening * added, 1e-12))
    item.time = latest
    store(work, 0, amount * _remaining(shared.clock - time))
    for lane in range(WIDTH):
        shared.totals[lane] += work[lane]
        shared.opening_totals[lane] += opening * work[lane]
        shared.usual_totals[lane] += _USUAL_RATE * (shared.totals[lane] - shared.usual_totals[lane])
