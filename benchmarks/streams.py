"""What the pipeline benchmarks share: streams of messages, servers as Compose sets them, and timed consumers."""

import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil
from confluent_kafka import Producer

from benchmarks.real_logs import path_of
from stream_rec.kafka.clients import producer_config
from stream_rec.kafka.topics import Topics
from stream_rec.logs.reader import read_log
from stream_rec.store.connection import BULK_SECONDS, Store
from tests.apache_kafka import why_not
from tests.harness import local_servers, running, send

PARTITIONS = 24
"""Enough for the embedded broker, which keeps 5 MiB of each, to hold a whole stream."""
AS_IN_COMPOSE = ("--appendonly", "yes", "--appendfsync", "everysec", "--auto-aof-rewrite-min-size", "1gb")
_AS_IN_THE_IMAGE = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")
BROKER = "the embedded broker" if why_not() else "Apache Kafka"
WIDE_USERS, WIDE_ITEMS = 1_000_000, 100_000


class Cost(NamedTuple):
    """Microseconds an event."""

    wall: float
    consumer: float
    redis: float
    broker: float


def as_messages(events):
    return list(
        zip(*events.select(key="user_id", value=pl.struct(pl.all()).struct.json_encode()).cast(pl.Binary), strict=True)
    )


def movielens():
    events = pl.concat(read_log([path_of("ml-1m")]).in_time_order())
    return events.select(user_id="user", item_id="item", rating="rating", timestamp="time")


def wide(count, user_skew=1.0, seed=0):
    """Half ratings and half clicks. The k-th item is drawn with a chance of 1/k, and the k-th user of 1/k^skew."""
    chance = np.random.default_rng(seed)

    def zipf(size, skew):
        weights = np.arange(1, size + 1) ** -float(skew)
        return pl.Series(chance.choice(size, count, p=weights / weights.sum())).cast(pl.String)

    rated = pl.Series(chance.random(count) < 0.5)
    return pl.select(
        user_id="user-" + zipf(WIDE_USERS, user_skew),
        item_id="item-" + zipf(WIDE_ITEMS, 1),
        type=pl.when(rated).then(pl.lit("rating")).otherwise(pl.lit("click")),
        rating=pl.when(rated).then(pl.Series(chance.integers(1, 6, count))),
        timestamp=pl.Series(1.7e9 + (seed * count + np.arange(count)) / 100),
    )


@contextmanager
def durable_servers():
    """Redis syncs its log every second."""
    with (
        tempfile.TemporaryDirectory() as folder,
        local_servers(Path(folder), AS_IN_COMPOSE, java_options=_AS_IN_THE_IMAGE) as servers,
    ):
        yield servers


@contextmanager
def durable_model(partitions=PARTITIONS, **settings):
    """Settings for an empty model on servers of its own."""
    with durable_servers() as servers:
        yield servers.new_model(partitions, **{"kafka_options": {"session.timeout.ms": 120_000}} | settings)


@contextmanager
def consumers(settings, count=1):
    """Consumer processes, started and warm. The impression that proves it trains nothing."""
    with ExitStack() as stack:
        processes = [
            stack.enter_context(running("consume", settings=settings, stderr=subprocess.DEVNULL)) for _ in range(count)
        ]
        send(settings, [{"user_id": "-", "item_id": "-", "type": "impression"}])
        yield processes


def produce(settings, messages):
    """To the source, if there is one. Returns the offsets after the last message."""
    producer, topic = (
        Producer(producer_config(settings) | {"queue.buffering.max.messages": 0}),
        settings.consumed_topics[-1],
    )
    for key, value in messages:
        producer.produce(topic, value, key)
    assert producer.flush(120) == 0
    with closing(Topics(settings)) as topics:
        return topics.ends(topics.partitions(topic))


def redis_process(store):
    with store.client() as client:
        return psutil.Process(client.info("server")["process_id"])


def broker_process(settings):
    """Apache Kafka's JVM, or this process, which holds the embedded broker and otherwise only waits."""
    this, port = psutil.Process(), int(settings.kafka.rpartition(":")[2])
    return next(
        process
        for process in (this, *this.children())
        if any(one.status == psutil.CONN_LISTEN and one.laddr.port == port for one in process.net_connections())
    )


def drain(settings, consumer, messages):
    """Fill the topic while the consumer is frozen, then time it from its waking to its last commit."""
    store = Store(settings, BULK_SECONDS)
    consumer.send_signal(signal.SIGSTOP)
    ends = produce(settings, messages)
    watched = psutil.Process(consumer.pid), redis_process(store), broker_process(settings)
    with measuring(len(messages), *watched) as costs:
        consumer.send_signal(signal.SIGCONT)
        store.wait_for(ends, 900)
    return Cost(*costs)


@contextmanager
def measuring(events, *processes):
    """Yields a list that ends up with the wall time, and then each process's CPU time, in µs an event."""

    def clocks():
        return np.array([time.perf_counter(), *(sum(process.cpu_times()[:2]) for process in processes)])

    costs, start = [], clocks()
    yield costs
    costs.extend((clocks() - start) / events * 1e6)


def peak_megabytes(process):
    """Linux only."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024
