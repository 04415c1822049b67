"""Telling the rows of a log that earlier replays sent from those that are new.

Consumers know a row by a digest and its place under that digest, so one changed row would make a whole log new. We
therefore look for each earlier part inside the log, and send it under its old digest. The rest is a new part.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_rec.logs.hashing import Hashes, digest_of
from stream_rec.store.log_parts import LogPart

Mask = NDArray[np.bool_]
_PIECE_ROWS = 1_000_000
_EDGE_SAMPLES = 4
_SPREAD_SAMPLES = 120
_TELLING_SAMPLES = 3
"""One or two equal rows in two logs with times may be real repeats."""


@dataclass(frozen=True)
class Split:
    parts: list[LogPart]
    labels: NDArray[np.unsignedinteger]
    """For each accepted row in file order, its index in `parts`."""
    new: LogPart | None
    """The last of `parts`, if some rows belong to no earlier one."""
    overlaps: LogPart | None
    """An earlier part that seems to have rows in the new one."""


def split_log(hashes: Hashes, known: Sequence[LogPart], timed: bool) -> Split:
    """`hashes` has one for each row in file order, with 0 for a bad row."""
    free = hashes != 0
    labels = np.zeros(len(hashes), np.min_scalar_type(len(known)))
    present = _present(hashes, free, [part.samples[0] for part in known])
    found: list[LogPart] = []
    for part in known:
        if part.samples[0] in present and (rows := _locate(part, hashes, free)) is not None:
            labels[rows], free[rows] = len(found), False
            found.append(part)
    if not free.any():
        return Split(found, labels, None, None)
    labels[free] = len(found)
    new = _describe(hashes, free, len(known))
    present = _present(hashes, free, [sample for part in known for sample in part.samples])
    for part in known:
        samples = set(part.samples)
        # Without times, equal rows are everyday repeats, so only most of the samples tell.
        telling = min(_TELLING_SAMPLES, len(samples)) if timed else len(samples) // 2 + 1
        if len(samples & present) >= telling:
            return Split([*found, new], labels, new, part)
    return Split([*found, new], labels, new, None)


def _pieces(hashes: Hashes, rows: Mask) -> Iterator[Hashes]:
    for start in range(0, len(hashes), _PIECE_ROWS):
        yield hashes[start : start + _PIECE_ROWS][rows[start : start + _PIECE_ROWS]]


def _present(hashes: Hashes, rows: Mask, wanted: list[int]) -> set[int]:
    if not wanted:
        return set()
    among = pl.Series(wanted, dtype=pl.UInt64).implode()
    columns = map(pl.Series, _pieces(hashes, rows))
    return {found for column in columns for found in column.filter(column.is_in(among)).unique()}


def _locate(part: LogPart, hashes: Hashes, free: Mask) -> Mask | None:
    """The part's rows, whether the bad rows between them have since been kept, deleted or mended."""
    start = int(np.argmax(free & (hashes == np.uint64(part.samples[0]))))
    holes = np.unpackbits(np.frombuffer(zlib.decompress(part.holes), np.uint8))[: len(hashes) - start].view(bool)
    for mended in (False, True):
        rows = free.copy()
        rows[:start] = False
        if mended:
            rows[start : start + len(holes)][holes] = False
        _keep_first(rows, part.rows)
        if digest_of(_pieces(hashes, rows)) == part.digest:
            return rows
    return None


def _keep_first(rows: Mask, count: int) -> None:
    for start in range(0, len(rows), _PIECE_ROWS):
        chosen = start + np.flatnonzero(rows[start : start + _PIECE_ROWS])
        rows[chosen[count:]] = False
        count = max(count - len(chosen), 0)


def _describe(hashes: Hashes, rows: Mask, number: int) -> LogPart:
    first = last = smallest = np.zeros(0, np.uint64)
    for piece in _pieces(hashes, rows):
        first = np.concatenate([first, piece[:_EDGE_SAMPLES]])[:_EDGE_SAMPLES]
        last = np.concatenate([last, piece[-_EDGE_SAMPLES:]])[-_EDGE_SAMPLES:]
        # The smallest hashes are a fair sample of the rows.
        smallest = np.concatenate([smallest, np.sort(piece)[:_SPREAD_SAMPLES]])
    return LogPart(
        digest=digest_of(_pieces(hashes, rows)),
        number=number,
        rows=np.count_nonzero(rows),
        holes=zlib.compress(np.packbits(hashes[np.argmax(rows) :] == 0).tobytes()),
        samples=np.concatenate([first, last, np.unique(smallest)[:_SPREAD_SAMPLES]]).tolist(),
    )
