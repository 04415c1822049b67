"""What a source's latest messages would become. It joins no group, and writes nothing."""

from contextlib import closing, suppress
from typing import Any

from confluent_kafka import Message

from stream_rec.config.sources import Source
from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import Rejected, Unavailable
from stream_rec.kafka.topics import Topics
from stream_rec.settings import Settings, StoredSettings
from stream_rec.sources.decoder import SourceDecoder
from stream_rec.sources.mapper import check_all
from stream_rec.store.connection import Store
from stream_rec.store.manifest import Manifest


def expected_rules(settings: Settings) -> EventRules:
    """Those that a consumer with these settings would have. A preview needs no Redis."""
    stored = None
    with suppress(Unavailable), closing(Store(settings)) as store:
        stored = store.manifest()
    return (stored or Manifest(settings=StoredSettings())).amended(settings).settings


def preview_source(
    topics: Topics, source: Source, settings: Settings, rules: EventRules, count: int
) -> list[dict[str, Any]]:
    """Oldest first."""
    assert source.topic
    bounds = {partition: topics.bounds(partition) for partition in topics.ensure(source.topic, "Read", creates=False)}
    # Transaction markers take offsets too.
    starts = {partition: max(start, end - 2 * count) for partition, (start, end) in bounds.items() if start < end}
    latest = sorted(topics.read(starts), key=lambda message: message.timestamp()[1])[-count:]
    with closing(SourceDecoder(source, settings)) as decoder:
        return [_outcome(decoder, message, rules) for message in latest]


def _outcome(decoder: SourceDecoder, message: Message, rules: EventRules) -> dict[str, Any]:
    value, key = decoder.contents(message)
    outcome: dict[str, Any] = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
    outcome |= {"message": (value or b"").decode(errors="backslashreplace"), "yields": [], "rejected": None}
    try:
        outcome["message"] = decoder.read(value)
        made = check_all(decoder.decode(value, key, rules), rules)
    except Rejected as error:
        return outcome | {"rejected": str(error)}
    return outcome | {
        "yields": [
            {name: value for name, value in each.items() if value is not None and name != "guarded"} for each in made
        ]
    }
