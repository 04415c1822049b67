"""Counts, rolling errors and A/B tallies. Each shard counts what it takes, in the same commit."""

import math
from array import array
from collections import Counter
from typing import NamedTuple

from stream_rec.store.connection import Store, paired
from stream_rec.store.figures.ab_tests import AbTest, parse_tests, request_tests
from stream_rec.store.keys import HOME

PAIR_BYTES = 8
"""The rolling figures are rings of float32 pairs: ours, and the baseline's."""


class LiveFigures(NamedTuple):
    """A rolling figure is None until it has a sample."""

    events_learned: int
    events_rejected: int
    events_skipped: int
    users: int
    items: int
    rolling_rmse: float | None
    rolling_mae: float | None
    rolling_baseline_rmse: float | None
    rolling_hit_rate: float | None
    rolling_trending_hit_rate: float | None
    rolling_ratings: int
    rolling_ranked_events: int
    tests: list[AbTest]
    """The one that served last comes first."""


def read_figures(store: Store) -> LiveFigures:
    store.upgrade()
    replies = store.on_each(lambda keys: [("HGETALL", keys.counts), *request_tests(keys)])
    counts = Counter[bytes]()
    for own, *_ in replies:
        counts.update({name: int(count) for name, count in paired(own).items()})
    rings = store.run({HOME: [("GET", store.home.errors), ("GET", store.home.hits)]})[HOME]
    errors, hits = (array("f", ring or b"") for ring in rings)
    return LiveFigures(
        events_learned=counts[b"learned"],
        events_rejected=counts[b"rejected"],
        events_skipped=counts[b"skipped"],
        users=counts[b"users"],
        items=counts[b"items"],
        rolling_rmse=_root_mean_square(errors[::2]),
        rolling_mae=_mean_size(errors[::2]),
        rolling_baseline_rmse=_root_mean_square(errors[1::2]),
        rolling_hit_rate=_mean_size(hits[::2]),
        rolling_trending_hit_rate=_mean_size(hits[1::2]),
        rolling_ratings=len(errors) // 2,
        rolling_ranked_events=len(hits) // 2,
        tests=parse_tests(tests for _, *tests in replies),
    )


def _root_mean_square(values: "array[float]") -> float | None:
    return math.hypot(*values) / math.sqrt(len(values)) if values else None


def _mean_size(values: "array[float]") -> float | None:
    return math.fsum(map(abs, values)) / len(values) if values else None
