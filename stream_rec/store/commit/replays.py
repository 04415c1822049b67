"""How far each replayed log has been learned."""

from stream_rec.store.connection import Store

NOTHING = -1
EVERYTHING = 2**62


def mark_field(digest: str, partition: int | str) -> str:
    return f"mark:{partition}:{digest}"


def fitted_field(digest: str) -> str:
    return f"fitted:{digest}"


def partition_count(store: Store, digest: str, partitions_now: int) -> int:
    """How many partitions this log is spread over: as many as at its first replay, so that its marks still hold."""
    field = f"partitions:{digest}"
    with store.client() as client:
        transaction = client.pipeline().hsetnx(store.keys.replays, field, partitions_now)
        return int(transaction.hget(store.keys.replays, field).execute()[1])


def learned_up_to(store: Store, digest: str, partition: int) -> int:
    """The index of the log's last row learned from this partition. `fit` learns every row."""
    with store.client() as client:
        mark, fitted = client.hmget(store.keys.replays, mark_field(digest, partition), fitted_field(digest))
    return EVERYTHING if fitted else int(mark or NOTHING)
