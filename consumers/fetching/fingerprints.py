"""Fingerprints of the last messages learned, to tell them from other messages at the same offsets.

A `Position` stores them as its `trail`.
"""

import zlib
from collections.abc import Sequence
from operator import itemgetter

from confluent_kafka import Message

from stream_rec.store.commit.offsets import Position

TRAIL_OFFSETS = 256
_WIDTH = 2
"""Bytes in a fingerprint. Zero stands for an offset with no message."""


def offset_of(message: Message) -> int:
    return message.offset() or 0


def epoch_of(message: Message) -> int:
    epoch = message.leader_epoch()
    return -1 if epoch is None else epoch


def topic_checksum(topic_id: str | None) -> int:
    return zlib.crc32(topic_id.encode()) if topic_id else 0


def advance(position: Position, messages: Sequence[Message]) -> Position:
    """The position after these next messages of its partition."""
    if not messages:
        return position
    last = messages[-1]
    end = offset_of(last) + 1
    added = min(end - 1 - position.last_offset, TRAIL_OFFSETS)
    trail = bytearray(position.trail + bytes(added * _WIDTH))[-TRAIL_OFFSETS * _WIDTH :]
    for message in messages[-TRAIL_OFFSETS:]:
        if (start := len(trail) - (end - offset_of(message)) * _WIDTH) >= 0:
            trail[start : start + _WIDTH] = _fingerprint(message)
    newest = max(position.newest_time, max(map(itemgetter(1), map(Message.timestamp, messages))))
    return Position(end, end - 1, *_signature(last), newest, epoch_of(last), position.topic_checksum, bytes(trail))


def trail_start(position: Position) -> int:
    """The first offset that `was_learned` can judge."""
    return position.last_offset - max(len(position.trail) // _WIDTH - 1, 0)


def was_learned(position: Position, message: Message) -> bool:
    behind = position.last_offset - offset_of(message)
    if behind <= 0:
        return behind == 0 and equals_last(position, message)
    start = len(position.trail) - (behind + 1) * _WIDTH
    return start >= 0 and position.trail[start : start + _WIDTH] == _fingerprint(message)


def equals_last(position: Position, message: Message) -> bool:
    """Whether the message has the time and value of the last one learned, at whatever offset."""
    return _signature(message) == (position.last_time, position.last_checksum)


def _signature(message: Message) -> tuple[int, int]:
    return message.timestamp()[1], zlib.crc32(message.value() or b"")


def _fingerprint(message: Message) -> bytes:
    checksum = zlib.crc32(message.value() or b"", message.timestamp()[1] & 0xFFFFFFFF)
    return (checksum % 0xFFFF + 1).to_bytes(_WIDTH)
