"""How far one side of each shard has taken each partition. Shards commit independently, so they may differ."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_rec.model.batch import Indices, Mask
from stream_rec.store.commit.offsets import (
    Origin,
    Partition,
    Position,
    parse_partition,
    partition_field,
    partition_id_of,
)
from stream_rec.store.commit.replays import Marks, mark_field
from stream_rec.store.commit.scripts import Refusal, ShardScript
from stream_rec.store.connection import Store, paired
from stream_rec.store.keys import SHARDS, Side

Moves = Mapping[Partition, Mapping[Position | None, Position]]
"""For each partition, the position that replaces each stored one."""

# Most shards are at the same position.
_encode, _summary = lru_cache(1_024)(Position.encode), lru_cache(1_024)(Position.summary)
_parse = lru_cache(1_024)(Position.parse)


class Reach(NamedTuple):
    """How far some partitions have been read, and how far that went into each replayed log."""

    positions: Mapping[Partition, Position] = MappingProxyType({})
    marks: Marks = MappingProxyType({})

    def then(self, later: "Reach") -> "Reach":
        return Reach({**self.positions, **later.positions}, later.marks or self.marks)


class Taken(dict[int, NDArray[np.int64]]):
    """The messages of a batch that shards have already, as each shard's offset by partition id. Usually empty."""

    def has(self, shard: int, origin: Origin) -> bool:
        return origin.partition_id in self and bool(origin.offset < self[origin.partition_id][shard])

    def mask(self, shards: Indices, partition_ids: Indices, offsets: NDArray[np.int64]) -> Mask:
        taken = np.zeros(len(shards), bool)
        for partition_id, ends in self.items():
            taken |= (partition_ids == partition_id) & (offsets < ends[shards])
        return taken


class Progress:
    def __init__(self, side: Side) -> None:
        self.side = side
        self._clear()

    def load(self, store: Store) -> None:
        self._clear()
        for shard, (stored,) in enumerate(store.on_each(lambda keys: [("HGETALL", keys.offsets[self.side])])):
            for field, text in paired(stored).items():
                self.stored[parse_partition(field)][shard] = _parse(text)

    def taken(self, began_at: Mapping[Partition, Position]) -> Taken:
        taken = Taken()
        for partition, start in began_at.items():
            reached = _offset(self.reached.positions.get(partition))
            ends = [max(_offset(position), reached) for position in self.stored[partition]]
            if max(ends) > start.offset:
                taken[partition_id_of(*partition)] = np.array(ends)
        return taken

    def fence(self, script: ShardScript, shard: int, partitions: Mapping[Partition, object]) -> None:
        """The shard refuses the script if another consumer has moved these offsets, or if it has lost our commits."""
        stored = {partition_field(partition): self.stored[partition][shard] for partition in partitions}
        starts = {field: _summary(position) if position else b"" for field, position in stored.items()}
        script.expect(Refusal.FENCED, script.keys.offsets[self.side], starts)

    def advance(self, script: ShardScript, shard: int, reach: Reach) -> None:
        """Call `confirm` once the shard has stored the script."""
        self.fence(script, shard, reach.positions)
        positions, marks = self._ahead_of(shard, reach)
        self._write(script, positions)
        fields = [mark_field(digest, partition[1]) for digest, partition in marks]
        script.set_fields(script.keys.marks[self.side], fields, [b"%d" % mark for mark in marks.values()])

    def confirm(self, shard: int, reach: Reach) -> None:
        positions, marks = self._ahead_of(shard, reach)
        self._stored_marks[shard] |= marks
        for partition, position in positions.items():
            self.stored[partition][shard] = position

    def move(self, script: ShardScript, shard: int, moves: Moves) -> None:
        """It counts on success, so `load` must follow a failure."""
        self.fence(script, shard, moves)
        moved = {partition: new for partition in moves if (new := moves[partition].get(self.stored[partition][shard]))}
        self._write(script, moved)
        for partition, position in moved.items():
            self.stored[partition][shard] = position

    def _clear(self) -> None:
        self.stored: defaultdict[Partition, list[Position | None]] = defaultdict(lambda: [None] * SHARDS)
        """By partition and shard."""
        self.reached = Reach()
        """What some shards' offsets do not show yet. On the users' side it is stored, and on the items' in memory."""
        self._stored_marks: list[dict[tuple[str, Partition], int]] = [{} for _ in range(SHARDS)]

    def _ahead_of(self, shard: int, reach: Reach) -> Reach:
        positions = {at: new for at, new in reach.positions.items() if new.offset > _offset(self.stored[at][shard])}
        stored = self._stored_marks[shard]
        marks = {log: mark for log, mark in reach.marks.items() if log[1] in positions and stored.get(log) != mark}
        return Reach(positions, marks)

    def _write(self, script: ShardScript, positions: Mapping[Partition, Position]) -> None:
        fields = list(map(partition_field, positions))
        script.set_fields(script.keys.offsets[self.side], fields, list(map(_encode, positions.values())))


def _offset(position: Position | None) -> int:
    return position.offset if position else 0
