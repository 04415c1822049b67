"""A strong list without factors: what other users went on to after the items that this user has just met."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_rec.evaluation.counting_baselines import popularity
from stream_rec.evaluation.protocol import Protocol
from stream_rec.model.simd.compiling import kernel

_STEPS = 10
"""How far to look back through this user's events, and ahead through others'."""
_FADE = 0.85
"""The weight of each step, relative to the step before."""
_LAST_VISITS = 500
"""How many of an item's last events are followed up."""


class _Paths(NamedTuple):
    """The events sorted by user, so that each user's lie side by side in time order."""

    positions: np.ndarray
    users: np.ndarray
    items: np.ndarray
    wanted: np.ndarray


class _Visits(NamedTuple):
    """Each item's events in time order, as places in `_Paths`. Those from its `stop` on have yet to happen."""

    places: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


def transitions(protocol: Protocol) -> Iterator[np.ndarray]:
    """Every item's score before each ranked event. Popularity breaks ties."""
    events = protocol.events
    by_user = np.argsort(events.users, kind="stable")
    paths = _Paths(by_user, events.users[by_user], events.items[by_user], events.weights[by_user] > 0)
    place_of_event, counts = np.argsort(by_user), np.bincount(events.items)
    starts = counts.cumsum() - counts
    visits = _Visits(place_of_event[np.argsort(events.items, kind="stable")], starts, starts.copy())
    for (start, stop), popular in zip(
        pairwise([0, *protocol.ranked.tolist()]), popularity(protocol, protocol.ranked, 10_000), strict=True
    ):
        np.add.at(visits.stops, events.items[start:stop], 1)
        scores = 1e-9 * np.maximum(popular, -1)
        _add_followers(paths, visits, place_of_event[stop], scores)
        yield scores


@kernel
def _add_followers(paths: _Paths, visits: _Visits, place: int, scores: np.ndarray) -> None:
    now = paths.positions[place]
    for back in range(1, min(_STEPS, place) + 1):
        if paths.users[place - back] != paths.users[place]:
            break
        source = paths.items[place - back]
        stop = visits.stops[source]
        start = max(visits.starts[source], stop - _LAST_VISITS)
        for visit in visits.places[start:stop]:
            amount = _FADE**back / (stop - start + 1)
            for ahead in range(visit + 1, min(visit + 1 + _STEPS, len(paths.users))):
                if paths.users[ahead] != paths.users[visit] or paths.positions[ahead] >= now:
                    break
                scores[paths.items[ahead]] += amount * paths.wanted[ahead]
                amount *= _FADE
