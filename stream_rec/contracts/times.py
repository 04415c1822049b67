"""From times as people write them to epoch seconds, for messages and files alike. A time with no offset is UTC."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

MILLISECONDS_FROM = 1e11
"""As seconds this is the year 5138, and as milliseconds 1973. Each finer unit begins a thousand times higher."""
EXPIRY_MILLISECONDS_FROM = 2.6e11
"""An expiry is often the year 9999, and never the 1970s, so its seconds reach further."""
LATEST_SECONDS = 253_402_300_799.0
"""The end of the year 9999."""
DIGITS_OF_A_DATE = r"^(19[7-9]\d|20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6})?$"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_TEXT = 100
_MONTHS = {name: number for number, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)}  # noqa: SIM905
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|\d{9,},\d+", re.ASCII)
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d(\.\d{1,7})?E\+")
_SPELLED = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})"
    r"(?:(?:t|:|,? +(?:at )?)(\d{1,2})[:.]([0-5]\d)(?:[:.]((?:[0-5]\d|60)(?:[.,]\d+)?))? *([ap])?(?:\.?m\.?)?"
    r" *(?:z|utc|gmt)?(?:([-+])([01]?\d):?([0-5]\d)?)?(?: utc)?)?",
    re.ASCII,
)
_RESPELLINGS = (
    (re.compile(r"[\xa0\u202f]"), " "),
    (re.compile(r"^([a-z]{3} [a-z]{3} +\d+) (\d+:.*) (\d{4})$"), r"\1 \3 \2"),  # As `date` prints it.
    (re.compile(r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d):?(\d\d):?(\d\d)"), r"\1-\2-\3 \4:\5:\6"),
    (re.compile(r"^(\d{4})(\d\d)(\d\d)$"), r"\1-\2-\3"),
)

Readings = tuple[float | None, float | None]
"""Epoch seconds if the day comes first, and if the month does. None where that order gives no time."""


def epoch_seconds(time: float | datetime, milliseconds_from: float = MILLISECONDS_FROM) -> float:
    """A number is seconds, or thousandths, millionths or billionths of one, as its size tells."""
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if time < milliseconds_from:
        return time
    return time / (1e3 if time < milliseconds_from * 1e3 else 1e6 if time < milliseconds_from * 1e6 else 1e9)


def read_time(value: object, milliseconds_from: float = MILLISECONDS_FROM) -> float | None:
    """The epoch seconds of one value, or None if its day and month are ambiguous. Raises ValueError for no time."""
    if isinstance(value, datetime):
        return epoch_seconds(value)
    if isinstance(value, str | int | float | date):
        text = str(value).strip()
        if _NUMBER.fullmatch(text) and not re.match(DIGITS_OF_A_DATE, text):
            number = float(text.replace(",", "."))
            if 0 <= number < milliseconds_from * 1e9 and not _ROUNDED_BY_A_SPREADSHEET.match(text):
                return epoch_seconds(number, milliseconds_from)
        elif times := {time for time in read_spelled(text) if time is not None}:
            return times.pop() if len(times) == 1 else None
    raise ValueError("not a time")


def to_unambiguous(seconds: float) -> float | datetime:
    """A form of the time that is not mistaken for milliseconds once it is written to the topic as JSON."""
    if 0 <= seconds < MILLISECONDS_FROM:
        return seconds
    return _EPOCH + timedelta(seconds=min(max(seconds, -LATEST_SECONDS / 10), LATEST_SECONDS))


def read_spelled(text: str) -> Readings:
    """Read a date, with or without a clock and an offset."""
    if len(text) > _LONGEST_TEXT:
        return None, None
    text = text.lower()
    found = _SPELLED.fullmatch(text) or _SPELLED.fullmatch(_respelled(text))
    if not found:
        return None, None
    first, second, third, hour, minute, seconds, half, sign, zone_hours, zone_minutes = found.groups("")
    hours = int(hour or 0)
    if hours > (12 if half else 23):
        return None, None
    if half:
        hours = hours % 12 + 12 * (half == "p")
    minutes = hours * 60 + int(minute or 0)
    if sign:
        minutes -= int(sign + "1") * (int(zone_hours) * 60 + int(zone_minutes or 0))
    clock = minutes * 60 + float(seconds.replace(",", ".") or 0)
    day_first, month_first = _midnights(first, second, third)
    return None if day_first is None else day_first + clock, None if month_first is None else month_first + clock


def _respelled(text: str) -> str:
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    return text


@lru_cache(maxsize=20_000)
def _midnights(first: str, second: str, third: str) -> Readings:
    """The order of day and month is open only where neither a leading year nor a month's name settles it."""
    if len(first) == 4 and first.isdigit():
        return (_midnight(first, second, third),) * 2
    day_first, month_first = _midnight(third, second, first), _midnight(third, first, second)
    if first.isalpha() or second.isalpha():
        return (month_first if first.isalpha() else day_first,) * 2
    return day_first, month_first


def _midnight(year: str, month: str, day: str) -> float | None:
    if len(year) == 2:
        year = ("20" if year < "70" else "19") + year
    if len(year) != 4 or len(day) > 2:
        return None
    try:
        return datetime(int(year), _MONTHS.get(month[:3]) or int(month), int(day), tzinfo=UTC).timestamp()
    except ValueError:
        return None
