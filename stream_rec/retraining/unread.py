"""The events that are on the topic but not learned yet. Consumers will learn them, so `fit` must not."""

import logging
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, suppress
from typing import NamedTuple

from confluent_kafka import Message

from stream_rec.contracts.event_rules import EventRules, trains
from stream_rec.contracts.messages import Yield, decode
from stream_rec.errors import BrokerUnavailable, Rejected
from stream_rec.kafka.topics import Partition, Topics, partition_of
from stream_rec.settings import Settings
from stream_rec.sources.decoder import SourceDecoders

log = logging.getLogger(__name__)

_BROKER_SECONDS = 2.0


class UnreadEvent(NamedTuple):
    partition: Partition
    offset: int
    user_id: str
    item_id: str
    rating: float
    weight: float
    time: float


def unread_events(
    settings: Settings, rules: EventRules, offsets: Mapping[Partition, int], fitted: Container[str]
) -> Iterator[UnreadEvent]:
    """All past `offsets`, but for replays of the logs whose digests are in `fitted`, which consumers will skip."""
    try:
        with closing(Topics(settings, _BROKER_SECONDS)) as topics, closing(SourceDecoders(settings)) as sources:
            starts = {}
            for partition in (
                partition for topic in settings.consumed_topics for partition in topics.partitions(topic)
            ):
                start, end = topics.bounds(partition)
                if (offset := max(offsets.get(partition, 0), start)) < end:
                    starts[partition] = offset
            for message in topics.read(starts):
                with suppress(Rejected):
                    source = sources.get(partition_of(message)[0])
                    made = source.decode(*source.contents(message), rules) if source else [decode(message.value())]
                    yield from _unread(message, made, rules, fitted)
    except BrokerUnavailable as fault:
        if offsets or "kafka" in settings.model_fields_set:
            raise BrokerUnavailable(
                f"Cannot tell which rows of the log also wait on the topic, so nothing was changed. {fault}"
            ) from None
        log.info("No broker is named, and no consumer has read one, so the log is not compared with a topic.")


def _unread(message: Message, made: list[Yield], rules: EventRules, fitted: Container[str]) -> list[UnreadEvent]:
    found = []
    for event in made:
        if "user_id" in event and not ("replay" in event and event["replay"][0] in fitted):
            event_type, rating, weight, time, *_ = rules.interpret(event, message.timestamp()[1] / 1000)
            if trains(event_type):
                ids = str(event["user_id"]), str(event["item_id"])
                found.append(UnreadEvent(partition_of(message), message.offset() or 0, *ids, rating, weight, time))
    return found
