"""Hashes that must stay the same in every release, which those of Polars do not promise."""

import hashlib
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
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


def hash_rows(rows: pl.DataFrame) -> Hashes:
    """A hash of what each event says. It is never 0, which is left to stand for a bad row."""
    texts = [murmur2(rows[name].fill_null("")).astype(np.uint64) for name in ("user", "item", "type")]
    numbers = [rows[name].fill_null(np.inf).to_numpy() for name in ("time", "rating", "weight", "dwell_seconds")]
    hashes = np.zeros(len(rows), np.uint64)
    for field in (*texts, *(number.view(np.uint64) for number in numbers)):
        hashes = (hashes ^ field) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> 32
    return np.maximum(hashes, np.uint64(1))


def digest_of(chunks: Iterable[Hashes]) -> str:
    """Names a sequence of rows, however it is cut into chunks. It is short because every message carries it."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk.astype("<u8").tobytes())
    return digest.hexdigest()[:16]
