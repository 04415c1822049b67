"""Sending millions of messages in order, with no gaps, and no faster than the broker can keep them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np
import polars as pl
from confluent_kafka import KafkaError, KafkaException, Message, Producer
from filelock import FileLock, Timeout

from stream_rec.config.settings import Settings
from stream_rec.errors import Unavailable
from stream_rec.kafka.clients import connect, producer_config
from stream_rec.kafka.faults import unreachable
from stream_rec.kafka.topics import Topics, blame_open_transaction
from stream_rec.logs.hashing import murmur2
from stream_rec.store.connection import Store

CHUNK_BYTES = 512 * 1024
WINDOW_BYTES = 2560 * 1024
"""The embedded broker drops all but 5 MiB a partition, so we keep only this much ahead of the consumer."""
BROKER_PATIENCE_SECONDS = 30.0
CONSUMER_PATIENCE_SECONDS = 120.0
_QUEUED_MESSAGES = 100_000
_RECORD_OVERHEAD_BYTES = 12
_NO_GAPS = {"enable.idempotence": True, "enable.gapless.guarantee": True, "message.timeout.ms": 0}
"""Not for the user to change. A message that fails or times out while later ones arrive would be skipped for good."""

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The caller has asked us to stop."""


def partitions_for(keys: pl.Series, count: int) -> pl.Series:
    """Where a Java producer would send each key."""
    return pl.Series("partition", (murmur2(keys) & 0x7FFFFFFF) % count, pl.Int32)


class Sender:
    """Made by `open_sender`. Its methods block, and raise `Stopped` soon after `stop` is set."""

    def __init__(self, settings: Settings, store: Store, topics: Topics, stop: threading.Event) -> None:
        self._settings, self._store, self._topics, self._stop = settings, store, topics, stop
        self._topic = settings.topics[0]
        self._partitions = topics.ensure(self._topic, "Write")
        self._failure: KafkaError | None = None
        reports = {"on_delivery": self._note_failure, "delivery.report.only.error": True}
        self._producer = connect(Producer, producer_config(settings) | _NO_GAPS | reports)
        self._unlearned = np.full(len(self._partitions), np.inf)
        """For each partition, the most messages that can be waiting for a consumer."""
        self._message_bytes = 0.0

    @property
    def partition_count(self) -> int:
        return len(self._partitions)

    def send(self, messages: pl.DataFrame, on_sent: Callable[[int], None]) -> None:
        """Queue rows of `key`, `value` and `partition`, telling `on_sent` of each chunk."""
        sizes = messages["key"].str.len_bytes() + messages["value"].str.len_bytes() + _RECORD_OVERHEAD_BYTES
        ends = np.concatenate([[0], np.cumsum(sizes.to_numpy(), dtype=np.int64)])
        start = 0
        while start < len(messages):
            end = max(start + 1, int(np.searchsorted(ends, ends[start] + CHUNK_BYTES)) - 1)
            chunk = messages[start:end]
            self._wait_for_broker(_QUEUED_MESSAGES)
            if self._topics.embedded:
                self._make_room(chunk["partition"], (ends[end] - ends[start]) / len(chunk))
            self._produce(chunk)
            on_sent(len(chunk))
            start = end

    def pause(self, seconds: float) -> None:
        with self._delivering():
            self._producer.poll(0)
        if self._stop.wait(seconds):
            raise Stopped

    def finish(self, wait: bool) -> None:
        """Block until the broker has everything or, with `wait` or in local mode, until it is in Redis."""
        self._wait_for_broker(0)
        if wait or self._settings.data_dir:
            self._wait_for_consumers(np.zeros(len(self._partitions)))

    def close(self) -> None:
        """Drop what is still queued. That is the end of each partition's sequence, so it leaves no gap."""
        self._producer.purge(in_queue=True, in_flight=True, blocking=False)
        # Not `flush`, which goes on calling back after a fatal error, and so raises SystemError.
        with suppress(KafkaException):
            self._producer.poll(0)

    def _produce(self, chunk: pl.DataFrame) -> None:
        produce, topic = self._producer.produce, self._topic
        values, keys = (chunk[name].cast(pl.Binary).to_list() for name in ("value", "key"))
        with self._delivering():
            for value, key, partition in zip(values, keys, chunk["partition"].to_list(), strict=True):
                produce(topic, value, key, partition)

    def _make_room(self, partitions: pl.Series, message_bytes: float) -> None:
        self._message_bytes = max(self._message_bytes, message_bytes)
        coming = np.bincount(partitions.to_numpy(), minlength=len(self._partitions))
        allowed = np.maximum(WINDOW_BYTES / self._message_bytes - coming, 0)
        if (self._unlearned > allowed).any():
            self._wait_for_broker(0)
            self._wait_for_consumers(allowed)
        self._unlearned += coming

    def _wait_for_broker(self, most_queued: int) -> None:
        self.pause(0)
        queued, since = len(self._producer), time.monotonic()
        while len(self._producer) > most_queued:
            if len(self._producer) < queued:
                queued, since = len(self._producer), time.monotonic()
            elif time.monotonic() - since > BROKER_PATIENCE_SECONDS:
                raise unreachable(self._settings)
            self.pause(0.001)
        self.pause(0)

    def _wait_for_consumers(self, allowed: np.ndarray) -> None:
        """Until no partition has more than the allowed number of its present messages still to be learned."""
        # Our own messages may lie behind another producer's open transaction, and so past the last stable offset.
        ends, learned, since, warned = self._topics.high_watermarks(self._partitions), None, 0.0, False
        while True:
            stored = self._store.offsets()
            self._unlearned = np.array([ends[part] - stored.get(part, 0) for part in self._partitions], float)
            if (self._unlearned <= allowed).all():
                return
            if learned != self._unlearned.tolist():
                learned, since = self._unlearned.tolist(), time.monotonic()
            idle = time.monotonic() - since
            if idle > CONSUMER_PATIENCE_SECONDS:
                blame_open_transaction(self._topics, ends)
                raise Unavailable(
                    f"No consumer has stored anything from {self._topic} in Redis at {self._store.address} for "
                    f"{idle:.0f} s. Start one, then run this again: what was sent is learned once."
                )
            if idle > CONSUMER_PATIENCE_SECONDS / 6 and not warned:
                log.warning("Waiting for a consumer to read %s", self._topic)
                warned = True
            self.pause(min(0.005 + idle / 10, 0.1))

    def _note_failure(self, error: KafkaError | None, _message: Message) -> None:
        self._failure = self._failure or error

    @contextmanager
    def _delivering(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            self._failure = self._failure or error.args[0]
        if self._failure:
            raise Unavailable(
                f"Kafka at {self._settings.kafka} did not take a message for {self._topic}: {self._failure.str()}. "
                "Mend that, then run this again: what was sent is learned once."
            )


@contextmanager
def open_sender(settings: Settings, store: Store, stop: threading.Event | None = None) -> Iterator[Sender]:
    """Reach the broker, or raise. In local mode, wait until no other bulk load is running."""
    stop = stop or threading.Event()
    with ExitStack() as stack:
        if settings.data_dir:
            lock = FileLock(settings.data_dir / "bulk.lock")
            _acquire(lock, stop)
            stack.callback(lock.release)
        topics = stack.enter_context(closing(Topics(settings)))
        yield stack.enter_context(closing(Sender(settings, store, topics, stop)))


def _acquire(lock: FileLock, stop: threading.Event) -> None:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another replay or catalogue load to finish")
        try:
            lock.acquire(cancel_check=stop.is_set)
        except Timeout:
            raise Stopped from None
