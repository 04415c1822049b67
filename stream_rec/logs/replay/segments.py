"""Telling the rows of a log that earlier replays sent from those that are new.

Consumers identify a row by its log's digest and its index there, so one changed row would make a whole log new. We
therefore look for each earlier segment inside the log, and send it under its old digest. The rest is a new segment.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_rec.logs.hashing import Hashes, digest_of
from stream_rec.store.commit.log_segments import LogSegment

Mask = NDArray[np.bool_]
_CHUNK_ROWS = 1_000_000
_EDGE_SAMPLES = 4
_SPREAD_SAMPLES = 120
_CONCLUSIVE_SAMPLES = 3
"""One or two equal rows in two logs with times may be real repeats."""


@dataclass(frozen=True)
class Segmentation:
    segments: list[LogSegment]
    labels: NDArray[np.unsignedinteger]
    """For each accepted row in file order, its index in `segments`."""
    new: LogSegment | None
    """The last of `segments`, if some rows belong to no earlier one."""
    overlaps: LogSegment | None
    """An earlier segment that seems to have rows in the new one."""


def split_log(hashes: Hashes, known: Sequence[LogSegment], timed: bool) -> Segmentation:
    """`hashes` has one for each row in file order, with 0 for a bad row."""
    free = hashes != 0
    labels = np.zeros(len(hashes), np.min_scalar_type(len(known)))
    present = _present(hashes, free, [segment.samples[0] for segment in known])
    found: list[LogSegment] = []
    for segment in known:
        if segment.samples[0] in present and (rows := _locate(segment, hashes, free)) is not None:
            labels[rows], free[rows] = len(found), False
            found.append(segment)
    if not free.any():
        return Segmentation(found, labels, None, None)
    labels[free] = len(found)
    new = _describe(hashes, free, len(known))
    present = _present(hashes, free, [sample for segment in known for sample in segment.samples])
    for segment in known:
        samples = set(segment.samples)
        # Without times, equal rows are ordinary repeats, so most of the samples must match.
        conclusive = min(_CONCLUSIVE_SAMPLES, len(samples)) if timed else len(samples) // 2 + 1
        if len(samples & present) >= conclusive:
            return Segmentation([*found, new], labels, new, segment)
    return Segmentation([*found, new], labels, new, None)


def _chunks(hashes: Hashes, rows: Mask) -> Iterator[Hashes]:
    for start in range(0, len(hashes), _CHUNK_ROWS):
        yield hashes[start : start + _CHUNK_ROWS][rows[start : start + _CHUNK_ROWS]]


def _present(hashes: Hashes, rows: Mask, wanted: list[int]) -> set[int]:
    if not wanted:
        return set()
    among = pl.Series(wanted, dtype=pl.UInt64).implode()
    columns = map(pl.Series, _chunks(hashes, rows))
    return {found for column in columns for found in column.filter(column.is_in(among)).unique()}


def _locate(segment: LogSegment, hashes: Hashes, free: Mask) -> Mask | None:
    """The segment's rows, whether the bad rows between them have since been kept, deleted or corrected."""
    start = int(np.argmax(free & (hashes == np.uint64(segment.samples[0]))))
    holes = np.unpackbits(np.frombuffer(zlib.decompress(segment.holes), np.uint8))[: len(hashes) - start].view(bool)
    for retried in (False, True):
        rows = free.copy()
        rows[:start] = False
        if retried:
            rows[start : start + len(holes)][holes] = False
        _keep_first(rows, segment.rows)
        if digest_of(_chunks(hashes, rows)) == segment.digest:
            return rows
    return None


def _keep_first(rows: Mask, count: int) -> None:
    for start in range(0, len(rows), _CHUNK_ROWS):
        chosen = start + np.flatnonzero(rows[start : start + _CHUNK_ROWS])
        rows[chosen[count:]] = False
        count = max(count - len(chosen), 0)


def _describe(hashes: Hashes, rows: Mask, number: int) -> LogSegment:
    first = last = smallest = np.zeros(0, np.uint64)
    for chunk in _chunks(hashes, rows):
        first = np.concatenate([first, chunk[:_EDGE_SAMPLES]])[:_EDGE_SAMPLES]
        last = np.concatenate([last, chunk[-_EDGE_SAMPLES:]])[-_EDGE_SAMPLES:]
        # The smallest hashes are a fair sample of the rows.
        smallest = np.concatenate([smallest, np.sort(chunk)[:_SPREAD_SAMPLES]])
    return LogSegment(
        digest=digest_of(_chunks(hashes, rows)),
        number=number,
        rows=np.count_nonzero(rows),
        holes=zlib.compress(np.packbits(hashes[np.argmax(rows) :] == 0).tobytes()),
        samples=np.concatenate([first, last, np.unique(smallest)[:_SPREAD_SAMPLES]]).tolist(),
    )
