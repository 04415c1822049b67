"""When each field of an item or a user was last written, so that the order of arrival does not matter."""

from typing import NamedTuple, Self

import msgpack


class Stamp(NamedTuple):
    arrival: float
    partition_id: int
    """The partition that the write came from."""

    def follows(self, other: "Stamp") -> bool:
        """Within a partition the later message wins, whatever its producer's clock says."""
        return self.partition_id == other.partition_id or self > other


class Stamps(dict[str, Stamp]):
    def encode(self) -> bytes:
        return bytes(msgpack.packb(self)) if self else b""

    @classmethod
    def parse(cls, packed: bytes | None) -> Self:
        return cls({name: Stamp(*stamp) for name, stamp in msgpack.unpackb(packed).items()} if packed else {})

    def accept(self, name: str, stamp: Stamp) -> bool:
        """Whether a new write of this field replaces the last one. If so, it is noted."""
        last = self.get(name, stamp)
        if accepted := stamp.follows(last):
            self[name] = max(stamp, last)
        return accepted
