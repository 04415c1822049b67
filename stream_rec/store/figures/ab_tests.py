"""What the lists of each A/B test led to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_rec.contracts.list_ids import ServedList
from stream_rec.store.connection import RedisClient
from stream_rec.store.keys import RedisKeys

COUNTED_AS = {"impression": "impressions", "click": "clicks", "purchase": "conversions"}
"""What each type of event is counted as."""


class AbTest(NamedTuple):
    id: str
    started_at: float | None
    """When its first counted list was served."""
    variants: dict[str, dict[str, int]]


@dataclass
class AbTallies:
    """One batch's additions."""

    counts: Counter[str] = field(default_factory=Counter)
    first_lists: dict[str, float] = field(default_factory=dict)
    last_lists: dict[str, float] = field(default_factory=dict)

    def add(self, served: ServedList, event_type: str) -> None:
        self.counts[f"{COUNTED_AS[event_type]}:{served.variant}:{served.test}"] += 1
        self.first_lists[served.test] = min(self.first_lists.get(served.test, served.time), served.time)
        self.last_lists[served.test] = max(self.last_lists.get(served.test, served.time), served.time)

    def queue(self, transaction: RedisClient, keys: RedisKeys) -> None:
        for name, count in self.counts.items():
            transaction.hincrby(keys.variants, name, count)
        if self.counts:
            transaction.zadd(keys.first_lists, self.first_lists, lt=True).zadd(
                keys.last_lists, self.last_lists, gt=True
            )


def request_tests(reads: RedisClient, keys: RedisKeys) -> None:
    """Queue the three reads whose replies `parse_tests` takes."""
    reads.hgetall(keys.variants).zrange(keys.first_lists, 0, -1, withscores=True).zrevrange(keys.last_lists, 0, -1)


def parse_tests(
    counts: Mapping[bytes, bytes], first_lists: Sequence[tuple[bytes, float]], latest_first: Sequence[bytes]
) -> list[AbTest]:
    """The test that served last comes first. Counts that name no test come last, with an empty id."""
    starts = dict(first_lists)
    tests = {test.decode(): AbTest(test.decode(), starts.get(test), {}) for test in latest_first}
    for name, count in sorted(counts.items()):
        kind, variant, test, *_ = [*name.decode().split(":"), ""]
        variants = tests.setdefault(test, AbTest(test, None, {})).variants
        variants.setdefault(variant, dict.fromkeys(COUNTED_AS.values(), 0))[kind] = int(count)
    return list(tests.values())
