"""Finding where a partition's log diverges from the one that was learned.

A log that lost its tail is a prefix of the old one, perhaps followed by new messages. A recreated log is the case of
an empty prefix. Three kinds of evidence tell old messages from new:

1. Fingerprints of the last offsets learned. Exact, if the prefix reaches them.
2. Leader epochs. Exact within one topic's life, since Kafka raises the epoch whenever a leader restarts or changes.
3. Timestamps. A message later than all that were learned is new, but an earlier one may be new too.
"""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice, takewhile
from typing import NamedTuple

from confluent_kafka import Message

from consumers.fetching.fingerprints import (
    TRAIL_OFFSETS,
    advance,
    epoch_of,
    equals_last,
    offset_of,
    trail_start,
    was_learned,
)
from stream_rec.kafka.topics import Partition, Topics
from stream_rec.store.commit.offsets import Position

_DISORDER_OFFSETS = 10_000
"""How far on each side of the divergence timestamps are checked for order."""


class PartitionLog:
    """What the broker holds of one partition now."""

    def __init__(self, topics: Topics, partition: Partition, topic_checksum: int) -> None:
        self._topics = topics
        self._partition = partition
        self.topic_checksum = topic_checksum
        self.name = f"{partition[0]} partition {partition[1]}"
        self.start, self.end = topics.bounds(partition)

    def has_open_transaction(self) -> bool:
        return self._topics.high_watermarks([self._partition])[self._partition] > self.end

    def scan(self, start: int, end: int) -> Generator[Message]:
        start, end = max(start, self.start), min(end, self.end)
        if start >= end:
            return
        with closing(self._topics.read({self._partition: start})) as messages:
            for message in messages:
                if offset_of(message) < end:
                    yield message
                if offset_of(message) + 1 >= end:
                    return

    def first(self, count: int, start: int, end: int) -> list[Message]:
        with closing(self.scan(start, end)) as messages:
            return list(islice(messages, count))


class Divergence(NamedTuple):
    position: Position
    """After the last message that may have been learned."""
    certain: bool
    """If not, some messages before the position may be new."""


def is_intact(log: PartitionLog, position: Position) -> bool:
    """Whether the log just before the position still holds what was learned from it."""
    if position.offset > log.end:
        return False
    if position.last_offset < 0:
        return not _is_another_topic(log, position)
    # Only transaction markers and aborted messages lay between the last message and the position.
    held = log.first(2, position.last_offset, position.offset)
    return [was_learned(position, message) for message in held] == [True] * (position.last_offset >= log.start)


def find_divergence(log: PartitionLog, position: Position) -> Divergence:
    recent = log.first(TRAIL_OFFSETS + 1, trail_start(position), position.offset)
    old = list(takewhile(lambda message: was_learned(position, message), recent))
    # One short fingerprint can match by chance, so it alone does not prove that earlier messages are old.
    if len(old) > 1 or (old and (offset_of(old[0]) == log.start or equals_last(position, old[0]))):
        return Divergence(_after(log, position, offset_of(old[-1]) + 1), True)
    # A copy of a topic can hold the same messages at other offsets.
    shifted = any(equals_last(position, message) for message in recent)
    if (trail_start(position) <= log.start and not shifted) or _begins_later(log, position):
        return Divergence(_after(log, position, log.start), True)
    return _by_epoch_and_time(log, position, recent[len(old) :])


def _begins_later(log: PartitionLog, position: Position) -> bool:
    # One message dated in the future must not hide that a topic was recreated.
    use_last = _dated_ahead(position) and not _has_epochs(log, position)
    learned_until = position.last_time if use_last else position.newest_time
    return all(message.timestamp()[1] > learned_until for message in log.first(1, log.start, log.end))


def _by_epoch_and_time(log: PartitionLog, position: Position, unmatched: list[Message]) -> Divergence:
    """`unmatched` are messages whose fingerprints are not the ones learned at their offsets."""
    has_epochs = _has_epochs(log, position)

    def is_new(message: Message) -> bool:
        later_epoch = has_epochs and epoch_of(message) > position.leader_epoch
        return later_epoch or message.timestamp()[1] > position.newest_time

    end = min(position.offset, log.end)
    offset = _first_offset(log, is_new, _back_to_old(log, is_new, end) - _DISORDER_OFFSETS, end)
    certain = all(offset_of(message) >= offset for message in unmatched)
    if certain and not has_epochs:
        in_order = _first_offset(log, lambda message: not is_new(message), offset, end, _DISORDER_OFFSETS) == end
        certain = in_order and not _dated_ahead(position) and not _is_another_topic(log, position)
    if not certain:
        offset = _first_offset(log, is_new, offset, log.end)  # A copy can hold learned messages past the position.
    return Divergence(_after(log, position, offset), certain)


def _back_to_old(log: PartitionLog, is_new: Callable[[Message], bool], offset: int) -> int:
    """Step back in doubling strides to a message that may be old, so that a long log is not read whole."""
    stride = TRAIL_OFFSETS
    while offset > log.start and all(map(is_new, log.first(1, offset, log.end))):
        offset, stride = offset - stride, stride * 2
    return offset


def _first_offset(
    log: PartitionLog, test: Callable[[Message], bool], start: int, end: int, most: int | None = None
) -> int:
    """The offset of the first message that passes the test, or else `end`."""
    with closing(log.scan(start, end)) as messages:
        return next(map(offset_of, filter(test, islice(messages, most))), end)


def _after(log: PartitionLog, lost: Position, offset: int) -> Position:
    """The position at `offset` in the log as it is now."""
    before = list(log.scan(offset - TRAIL_OFFSETS, offset))
    return advance(Position(0, newest_time=lost.newest_time if offset > log.start else 0), before)._replace(
        offset=offset
    )


def _has_epochs(log: PartitionLog, position: Position) -> bool:
    return position.leader_epoch >= 0 and position.topic_checksum == log.topic_checksum != 0


def _is_another_topic(log: PartitionLog, position: Position) -> bool:
    return len({position.topic_checksum, log.topic_checksum} - {0}) == 2


def _dated_ahead(position: Position) -> bool:
    return position.newest_time > time.time() * 1000
