"""Rows are numbers here, as their hashes are, with 0 for a bad row."""

import numpy as np
import pytest

from stream_rec.logs.replay.segments import split_log

ROWS = np.random.default_rng(0).integers(1, 2**64, 3000, np.uint64).tolist()
OLD, MORE = ROWS[:2000], ROWS[2000:]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("stream_rec.logs.replay.segments._CHUNK_ROWS", 700)


def replays(*logs, timed=True):
    """Replay each in turn. Gives the rows that the last one sends as new, and whether it is refused."""
    known = []
    for rows in logs:
        hashes = np.array(rows, np.uint64)
        split = split_log(hashes, known, timed)
        known += [split.new] if split.new else []
    is_new = (split.labels == len(split.segments) - 1) & (hashes != 0) & bool(split.new)
    return hashes[is_new].tolist(), bool(split.overlaps)


def spoiled(rows, *places):
    return [0 if place in places else row for place, row in enumerate(rows)]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    ("logs", "new"),
    [
        ([OLD, OLD], []),
        ([OLD, MORE], MORE),
        ([OLD, OLD + MORE], MORE),
        ([OLD, MORE + OLD], MORE),
        ([OLD, MORE, MORE + OLD], []),
        ([OLD, OLD + MORE, OLD + MORE], []),
        ([spoiled(OLD, 5, 900), spoiled(OLD, 5, 900)], []),
        ([spoiled(OLD, 5), OLD[:5] + OLD[6:]], []),
        ([spoiled(OLD, 0, 900, 1999), OLD + MORE], [OLD[0], OLD[900], OLD[1999], *MORE]),
        ([spoiled(OLD, 5, 900), spoiled(OLD, 900), OLD], [OLD[900]]),
        ([spoiled(OLD, 5, 900), spoiled(OLD, 900), OLD, OLD], []),
    ],
)
def test_only_new_rows_are_new(logs, new, timed):
    assert replays(*logs, timed=timed) == (new, False)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    "changed", [OLD[:-1], OLD[::-1], [*OLD[:900], 7, *OLD[901:]], [*OLD[:900], 7, *OLD[900:]], OLD + OLD]
)
def test_other_changes_are_refused(changed, timed):
    assert replays(OLD, changed, timed=timed)[1]


@pytest.mark.parametrize("segment", [OLD[:10], OLD[-10:] + MORE, OLD[800:1100]])
def test_an_excerpt_of_a_log_with_times_is_refused(segment):
    assert replays(OLD, segment)[1]


def test_some_equal_rows_without_times_are_real_repeats():
    assert replays(OLD, OLD[:300] + MORE, timed=False) == (OLD[:300] + MORE, False)
