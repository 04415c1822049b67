"""What the lists of each A/B test led to."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_rec.contracts.list_ids import ServedList
from stream_rec.store.commit.scripts import ShardScript
from stream_rec.store.connection import paired
from stream_rec.store.keys import ShardKeys
from stream_rec.store.routing import Command

COUNTED_AS = {"impression": "impressions", "click": "clicks", "purchase": "conversions"}
"""What each type of event is counted as."""


class AbTest(NamedTuple):
    id: str
    started_at: float | None
    """When its first counted list was served."""
    variants: dict[str, dict[str, int]]


@dataclass
class AbTallies:
    """One batch's additions to one shard."""

    counts: Counter[str] = field(default_factory=Counter)
    first_lists: dict[str, float] = field(default_factory=dict)
    last_lists: dict[str, float] = field(default_factory=dict)

    def add(self, served: ServedList, event_type: str) -> None:
        self.counts[f"{COUNTED_AS[event_type]}:{served.variant}:{served.test}"] += 1
        self.first_lists[served.test] = min(self.first_lists.get(served.test, served.time), served.time)
        self.last_lists[served.test] = max(self.last_lists.get(served.test, served.time), served.time)

    def queue(self, script: ShardScript) -> None:
        for name, count in self.counts.items():
            script.call("HINCRBY", script.keys.variants, name, count)
        script.set_scores(script.keys.first_lists, self.first_lists, "LT")
        script.set_scores(script.keys.last_lists, self.last_lists, "GT")


def request_tests(keys: ShardKeys) -> list[Command]:
    """The reads whose replies, from every shard, `parse_tests` takes."""
    return [
        ("HGETALL", keys.variants),
        *(("ZRANGE", key, 0, -1, "WITHSCORES") for key in (keys.first_lists, keys.last_lists)),
    ]


def parse_tests(replies: Iterable[Sequence[list[bytes]]]) -> list[AbTest]:
    """The test that served last comes first. Counts that name no test come last, with an empty id."""
    counts, starts, ends = Counter[bytes](), dict[bytes, float](), dict[bytes, float]()
    for tallies, first_lists, last_lists in (map(paired, own) for own in replies):
        counts.update({name: int(count) for name, count in tallies.items()})
        starts |= {test: min(float(time), starts.get(test, math.inf)) for test, time in first_lists.items()}
        ends |= {test: max(float(time), ends.get(test, 0)) for test, time in last_lists.items()}
    latest_first = sorted(ends, key=ends.__getitem__, reverse=True)
    tests = {test.decode(): AbTest(test.decode(), starts.get(test), {}) for test in latest_first}
    for name, count in sorted(counts.items()):
        kind, variant, test, *_ = [*name.decode().split(":"), ""]
        variants = tests.setdefault(test, AbTest(test, None, {})).variants
        variants.setdefault(variant, dict.fromkeys(COUNTED_AS.values(), 0))[kind] = count
    return list(tests.values())
