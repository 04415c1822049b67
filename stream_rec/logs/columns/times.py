"""Times as epoch seconds. Numbers and ISO times are read a column at a time, the rest by `contracts.times`."""

from collections.abc import Callable
from functools import partial

import polars as pl

from stream_rec.contracts.times import DIGITS_OF_A_DATE, LATEST_SECONDS, MILLISECONDS_FROM, read_spelled
from stream_rec.errors import StreamRecError

_AS_LONG_AS_A_DATE = r"^(\d{1,8}|\d{14})([.,]\d*)?$"
_SPREADSHEET_DAY_OF_1970 = 25_569

Parser = Callable[[pl.Series], pl.Series]


class TimeReader:
    """Reads one file's column, block by block, and remembers the order of day and month once a date has shown it."""

    def __init__(self, day_first: bool | None, milliseconds_from: float = MILLISECONDS_FROM) -> None:
        self._day_first = day_first
        self._milliseconds_from = milliseconds_from
        self._quick_parsers: list[Parser] = []

    def seconds(self, texts: pl.Series, lines: pl.Series, file: str) -> pl.Series:
        """Null where the text is no time. A time with no offset is UTC."""
        if not self._quick_parsers and texts.count():
            self._quick_parsers = [
                *_number_parsers(texts.drop_nulls(), self._milliseconds_from),
                _plain_iso,
                _zoned_iso,
            ]
        seconds = pl.repeat(None, len(texts), dtype=pl.Float64, eager=True)
        # The quick ways come first, and each sees only what is still unread.
        for parse in self._quick_parsers:
            if len(unread := (seconds.is_null() & texts.is_not_null()).arg_true()) == len(texts):
                seconds = parse(texts)
            elif len(unread):
                seconds.scatter(unread, parse(texts[unread]))
        if len(unread := (seconds.is_null() & texts.is_not_null()).arg_true()):
            seconds.scatter(unread, self._spelled(texts[unread], lines[unread], file))
        # These seconds go on the topic, where a larger number would pass for milliseconds.
        return seconds.round(6).clip(upper_bound=min(self._milliseconds_from - 1, LATEST_SECONDS))

    def _spelled(self, texts: pl.Series, lines: pl.Series, file: str) -> pl.Series:
        distinct = texts.unique()
        day_first, month_first = (
            texts.replace_strict(distinct, pl.Series(readings, dtype=pl.Float64), return_dtype=pl.Float64)
            for readings in zip(*map(read_spelled, distinct.to_list()), strict=True)
        )
        if self._day_first is None and day_first.null_count() != month_first.null_count():
            self._day_first = day_first.null_count() < month_first.null_count()
        if self._day_first is None and len(ambiguous := day_first.ne_missing(month_first).arg_true()):
            raise StreamRecError(
                f"{file}, line {lines[ambiguous[0]]}: in {texts[ambiguous[0]]!r} the day and the month are ambiguous. "
                "Give --day-first or --month-first"
            )
        return day_first if self._day_first else month_first


def _number_parsers(texts: pl.Series, milliseconds_from: float) -> list[Parser]:
    """What a number means can depend on the rest of its column."""
    sample = texts.gather_every(len(texts) // 1000 + 1)
    dates = sample.str.contains(DIGITS_OF_A_DATE).sum()
    if dates > 0.9 * len(sample):
        return []
    if _spreadsheet_days(sample).count() > 0.9 * len(sample):
        return [_spreadsheet_days]
    epoch = partial(_epoch, milliseconds_from=milliseconds_from)
    if dates < 0.9 * int(sample.str.contains(_AS_LONG_AS_A_DATE).sum()):  # A counter from 0 also reaches 20210129.
        return [epoch]
    return [lambda texts: epoch(texts).set(texts.str.contains(DIGITS_OF_A_DATE).fill_null(False), None)]


def _spreadsheet_days(texts: pl.Series) -> pl.Series:
    days = texts.str.extract(r"^([3-5]\d{4}([.,]\d+)?)$").str.replace(",", ".", literal=True).cast(pl.Float64)
    return ((days - _SPREADSHEET_DAY_OF_1970) * 86_400).round()


def _epoch(texts: pl.Series, milliseconds_from: float) -> pl.Series:
    """Seconds, or thousandths, millionths or billionths of one, as the size tells."""
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        numbers = texts.str.replace(r"^(\d{9,}),(\d+)$", "$1.$2").cast(pl.Float64, strict=False)
    if texts.str.contains("E+", literal=True).any():  # A spreadsheet has rounded it to a few digits.
        numbers = numbers.set(texts.str.contains(r"^\d(\.\d{1,7})?E\+").fill_null(False), None)
    number = pl.first()
    unit = pl.when(number < milliseconds_from).then(1.0)
    for size in (1e3, 1e6, 1e9):
        unit = unit.when(number < milliseconds_from * size).then(size)  # type: ignore[assignment]
    return numbers.to_frame().select(number / unit).to_series()


def _plain_iso(texts: pl.Series) -> pl.Series:
    bare = texts.str.strip_suffix("Z").str.strip_suffix(" UTC").str.replace("T", " ", literal=True)
    whole = bare.set(~bare.str.contains(r"^[0-9]{4}-").fill_null(False), None)  # %Y alone would take 29-01-21.
    return whole.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False).dt.epoch("us") / 1e6


def _zoned_iso(texts: pl.Series) -> pl.Series:
    whole = texts.str.extract(r"^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d{1,6})?[-+][01]\d(:?[0-5]\d)?)$")
    bare = whole.str.replace("T", " ", literal=True)
    microseconds = bare.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", strict=False).dt.epoch("us")
    return microseconds // 10**6 + microseconds % 10**6 / 1e6
