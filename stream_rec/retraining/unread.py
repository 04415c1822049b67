"""The events that are on the topic but not learned yet. Consumers will learn them, so `fit` must not."""

import logging
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, suppress
from typing import NamedTuple

from stream_rec.contracts.event_rules import EventRules, trains
from stream_rec.contracts.messages import decode
from stream_rec.errors import BrokerUnavailable, Rejected
from stream_rec.kafka.topics import Partition, Topics, partition_of
from stream_rec.settings import Settings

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
        with closing(Topics(settings, _BROKER_SECONDS)) as topics:
            starts = {}
            for partition in (partition for topic in settings.topics for partition in topics.partitions(topic)):
                start, end = topics.bounds(partition)
                if (offset := max(offsets.get(partition, 0), start)) < end:
                    starts[partition] = offset
            for message in topics.read(starts):
                with suppress(Rejected):
                    event = decode(message.value())
                    if "user_id" not in event or ("replay" in event and event["replay"][0] in fitted):
                        continue
                    event_type, rating, weight, time, *_ = rules.interpret(event, message.timestamp()[1] / 1000)
                    if trains(event_type):
                        ids = str(event["user_id"]), str(event["item_id"])
                        yield UnreadEvent(partition_of(message), message.offset() or 0, *ids, rating, weight, time)
    except BrokerUnavailable as fault:
        if offsets or "kafka" in settings.model_fields_set:
            raise BrokerUnavailable(
                f"Cannot tell which rows of the log also wait on the topic, so nothing was changed. {fault}"
            ) from None
        log.info("No broker is named, and no consumer has read one, so the log is not compared with a topic.")
