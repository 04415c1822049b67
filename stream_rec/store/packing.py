"""Between arrays of records and Redis values, in bulk."""

from collections.abc import Iterable, Sequence
from itertools import chain, compress
from operator import not_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_rec.store.connection import RedisClient

Indices = NDArray[np.int32]
Rows = NDArray[Any]

NO_INDICES: Indices = np.empty(0, "<i4")


def pack(rows: Rows, chosen: Indices | slice = slice(None)) -> list[bytes]:
    # Chosen as bare bytes, which NumPy copies far faster than records.
    values: list[bytes] = rows.view(f"V{rows.dtype.itemsize}")[chosen].tolist()
    return values


def pack_runs(entries: Rows, lengths: Rows) -> list[bytes]:
    """One value for each run of `lengths` entries."""
    data = entries.tobytes()
    ends = (np.cumsum(lengths, dtype=np.int64) * entries.dtype.itemsize).tolist()
    return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def unpack(values: Iterable[bytes | None], dtype: np.dtype[Any]) -> Rows:
    """The values that exist, end to end. Writable, since Numba compiles again for read-only arrays."""
    return np.frombuffer(bytearray().join(filter(None, values)), dtype)


def present(values: Sequence[bytes | None]) -> NDArray[np.bool_]:
    return np.fromiter(map(bool, values), bool, len(values))


def get_fields(pipeline: RedisClient, key: str, fields: Sequence[Any]) -> None:
    """Queue an HMGET. With no fields the reply is empty too, so that every call has one reply."""
    if fields:
        pipeline.execute_command("HMGET", key, *fields)
    else:
        pipeline.echo("")


def set_fields(pipeline: RedisClient, key: str, fields: Sequence[Any], values: Sequence[bytes | None]) -> None:
    """Queue the writes. An empty value deletes its field."""
    if not all(values):
        pipeline.execute_command("HDEL", key, *compress(fields, map(not_, values)))
    if any(values):
        kept = compress(zip(fields, values, strict=True), values)
        pipeline.execute_command("HSET", key, *chain.from_iterable(kept))
