"""Asking the broker about topics, and reading them outside the consumer group."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, TopicDescription
from confluent_kafka.cimpl import NewTopic

from stream_rec.errors import BrokerUnavailable, StreamRecError
from stream_rec.kafka.clients import admin_config, connect, consumer_config
from stream_rec.kafka.faults import MISSING, SILENT, ErrorExplainer, denied, missing, unreachable
from stream_rec.settings import Settings

Partition = tuple[str, int]
Answer = TypeVar("Answer")

ANSWER_SECONDS = 5.0
_READ_SECONDS = 30.0
_NO_TOPIC_ID = "A" * 22  # Zero, in base64.
_LEADER_MOVING = (
    *MISSING,  # A new topic's leader can hear of it after the broker that told us.
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError._TRANSPORT,
)

log = logging.getLogger(__name__)


def partition_of(message: Message) -> Partition:
    return message.topic(), message.partition()  # type: ignore[return-value]


class Topics:
    """A client that joins no group and commits nothing. Its methods block, and raise `BrokerUnavailable`."""

    def __init__(self, settings: Settings, timeout: float = ANSWER_SECONDS) -> None:
        self._settings = settings
        self._timeout = timeout
        self._errors = ErrorExplainer(settings)
        self._admin = connect(AdminClient, admin_config(settings) | {"error_cb": self._errors.note})
        self._reader: Consumer | None = None

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._admin.__exit__(None, None, None)

    @cached_property
    def cluster_id(self) -> str:
        with self._asking("Describe", self._settings.topics[0]):
            return self._admin.list_topics(self._settings.topics[0], self._timeout).cluster_id or ""

    @property
    def embedded(self) -> bool:
        """Whether this is librdkafka's mock, which answers no admin request."""
        return self.cluster_id.startswith("mockCluster")

    def partitions(self, topic: str) -> list[Partition]:
        """A missing topic is created only if the broker creates topics on first use."""
        return self._retrying(topic, lambda: self._partitions(topic))

    def ensure(self, topic: str, right: str, creates: bool = True) -> list[Partition]:
        """Like `partitions`, but check a right such as "Write", and if it `creates`, make a missing topic."""
        with self._asking(right, topic):
            # Asking for a topic by name would make some brokers create it.
            if not (creates or self.embedded or topic in self._admin.list_topics(timeout=self._timeout).topics):
                raise StreamRecError(
                    f"Kafka at {self._settings.kafka} has no topic {topic} that this client may see. "
                    f"Check its name, and the {right} right on it."
                )
            error = self._admin.list_topics(topic, self._timeout).topics[topic].error
        if error and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise denied(self._settings, right, f"the topic {topic}")
        if error and error.code() in MISSING and not self.embedded:
            try:
                self._admin.create_topics([NewTopic(topic)], request_timeout=self._timeout)[topic].result()
                log.info("Created the topic %s.", topic)
            except KafkaException as refusal:
                error = refusal.args[0]
                if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise missing(self._settings, topic, ", and denied this client the Create right on it") from None
                if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise missing(self._settings, topic, f", and did not create it ({error.str()})") from None
        partitions = self.partitions(topic)
        self._require(right, topic)
        return partitions

    def topic_id(self, topic: str, timeout: float | None = None) -> str | None:
        """None where the broker gives none."""
        found = self._describe(topic, timeout or self._timeout)
        return str(found.topic_id) if found and str(found.topic_id) != _NO_TOPIC_ID else None

    def identity(self, topic: str) -> str:
        """Stable for the topic's life, and known only to the broker's clients. Needs only the Describe right."""
        return self.topic_id(topic) or self.cluster_id

    def is_compacted(self, topic: str) -> bool | None:
        """None where the broker does not say, as without the DescribeConfigs right."""
        if self.embedded:
            return None
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
        with self._asking("DescribeConfigs", topic):
            try:
                config = self._admin.describe_configs([resource], request_timeout=self._timeout)[resource].result()
            except KafkaException as error:
                if error.args[0].code() in SILENT:
                    raise
                return None
        return "compact" in config["cleanup.policy"].value if "cleanup.policy" in config else None

    def bounds(self, partition: Partition) -> tuple[int, int]:
        """The first offset still held, and the partition's end as `ends` gives it."""
        return self._offsets([partition], OffsetSpec.earliest())[partition], self.ends([partition])[partition]

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The last stable offsets, which is as far as consumers can read. An open transaction holds one back."""
        return self._offsets(list(partitions), OffsetSpec.latest())

    def high_watermarks(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offsets after all that was written. Stored offsets reach them only once open transactions end."""
        return self._offsets(list(partitions), OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)

    def probe(self, partition: Partition) -> Future[Any]:
        """Does not block. The future succeeds if the partition's leader answers."""
        self._admin.poll(0)
        asked = TopicPartition(*partition)
        return self._admin.list_offsets({asked: OffsetSpec.latest()}, request_timeout=self._timeout)[asked]

    def read(self, starts: Mapping[Partition, int]) -> Generator[Message]:
        """Messages from the given offsets to each partition's present end. Close one reading before the next."""
        if not starts:
            return
        unfinished, reader = set(starts), self._open_reader()
        with self._asking("Read", next(iter(starts))[0]):
            reader.assign([TopicPartition(*partition, offset) for partition, offset in starts.items()])
            try:
                while unfinished:
                    message = reader.poll(_READ_SECONDS)
                    if message is None:
                        raise unreachable(self._settings)
                    error, partition = message.error(), partition_of(message)
                    if not error:
                        if partition in unfinished:
                            yield message
                    elif error.code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(partition)
                    elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # Reading needs no group.
                        raise KafkaException(error)
            finally:
                reader.unassign()

    def _require(self, right: str, topic: str) -> None:
        found = self._describe(topic, self._timeout, include_authorized_operations=True)
        granted = {operation.name for operation in (found and found.authorized_operations) or ()}
        if granted and granted.isdisjoint((right.upper(), "ALL")):
            raise denied(self._settings, right, f"the topic {topic}")

    def _open_reader(self) -> Consumer:
        if self._reader is None:
            # Most readings want a few messages, so little is fetched ahead.
            self._reader = connect(Consumer, consumer_config(self._settings) | {"queued.min.messages": 1_000})
        return self._reader

    def _partitions(self, topic: str) -> list[Partition]:
        found = self._admin.list_topics(topic, self._timeout).topics[topic]
        if found.error or not found.partitions:
            raise KafkaException(found.error or KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
        return [(topic, number) for number in sorted(found.partitions)]

    def _describe(self, topic: str, timeout: float, **options: bool) -> TopicDescription | None:
        def ask() -> TopicDescription:
            asked = self._admin.describe_topics(TopicCollection([topic]), request_timeout=timeout, **options)
            return asked[topic].result()  # type: ignore[no-any-return]

        return None if self.embedded else self._retrying(topic, ask, timeout)

    def _offsets(
        self, partitions: list[Partition], which: OffsetSpec, isolation: IsolationLevel = IsolationLevel.READ_COMMITTED
    ) -> dict[Partition, int]:
        def ask() -> dict[Partition, int]:
            asked = {TopicPartition(*partition): which for partition in partitions}
            answers = self._admin.list_offsets(asked, isolation_level=isolation, request_timeout=self._timeout)
            found = {(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}
            if min(found.values()) < 0:  # Where a leader did not answer, librdkafka gives this and no error.
                raise KafkaException(KafkaError(KafkaError._TRANSPORT))
            return found

        return self._retrying(partitions[0][0], ask) if partitions else {}

    def _retrying(self, topic: str, ask: Callable[[], Answer], timeout: float | None = None) -> Answer:
        """librdkafka does not ask again when a leader has moved."""
        deadline = time.monotonic() + (timeout or self._timeout)
        with self._asking("Describe", topic):
            while True:
                try:
                    return ask()
                except KafkaException as error:
                    if error.args[0].code() not in _LEADER_MOVING or time.monotonic() > deadline:
                        raise
                time.sleep(0.1)

    @contextmanager
    def _asking(self, right: str, topic: str) -> Iterator[None]:
        self._admin.poll(0)  # Renews a sign-in token.
        try:
            yield
        except KafkaException as error:
            self._admin.poll(0)  # Delivers the cause, if there is a better one than a time-out.
            raise self._errors.explain(error.args[0], right, topic) from None
        self._errors.forget()


def blame_open_transaction(topics: Topics, awaited: Mapping[Partition, int]) -> None:
    """Raise if an open transaction is why consumers cannot reach these offsets."""
    try:
        ends = topics.ends(awaited)
    except BrokerUnavailable:
        return
    for (topic, number), offset in awaited.items():
        if ends[topic, number] < offset:
            raise BrokerUnavailable(
                f"The write is in Kafka, behind another producer's open transaction in {topic} partition {number}. "
                "It will be learned when that ends, so do not send it again."
            )
