"""Where to start reading a partition, given what Redis says and what the broker still has."""

import logging
import zlib
from collections.abc import Mapping
from contextlib import closing
from itertools import islice

from confluent_kafka import Message

from stream_rec.errors import StreamRecError
from stream_rec.kafka.topics import Partition, Topics, partition_of
from stream_rec.store.offsets import Position

log = logging.getLogger(__name__)


def position_after(message: Message) -> Position:
    offset = message.offset() or 0
    return Position(offset + 1, offset, message.timestamp()[1], zlib.crc32(message.value() or b""))


def replaced(topics: Topics, positions: Mapping[Partition, Position]) -> set[Partition]:
    """The partitions whose log is not the one in which we reached these positions."""
    bounds = {partition: topics.bounds(partition) for partition in positions}
    found = {partition for partition, position in positions.items() if position.offset > bounds[partition][1]}
    witnessed = {
        partition: position.witness_offset
        for partition, position in positions.items()
        if bounds[partition][0] <= position.witness_offset < bounds[partition][1]
    }
    for message in (m for p, o in witnessed.items() for m in _first(topics, p, o)):
        witness, position = position_after(message), positions[partition_of(message)]
        # Compaction may have removed the witness. Another message at its very offset means another log.
        if witness.witness_offset == position.witness_offset and witness[1:] != position[1:]:
            found.add(partition_of(message))
    return found


def place(topics: Topics, stored: Mapping[Partition, Position | None], skip_expired: bool) -> dict[Partition, Position]:
    """The position at which each partition goes on. Raises where going on would lose or repeat events."""
    places = {partition: position or Position(0) for partition, position in stored.items()}
    strangers = replaced(topics, places)
    for partition, position in places.items():
        low, _ = topics.bounds(partition)
        name = f"{partition[0]} partition {partition[1]}"
        if partition in strangers:
            if not (skip_expired or _all_newer(topics, partition, low, position)):
                raise StreamRecError(
                    f"{name} no longer holds the last event learned, at offset {position.witness_offset}, but holds "
                    "older ones: it was truncated or copied. Run `stream-rec restore` with a backup that matches it, "
                    "or pass --skip-expired to learn all that it holds."
                )
            log.warning("%s was recreated. Reading it from its start.", name)
            position = Position(0)
        if position.offset < low:
            if not skip_expired:
                raise StreamRecError(
                    f"Offsets {position.offset} to {low - 1} of {name} expired before they were learned. Run "
                    "`stream-rec restore` with a later backup, or pass --skip-expired to go on from what is left."
                )
            log.warning("Skipping expired offsets %d to %d of %s.", position.offset, low - 1, name)
            position = Position(low)
        places[partition] = position
    return places


def _first(topics: Topics, partition: Partition, offset: int) -> list[Message]:
    with closing(topics.read({partition: offset})) as messages:
        return list(islice(messages, 1))


def _all_newer(topics: Topics, partition: Partition, low: int, position: Position) -> bool:
    """Whether the partition begins after the last event that we learned, so that none of it can be a repeat."""
    first = _first(topics, partition, low)
    return all(message.timestamp()[1] > position.witness_time for message in first)
