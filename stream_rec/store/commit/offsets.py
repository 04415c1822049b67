"""How far each partition has been learned."""

import zlib
from base64 import b64decode, b64encode
from functools import cache
from typing import NamedTuple, Self

Partition = tuple[str, int]


class Position(NamedTuple):
    """The next offset to read, with evidence to check that the log before it is still the one that was learned."""

    offset: int
    last_offset: int = -1
    """The offset of the last message learned, whose time and checksum follow. Times are Kafka's, in milliseconds."""
    last_time: int = 0
    last_checksum: int = 0
    newest_time: int = 0
    """The latest time of any message learned."""
    leader_epoch: int = -1
    topic_checksum: int = 0
    """The checksum of the topic's id, or zero where the broker gives none."""
    trail: bytes = b""
    """A short fingerprint for each of the last offsets, up to `last_offset`."""

    def encode(self) -> bytes:
        return self.summary() + b64encode(self.trail)

    def summary(self) -> bytes:
        """The start of its stored form, which is enough to tell it from any other."""
        return b"%d %d %d %d %d %d %d " % self[:-1]

    @classmethod
    def parse(cls, text: bytes) -> Self:
        fields = text.split(b" ")
        return cls._make([*map(int, fields[:-1]), b64decode(fields[-1])])


class Origin(NamedTuple):
    """Where a message lies in the topics, and when it reached them."""

    partition_id: int
    offset: int
    arrival: float


@cache
def partition_id_of(topic: str, partition: int) -> int:
    """A positive number that stands for a partition, and fits in a user's row."""
    return (zlib.crc32(topic.encode()) + partition) % (2**31 - 1) + 1


def partition_field(partition: Partition) -> str:
    return f"{partition[0]}:{partition[1]}"


def parse_partition(field: bytes) -> Partition:
    topic, _, number = field.decode().rpartition(":")
    return topic, int(number)
