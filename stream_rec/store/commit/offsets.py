"""How far each partition has been learned."""

from base64 import b64decode, b64encode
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
        return b"%d %d %d %d %d %d %d %b" % (*self[:-1], b64encode(self.trail))

    @classmethod
    def parse(cls, text: bytes) -> Self:
        fields = text.split(b" ")
        if len(fields) == 4:  # Format 1.
            fields += [fields[2], b"-1", b"0", b""]
        return cls._make([*map(int, fields[:-1]), b64decode(fields[-1])])


def partition_field(partition: Partition) -> str:
    return f"{partition[0]}:{partition[1]}"


def parse_positions(stored: dict[bytes, bytes]) -> dict[Partition, Position]:
    positions = {}
    for field, text in stored.items():
        topic, _, number = field.decode().rpartition(":")
        positions[topic, int(number)] = Position.parse(text)
    return positions
