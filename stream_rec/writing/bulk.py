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

from stream_rec.errors import Unavailable
from stream_rec.kafka.clients import connect, producer_config
from stream_rec.kafka.faults import unreachable
from stream_rec.kafka.murmur2 import murmur2
from stream_rec.kafka.topics import Topics, blame_open_transaction
from stream_rec.settings import Settings
from stream_rec.store.connection import Store
from stream_rec.writing.window import Ends, SendWindow

CHUNK_BYTES = 512 * 1024
WINDOW_BYTES = 2048 * 1024
BROKER_PATIENCE_SECONDS = 30.0
CONSUMER_PATIENCE_SECONDS = 120.0
_QUEUED_MESSAGES = 100_000
_RECORD_OVERHEAD_BYTES = 12
_NO_GAPS = {"enable.idempotence": True, "enable.gapless.guarantee": True, "message.timeout.ms": 0}
"""Users cannot override these. A message that fails or times out while later ones arrive would be skipped for good."""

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
        # A new partition's leader can refuse our first request and accept the second, which would leave a gap.
        topics.ends(self._partitions)
        self._failure: KafkaError | None = None
        reports = {"on_delivery": self._note_failure, "delivery.report.only.error": True}
        # `send` bounds the queue itself. The client's own bound would refuse a message halfway through a chunk.
        unbounded = {"queue.buffering.max.messages": 0}
        self._producer = connect(Producer, producer_config(settings) | _NO_GAPS | reports | unbounded)
        self._window: SendWindow | None = None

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
            if self._topics.embedded:
                self._send_within_window(chunk.with_columns(size=sizes[start:end]))
            else:
                self._wait_for_broker(_QUEUED_MESSAGES)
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
        if wait or not self._settings.deployment.has_durable_topic:
            # Our messages may lie behind another producer's open transaction, and so past the last stable offset.
            self._wait_for_consumers(self._topics.high_watermarks(self._partitions))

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

    def _send_within_window(self, chunk: pl.DataFrame) -> None:
        def deliver() -> Ends:
            self._produce(chunk)
            self._wait_for_broker(0)
            return self._topics.high_watermarks(self._partitions)

        if self._window is None:
            self._window = SendWindow(WINDOW_BYTES, self._wait_for_consumers)
            # An earlier run may have left messages waiting. We take them to be the size of ours.
            ends, stored = self._topics.high_watermarks(self._partitions), self._store.offsets()
            if waiting := max(end - stored.get(partition, 0) for partition, end in ends.items()):
                self._window.send(max(waiting, 0) * int(chunk["size"].sum()) // len(chunk), lambda: ends)
        self._window.send(int(np.bincount(chunk["partition"], chunk["size"]).max()), deliver)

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

    def _wait_for_consumers(self, ends: Ends) -> None:
        learned, since, warned = None, 0.0, False
        while True:
            stored = self._store.offsets()
            if all(stored.get(partition, 0) >= end for partition, end in ends.items()):
                return
            if learned != (own := [stored.get(partition) for partition in ends]):
                learned, since = own, time.monotonic()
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
        if path := settings.deployment.bulk_lock:
            lock = FileLock(path)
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
