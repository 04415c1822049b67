"""The hash of Kafka's default partitioner."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

_MULTIPLIER = np.uint32(0x5BD1E995)
_KAFKA_SEED = np.uint32(0x9747B28C)
_TAIL_MASKS = np.array([0, 0xFF, 0xFFFF, 0xFFFFFF], np.uint32)


def murmur2(texts: pl.Series) -> NDArray[np.uint32]:
    """The hash by which Kafka's Java client picks a key's partition, for a whole column at once."""
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    data = texts.str.join("").item().encode() + bytes(4)
    word_at = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
    starts = np.cumsum(lengths) - lengths
    state = _KAFKA_SEED ^ lengths.astype(np.uint32)
    going, done = np.flatnonzero(lengths >= 4), 0
    while len(going):
        word = word_at[starts[going] + done] * _MULTIPLIER
        state[going] = state[going] * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER
        done += 4
        going = going[lengths[going] >= done + 4]
    left = lengths & 3
    tail = word_at[starts + lengths - left] & _TAIL_MASKS[left]
    state = np.where(left > 0, (state ^ tail) * _MULTIPLIER, state)
    state = (state ^ state >> 13) * _MULTIPLIER
    hashes: NDArray[np.uint32] = state ^ state >> 15
    return hashes
