"""Hashes that must stay the same in every release, which those of Polars do not promise."""

import hashlib
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_rec.kafka.murmur2 import murmur2

Hashes = NDArray[np.uint64]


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
