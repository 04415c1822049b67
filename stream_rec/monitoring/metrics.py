"""Every metric. No label is ever made of users' text."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from operator import add

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from stream_rec.errors import StreamRecError
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures

STORED_GAUGES = {
    "rolling_rmse": "RMSE over the last ratings of all consumers, each predicted before it was learned.",
    "rolling_mae": "Mean absolute error over the same ratings.",
    "rolling_baseline_rmse": "RMSE of biases alone over the same ratings.",
    "rolling_hit_rate": "Share of sampled events whose item was in the user's top ten just before.",
    "rolling_trending_hit_rate": "Share of the same events whose item was in the trending top ten.",
    "users": "Users in the model.",
    "items": "Items in the model.",
}
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


class StoredFigures(Collector):
    """Figures that are read from Redis at each scrape, so every process reports the same and restarts lose none."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            figures = read_figures(self._store)
        except StreamRecError:
            figures = None
        yield GaugeMetricFamily("stream_rec_redis_up", "Whether Redis answered this scrape.", figures is not None)
        if figures is None:
            return
        for name, description in STORED_GAUGES.items():
            yield GaugeMetricFamily(f"stream_rec_{name}", description, getattr(figures, name))
        tallies = GaugeMetricFamily(
            "stream_rec_variant_events",
            "Events that echoed a list's id, in the latest test.",
            labels=["variant", "kind"],
        )
        for variant, tally in figures.tests[0].variants.items() if figures.tests else ():
            for kind, count in tally.items():
                tallies.add_metric([variant, kind], count)
        yield tallies


class EventToCommit(Collector):
    """A histogram that takes a batch at a time: one `observe` for each event would cost as much as learning it."""

    def __init__(self) -> None:
        self._state = ([0] * (len(_SECONDS) + 1), 0.0)

    def observe(self, arrivals: list[float], now: float) -> None:
        counts, total = self._state
        in_order = sorted(arrivals)
        within = [len(in_order) - bisect_left(in_order, now - bound) for bound in (*_SECONDS, math.inf)]
        self._state = list(map(add, counts, within)), total + now * len(in_order) - math.fsum(in_order)

    def collect(self) -> Iterator[HistogramMetricFamily]:
        counts, total = self._state
        yield HistogramMetricFamily(
            "stream_rec_event_to_commit_seconds",
            "Time from an event's Kafka timestamp to its commit.",
            buckets=list(zip([*(str(float(bound)) for bound in _SECONDS), "+Inf"], counts, strict=True)),
            sum_value=total,
        )


def new_registry(store: Store) -> CollectorRegistry:
    """What every process reports."""
    registry = CollectorRegistry()
    registry.register(StoredFigures(store))
    ProcessCollector(registry=registry)
    return registry


class ConsumerMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.events = Counter(
            "stream_rec_events",
            "Messages committed by this consumer. A repeat, or an erased user's old event, is skipped.",
            ["type", "outcome"],
            registry=registry,
        )
        self.lag = Gauge(
            "stream_rec_lag_events", "Messages not yet committed.", ["topic", "partition"], registry=registry
        )
        self.event_to_commit = EventToCommit()
        registry.register(self.event_to_commit)
        self.last_progress = Gauge(
            "stream_rec_last_progress_timestamp_seconds",
            "When this consumer last committed, or last found nothing to do.",
            registry=registry,
        )
        # Present from the start, so that `increase` sees the first dead letter.
        self.events.labels("invalid", "rejected")


class ServiceMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.request_duration = Histogram(
            "stream_rec_request_duration_seconds",
            "Time to answer an HTTP request.",
            ["route", "method", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
