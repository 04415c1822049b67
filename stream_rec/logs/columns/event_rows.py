"""From a log's text to typed events, by the rules that consumers apply to messages."""

from collections import Counter, defaultdict

import polars as pl

from stream_rec.contracts import limits
from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import Rejected
from stream_rec.logs.columns.checks import NO_VALUE, Check, about, id_checks, mark_cut_short, with_faults
from stream_rec.logs.columns.roles import LOG_ROLES
from stream_rec.logs.columns.times import TimeReader
from stream_rec.logs.formats.block import RowBlock
from stream_rec.logs.options import LogOptions

_NUMBER_RANGES = {
    "rating": (-limits.RATING, limits.RATING),
    "weight": (-limits.WEIGHT, limits.WEIGHT),
    "dwell_seconds": (0, 1e12),
}


def is_untyped(block: RowBlock) -> bool:
    return not {"rating", "type"}.intersection(block.rows.columns)


class EventParser:
    def __init__(self, rules: EventRules, options: LogOptions) -> None:
        self.unknown_types: Counter[str] = Counter()
        self._rules = rules
        self._times = defaultdict[str, TimeReader](lambda: TimeReader(options.day_first))
        """By file, since each has its own way to write times."""
        self._event_type = options.event_type

    def parse(self, block: RowBlock, file: str) -> pl.DataFrame:
        """The block's rows with typed columns, `time` among them, and a `fault` on each bad one."""
        rows, present = block.rows, set(block.rows.columns)
        rows = rows.with_columns(pl.lit(None, pl.String).alias(role) for role in LOG_ROLES.usual_names.keys() - present)
        if is_untyped(block):
            rows = rows.with_columns(type=pl.lit(self._event_type))
        if "time_of_day" in present:
            rows = rows.with_columns(timestamp=_with_time_of_day())
        rows = rows.with_columns(
            *(_numbers(rows[role], block.decimal_comma).alias(f"{role} value") for role in _NUMBER_RANGES),
            time=self._times[file].seconds(rows["timestamp"], rows["line"], file),
        )
        checks = [*id_checks("user"), *id_checks("item"), *self._number_checks(rows), *self._type_checks(rows)]
        if "timestamp" in present:
            checks += _time_checks(block.open_ended)
        rows = with_faults(rows, checks)
        if block.open_ended:
            rows = mark_cut_short(rows)
        values = (pl.col(f"{role} value").alias(role) for role in _NUMBER_RANGES)
        return rows.select("line", "text", "fault", "user", "item", "type", "time", *values)

    def _number_checks(self, rows: pl.DataFrame) -> list[Check]:
        checks = []
        for role, (low, high) in _NUMBER_RANGES.items():
            value = pl.col(f"{role} value")
            if rows[f"{role} value"].null_count() > rows[role].null_count():
                checks.append((value.is_null() & ~pl.col(role).is_in(NO_VALUE), about(role, "is not a plain number")))
            checks.append((~value.is_between(low, high), about(role, f"is not from {low:,.0f} to {high:,.0f}")))
        if "rating_scale" in self._rules.model_fields_set:
            low, high = self._rules.rating_scale
            outside = about("rating", f"is outside the scale {low:g}:{high:g} (setting `rating_scale`)")
            checks.append((~pl.col("rating value").is_between(low, high), outside))
        return checks

    def _type_checks(self, rows: pl.DataFrame) -> list[Check]:
        unknown, ratings = [], []
        for name, count in rows.filter(pl.col("fault").is_null())["type"].drop_nulls().value_counts().iter_rows():
            try:
                if self._rules.event_type(name).name == "rating":
                    ratings.append(name)
            except Rejected:
                unknown.append(name)
                self.unknown_types[name] += count
        kind = pl.col("type")
        needs_rating = kind.is_null() | kind.is_in(ratings)
        return [
            (kind.is_in(unknown), about("type", "has no weight (setting `weights`)")),
            (needs_rating & pl.col("rating value").is_null(), pl.lit("the rating is missing")),
        ]


def _numbers(texts: pl.Series, decimal_comma: bool) -> pl.Series:
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() > texts.null_count():
        decimals = r"\d+" if decimal_comma else r"\d{1,2}|\d{4,}"  # 1,234 could be over a thousand.
        numbers = texts.str.replace(rf"^([-+]?\d*),({decimals})$", "$1.$2").cast(pl.Float64, strict=False)
    return numbers.fill_nan(None)


def _with_time_of_day() -> pl.Expr:
    """A date and a clock in two columns are one time."""
    date, clock = pl.col("timestamp"), pl.col("time_of_day")
    apart = date.str.contains(r"^\w+[-/. ]\w+[-/., ]+\d+$") & clock.str.contains(r"^\d\d?:\d\d")
    return pl.when(apart).then(date + " " + clock).otherwise(date)


def _time_checks(open_ended: bool) -> list[Check]:
    text, time = pl.col("timestamp"), pl.col("time")
    checks = [
        (text.is_null(), pl.lit("the timestamp is missing")),
        (time.is_null(), about("timestamp", "is not a time that we can read")),
        (time < 0, about("timestamp", "is before 1970")),
    ]
    if open_ended:
        # A truncated time often still parses, but it looks unlike all the others.
        length = text.str.len_bytes()
        others, other_times = length.head(pl.len() - 1), time.head(pl.len() - 1)
        lost_digits = (other_times.min() > 1e8) & (time < other_times.min() / 5)
        lost_end = (others.len() > 2) & (others.min() == others.max()) & text.str.contains(r"\d[-/:]")
        cut = (length < others.min()) & pl.col("text").str.ends_with(text) & (lost_digits | lost_end)
        checks.append((cut, about("timestamp", "is shorter than all the others")))
    return checks
