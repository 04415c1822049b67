"""The state of a model at a glance, for `status` and `/v1/status`."""

import math
import threading
import time
from typing import Any

from stream_rec.errors import StreamRecError
from stream_rec.kafka.topics import Topics
from stream_rec.settings import Settings
from stream_rec.store.connection import Store
from stream_rec.store.figures.ab_tests import AbTest
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.scenarios import read_scenarios

_Z_95 = 1.959964
_BROKER_SECONDS = 1.5
_RETRY_SECONDS = 3.0


class StatusReader:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._topics = Topics(settings, _BROKER_SECONDS)
        self._asking = threading.Lock()
        self._retry_at = 0.0
        self.broker_fault: StreamRecError | None = None
        """Why `lag` was last unknown."""

    def read(self) -> dict[str, Any]:
        """`lag` is None while the broker is away."""
        # The lag is read first: once it is 0, the counts hold all that was sent.
        lag = self._lag()
        figures = read_figures(self._store)._asdict()
        tests: list[AbTest] = figures.pop("tests")
        # A process with no variants in its settings shows the test that served last.
        variants = self._settings.variants
        scenarios = read_scenarios(self._store) if any(arm.scenario for arm in variants.values()) else {}
        shown = tests[0].id if tests and not variants else self._settings.test_id(scenarios)
        current = next((test for test in tests if test.id == shown), AbTest(shown, None, {}))
        return figures | {
            "variants": _with_rates(current),
            "test": {"id": current.id, "started_at": current.started_at},
            "other_tests": [test._asdict() | {"variants": _with_rates(test)} for test in tests if test is not current],
            "lag": lag,
        }

    def close(self) -> None:
        self._topics.close()

    def _lag(self) -> int | None:
        self._store.ping()  # Fails fast, before we spend time on the broker.
        with self._asking:
            if time.monotonic() < self._retry_at:
                return None
            try:
                ends = self._topics.ends(
                    partition
                    for topic in self._settings.consumed_topics
                    for partition in self._topics.partitions(topic)
                )
            except StreamRecError as fault:
                self.broker_fault, self._retry_at = fault, time.monotonic() + _RETRY_SECONDS
                return None
        stored = self._store.offsets()
        return sum(max(end - stored.get(partition, 0), 0) for partition, end in ends.items())


def _with_rates(test: AbTest) -> dict[str, dict[str, Any]]:
    return {
        name: {
            **tally,
            "click_through": rate_with_interval(tally["clicks"], tally["impressions"]),
            "conversion": rate_with_interval(tally["conversions"], tally["impressions"]),
        }
        for name, tally in test.variants.items()
    }


def rate_with_interval(successes: int, trials: int) -> dict[str, float | None]:
    """A rate with its 95% Wilson interval."""
    if not trials:
        return {"rate": None, "low": None, "high": None}
    rate = min(successes / trials, 1.0)
    pull = _Z_95**2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return {"rate": rate, "low": max(centre - reach, 0.0), "high": min(centre + reach, 1.0)}
