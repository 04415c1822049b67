"""Sending messages, and knowing that the broker has them."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from stream_rec.errors import BrokerUnavailable
from stream_rec.kafka.clients import connect, producer_config
from stream_rec.kafka.faults import SILENT, ErrorExplainer
from stream_rec.kafka.topics import Partition, partition_of
from stream_rec.settings import Settings

KeyedMessage = tuple[bytes | None, bytes]
"""A message's key and value."""

_DELIVERY_SECONDS = 4.0
_DIAGNOSIS_SECONDS = 0.3
_DENIED_SECONDS = 5.0


def chunks(messages: Iterable[KeyedMessage], chunk_bytes: int) -> Iterator[tuple[list[KeyedMessage], int]]:
    """The messages in order, cut after each that fills a chunk, with each chunk's size."""
    chunk, size = [], 0
    for key, value in messages:
        chunk.append((key, value))
        size += len(key or b"") + len(value)
        if size >= chunk_bytes:
            yield chunk, size
            chunk, size = [], 0
    if chunk:
        yield chunk, size


class _Deliveries:
    def __init__(self, expected: int) -> None:
        self.ends: dict[Partition, int] = {}
        self.error: KafkaError | None = None
        self.complete = threading.Event()
        self._missing = expected

    def note(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self.error = error
        else:
            self.ends[partition_of(message)] = (message.offset() or 0) + 1
        self._missing -= 1
        if not self._missing:
            self.complete.set()


class Publisher:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, timeout: float = _DELIVERY_SECONDS) -> None:
        self._errors = ErrorExplainer(settings)
        self._config = {"linger.ms": 0, "message.timeout.ms": int(timeout * 1000)} | producer_config(settings)
        # No cap, so that no batch is refused halfway. Every sender waits for its own messages, which bounds the queue.
        self._config |= {"queue.buffering.max.messages": 0, "error_cb": self._errors.note}
        self._producer = connect(Producer, self._config)
        self._closing = threading.Event()
        self._reporter = threading.Thread(target=self._report_deliveries, name="deliveries", daemon=True)
        self._reporter.start()

    def send(self, topic: str, messages: Sequence[KeyedMessage]) -> dict[Partition, int]:
        """Block until the broker has every message. Return the offset after our last one in each partition."""
        if not messages:
            return {}
        deliveries = _Deliveries(len(messages))
        try:
            for key, value in messages:
                self._producer.produce(topic, value, key, on_delivery=deliveries.note)
        except KafkaException as error:
            raise self._failure(topic, error.args[0]) from None
        if not deliveries.complete.wait(int(self._config["message.timeout.ms"]) / 1000 + 3):
            raise self._failure(topic, KafkaError(KafkaError._MSG_TIMED_OUT))
        if deliveries.error:
            raise self._failure(topic, deliveries.error)
        self._errors.forget()
        return deliveries.ends

    def close(self) -> None:
        self._closing.set()
        self._reporter.join()

    def _failure(self, topic: str, error: KafkaError) -> BrokerUnavailable:
        if error.code() in SILENT:
            # Messages for a missing topic time out too, as librdkafka waits 30 s for it to appear.
            with suppress(KafkaException):
                error = self._producer.list_topics(topic, _DIAGNOSIS_SECONDS).topics[topic].error or error
        return self._errors.explain(error, "Write", topic)

    def _report_deliveries(self) -> None:
        while not self._closing.is_set():
            try:
                self._producer.poll(0.1)
            except KafkaException as fatal:
                self._errors.note(fatal.args[0])
                if fatal.args[0].code() == KafkaError.CLUSTER_AUTHORIZATION_FAILED:
                    self._closing.wait(_DENIED_SECONDS)  # The next producer would be denied at once too.
                # An idempotent producer whose sequence is broken, as when a topic is recreated, cannot go on.
                self._producer = connect(Producer, self._config)
