"""Counts, rolling errors and A/B tallies. They are committed with the events that they count."""

import math
from array import array
from collections.abc import Mapping
from typing import NamedTuple

from stream_rec.store.connection import RedisClient, Store
from stream_rec.store.figures.ab_tests import AbTest, parse_tests, request_tests
from stream_rec.store.keys import RedisKeys
from stream_rec.store.reading import read_together

_PAIR_BYTES = 8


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
    keys = store.keys

    def queue(reads: RedisClient) -> None:
        request_tests(reads.hgetall(keys.counts).hlen(keys.users).get(keys.errors).get(keys.hits), keys)

    counts, users, errors, hits, *tests = read_together(store, queue)
    errors, hits = array("f", errors or b""), array("f", hits or b"")
    return LiveFigures(
        events_learned=int(counts.get(b"learned", 0)),
        events_rejected=int(counts.get(b"rejected", 0)),
        events_skipped=int(counts.get(b"skipped", 0)),
        users=users,
        items=int(counts.get(b"items", 0)),
        rolling_rmse=_root_mean_square(errors[::2]),
        rolling_mae=_mean_size(errors[::2]),
        rolling_baseline_rmse=_root_mean_square(errors[1::2]),
        rolling_hit_rate=_mean_size(hits[::2]),
        rolling_trending_hit_rate=_mean_size(hits[1::2]),
        rolling_ratings=len(errors) // 2,
        rolling_ranked_events=len(hits) // 2,
        tests=parse_tests(*tests),
    )


def roll(
    transaction: RedisClient, keys: RedisKeys, ring: str, pairs: bytes, counts: Mapping[bytes, bytes], window: int
) -> None:
    """Write pairs of float32 (ours, the baseline's) over the oldest in a ring of `window` pairs."""
    if not pairs:
        return
    size, field = window * _PAIR_BYTES, keys.name_of(ring)
    pairs = pairs[-size:]
    start = int(counts.get(field.encode(), 0))
    transaction.setrange(ring, start, pairs[: size - start])
    if wrapped := pairs[size - start :]:
        transaction.setrange(ring, 0, wrapped)
    transaction.hset(keys.counts, field, (start + len(pairs)) % size)


def clear_rings(transaction: RedisClient, keys: RedisKeys) -> None:
    transaction.unlink(keys.errors, keys.hits).hdel(keys.counts, keys.name_of(keys.errors), keys.name_of(keys.hits))


def _root_mean_square(values: "array[float]") -> float | None:
    return math.hypot(*values) / math.sqrt(len(values)) if values else None


def _mean_size(values: "array[float]") -> float | None:
    return math.fsum(map(abs, values)) / len(values) if values else None
