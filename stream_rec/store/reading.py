"""Reading many values at once, even from a Redis that is full."""

from collections.abc import Callable, Sequence
from typing import Any

from stream_rec.errors import RedisFull
from stream_rec.store.connection import CHUNK, RedisClient, Store


def read_fields(store: Store, key: str, fields: Sequence[bytes | int]) -> list[bytes | None]:
    """Values of a hash, a chunk at a time."""
    with store.client() as client:
        return [
            value
            for start in range(0, len(fields), CHUNK)
            for value in client.hmget(key, fields[start : start + CHUNK])
        ]


def read_together(store: Store, queue: Callable[[RedisClient], object]) -> list[Any]:
    """The replies to the reads that `queue` puts on a pipeline, with no commit between any two."""
    try:
        with store.client() as client:
            queue(transaction := client.pipeline())
            return list(transaction.execute())
    except RedisFull:
        pass  # A full Redis may refuse even reads inside MULTI. It refuses most commits too, so a pipeline will do.
    while True:
        with store.client() as client:
            queue(reads := client.pipeline(transaction=False).get(store.keys.head))
            before, *replies, after = reads.get(store.keys.head).execute()
        if before == after:
            return list(replies)
