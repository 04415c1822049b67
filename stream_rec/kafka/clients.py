"""librdkafka settings for our clients. The user's `kafka_options` pass through to all of them."""

import logging
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from pydantic import SecretStr

from stream_rec.errors import StreamRecError
from stream_rec.kafka.msk import iam_config
from stream_rec.settings import Settings

Config = dict[str, Any]
KafkaClient = TypeVar("KafkaClient", AdminClient, Consumer, Producer)

FETCHED_BYTES = 16 * 1024 * 1024
"""About the most that a consumer fetches ahead, and the most that it takes for one batch."""

_EXACTLY_ONCE: Config = {
    "enable.auto.commit": False,
    "auto.offset.reset": "error",  # An offset out of range would otherwise skip events in silence.
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "fetch.error.backoff.ms": 1_000,  # This pause tells `TopicWatch` to check for a recreated topic.
}
"""`kafka_options` cannot override these, since exactly-once learning depends on them."""

library_log = logging.getLogger("librdkafka")
# It repeats itself many times a second while a broker is away. We report such faults once, in our own words.
library_log.setLevel(logging.CRITICAL)


def admin_config(settings: Settings) -> Config:
    return _config(settings, {"metadata.max.age.ms": 1_000})  # So that it soon forgets a leader that has moved.


def producer_config(settings: Settings) -> Config:
    ours = {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",  # Java's partitioner, which most other producers use.
        "compression.type": "lz4",
    }
    return _config(settings, ours)


def consumer_config(settings: Settings) -> Config:
    ours = {
        "group.id": settings.group,
        "fetch.wait.max.ms": settings.deployment.fetch_wait_milliseconds,
        "fetch.queue.backoff.ms": 10,  # The default of a second starves a consumer that has a backlog.
        "queued.max.messages.kbytes": FETCHED_BYTES // 1024,
    }
    if settings.kafka_options.get("group.protocol") == SecretStr("consumer"):
        # Under KIP-848 the broker assigns partitions and times sessions, and the client refuses settings for them.
        return _config(settings, ours) | _EXACTLY_ONCE
    ours |= {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1_000}
    return _config(settings, ours) | _EXACTLY_ONCE | {"partition.assignment.strategy": "cooperative-sticky"}


def connect(kind: type[KafkaClient], config: Config) -> KafkaClient:
    try:
        return kind(config)
    except KafkaException as error:
        raise StreamRecError(f"Bad setting: kafka_options: {error.args[0].str()}") from None


def _config(settings: Settings, ours: Config) -> Config:
    common = {
        "bootstrap.servers": settings.kafka,
        "client.id": "stream-rec",
        "logger": library_log,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1_000,
        "topic.metadata.refresh.interval.ms": 10_000,  # How soon added partitions are found.
    }
    theirs = {
        name: value.get_secret_value() if isinstance(value, SecretStr) else value
        for name, value in settings.kafka_options.items()
    }
    if "debug" in theirs:
        library_log.setLevel(logging.DEBUG)
    if settings.kafka_aws_region:
        common |= iam_config(settings.kafka_aws_region)
    return common | ours | theirs
