"""What a column's values look like. Each test takes text, and passes if nine in ten of a sample do."""

import re
from collections.abc import Callable

import polars as pl

from stream_rec.contracts import limits
from stream_rec.contracts.event_rules import is_built_in
from stream_rec.contracts.item_rows import truth_of
from stream_rec.contracts.times import DIGITS_OF_A_DATE, epoch_seconds, read_spelled
from stream_rec.logs.columns.checks import NO_VALUE

SAMPLE_ROWS = 1_000
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", re.ASCII)
_EPOCH_SECONDS = (8e8, 2.2e9)
"""From 1995 to 2039."""


def _sample(column: pl.Series) -> list[str]:
    given = column.drop_nulls()
    return [text for text in given.gather_every(len(given) // 100 + 1).to_list() if text not in NO_VALUE]


def _mostly(column: pl.Series, test: Callable[[str], object], share: float = 0.9) -> bool:
    sample, failures = _sample(column), 0
    for text in sample:
        failures += not test(text)
        if failures > (1 - share) * len(sample) + 1e-9:
            return False
    return bool(sample)


def _numbers(column: pl.Series) -> list[float]:
    return [float(text.replace(",", ".")) for text in _sample(column) if _NUMBER.fullmatch(text)]


def _is_date(text: str) -> bool:
    return not _NUMBER.fullmatch(text) and read_spelled(text) != (None, None)


def _is_time(text: str) -> bool:
    if not _NUMBER.fullmatch(text):
        return _is_date(text)
    seconds = epoch_seconds(float(text.replace(",", ".")))
    return bool(re.match(DIGITS_OF_A_DATE, text)) or _EPOCH_SECONDS[0] < seconds < _EPOCH_SECONDS[1]


def are_dates(column: pl.Series) -> bool:
    """Written out, so that they cannot be ids. `12-5-33` could be."""
    return _mostly(column, lambda text: re.search(r"(19|20)\d\d|:", text) and _is_date(text))


def are_times(column: pl.Series) -> bool:
    return _mostly(column, _is_time)


def are_all_times(column: pl.Series) -> bool:
    """For a column whose name says so, in which a spreadsheet's count of days is a time too."""
    texts = [text for text in column.drop_nulls().unique() if text not in NO_VALUE]
    return bool(texts) and (all(map(_is_time, texts)) or all(map(re.compile(r"[3-5]\d{4}([.,]\d+)?").fullmatch, texts)))


def could_be_times(column: pl.Series) -> bool:
    """Small numbers may be a counter, or a spreadsheet's days."""
    return _mostly(column, lambda text: _NUMBER.fullmatch(text) or _is_date(text), 0.5)


def are_durations(column: pl.Series) -> bool:
    numbers = _numbers(column)
    return len(numbers) >= 20 and max(numbers) < 30_000 and numbers != sorted(numbers)


def are_clocks(column: pl.Series) -> bool:
    return _mostly(column, re.compile(r"\d\d?:\d\d").match)


def are_types(column: pl.Series) -> bool:
    return _mostly(column, is_built_in, 0.5)


def are_numbers(column: pl.Series) -> bool:
    return _mostly(column, _NUMBER.fullmatch)


def are_counts(column: pl.Series) -> bool:
    return _mostly(column, re.compile(r"\d+(\.0)?").fullmatch, 1)


def are_large_counts(column: pl.Series) -> bool:
    return are_counts(column) and column.cast(pl.Float64, strict=False).gt(limits.WEIGHT).any()


def are_ratings(column: pl.Series) -> bool:
    """Prices, times and play counts are numbers too. Most of the last are small, with a long tail."""
    numbers = _numbers(column)
    has_tail = (
        len(set(numbers)) > 11 and max(numbers) > 20 and sum(number <= 2 for number in numbers) > len(numbers) / 2
    )
    is_small = sum(abs(number) <= 100 for number in numbers) >= 0.9 * len(numbers)
    return _mostly(column, _NUMBER.fullmatch, 0.5) and is_small and not has_tail


def are_truths(column: pl.Series) -> bool:
    return _mostly(column, lambda text: truth_of(text) is not None)


def are_names(column: pl.Series) -> bool:
    """Whether they could be ids, titles or categories."""
    return not (_mostly(column, lambda text: text.lower() in ("true", "false")) or are_dates(column))


def has_many_placeholders(column: pl.Series) -> bool:
    """One `NA` may be someone's id. Many stand for everyone who is not signed in."""
    return column.is_in(NO_VALUE).sum() > max(len(column) / 10, 5)


def are_row_numbers(column: pl.Series) -> bool:
    return len(column) > 5 and column.to_list() in ([str(at + first) for at in range(len(column))] for first in (0, 1))


def distinct_share(column: pl.Series) -> float:
    return column.drop_nulls().n_unique() / len(column) if len(column) else 1.0
