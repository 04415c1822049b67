"""How far each replayed log has been learned.

A mark is the index of the last row that a partition has carried. It is committed with that partition's offset, so each
side of each shard has its own.
"""

from collections.abc import Mapping

from stream_rec.store.commit.offsets import Partition
from stream_rec.store.connection import Store
from stream_rec.store.keys import HOME, SIDES, Side

Marks = Mapping[tuple[str, Partition], int]
"""By log digest and partition."""

NOTHING = -1
EVERYTHING = 2**62


def mark_field(digest: str, partition: int) -> str:
    return f"{partition}:{digest}"


def fitted_field(digest: str) -> str:
    return f"fitted:{digest}"


def partition_count(store: Store, digest: str, partitions_now: int) -> int:
    """How many partitions this log is spread over: as many as at its first replay, so that its marks still hold."""
    field, logs = f"partitions:{digest}", store.home.logs
    return int(store.run({HOME: [("HSETNX", logs, field, partitions_now), ("HGET", logs, field)]})[HOME][1])


def learned_up_to(store: Store, digest: str, partition: int) -> int:
    """The index of the log's last row that every shard has from this partition."""
    if _is_fitted(store, digest):
        return EVERYTHING
    field = mark_field(digest, partition)
    marks = store.on_each(lambda keys: [("HGET", keys.marks[side], field) for side in SIDES])
    return min(int(mark or NOTHING) for own in marks for mark in own)


class ReplayMarks(dict[tuple[str, Partition], int]):
    """The marks as of the last message that a consumer has decoded."""

    def __init__(self, store: Store, lowest: Mapping[Partition, tuple[int, Side]]) -> None:
        """`lowest` names the shard and side from whose offset each partition is read."""
        self._store = store
        self._lowest = lowest

    def __missing__(self, log: tuple[str, Partition]) -> int:
        (digest, partition), store = log, self._store
        shard, side = self._lowest.get(partition, (HOME, "users"))
        mark = store.call(shard, "HGET", store.keys[shard].marks[side], mark_field(digest, partition[1]))
        self[log] = EVERYTHING if _is_fitted(store, digest) else int(mark or NOTHING)
        return self[log]


def _is_fitted(store: Store, digest: str) -> bool:
    """`fit` learns every row."""
    return bool(store.call(HOME, "HEXISTS", store.home.logs, fitted_field(digest)))
