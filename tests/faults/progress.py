"""Waiting for consumers."""

from contextlib import closing

from stream_rec.kafka.topics import Topics
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from tests.harness import eventually


def figures(settings):
    with closing(Store(settings)) as store:
        return read_figures(store)


def caught_up(settings, learned=0):
    """Until the stored offsets are exactly the topic's ends, with at least so many events learned."""
    eventually(lambda: figures(settings).events_learned >= learned, 120)
    with closing(Topics(settings, 30)) as topics, closing(Store(settings)) as store:
        ends = topics.ends(topics.partitions(settings.topics[0]))
        eventually(lambda: dict.fromkeys(ends, 0) | store.offsets() == ends, 120)
