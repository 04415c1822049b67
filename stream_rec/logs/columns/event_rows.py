"""From a log's text to typed events, by the rules that consumers apply to messages."""

from collections import Counter, defaultdict

import polars as pl

from stream_rec.contracts import limits
from stream_rec.contracts.column_names import LOG_COLUMNS
from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import Rejected
from stream_rec.logs.columns.checks import NO_VALUE, Check, about, id_checks, mark_cut_short, with_faults
from stream_rec.logs.columns.times import TimeReader
from stream_rec.logs.formats.block import RowBlock
from stream_rec.logs.hashing import hash_rows
from stream_rec.logs.options import LogOptions

_NUMBER_RANGES = {
    "rating": (-limits.RATING, limits.RATING),
    "weight": (-limits.WEIGHT, limits.WEIGHT),
    "dwell_seconds": (0, 1e12),
}


_QUANTITIES = ("quantity", "count")


def assumed_type(block: RowBlock, options: LogOptions) -> str | None:
    """What each row is taken for, if it has neither a rating nor a type."""
    if {"rating", "type"}.intersection(block.rows.columns):
        return None
    return options.event_type or ("purchase" if "quantity" in block.rows.columns else "click")


class EventParser:
    def __init__(self, rules: EventRules, options: LogOptions) -> None:
        self.unknown_types: Counter[str] = Counter()
        self._rules = rules
        self._times = defaultdict[str, TimeReader](lambda: TimeReader(options.day_first))
        """By file, since each has its own way to write times."""
        self._options = options

    def parse(self, block: RowBlock, file: str) -> pl.DataFrame:
        """The block's rows with typed columns, `time` among them, and a `fault` on each bad one."""
        rows, present = block.rows, set(block.rows.columns)
        absent = {*LOG_COLUMNS, "visitor"} - present
        rows = rows.with_columns(pl.lit(None, pl.String).alias(role) for role in absent)
        if assumed := assumed_type(block, self._options):
            rows = rows.with_columns(type=pl.lit(assumed))
        if "event_value" in present:  # Amazon Personalize's column means something else for each type.
            is_rating = pl.col("type").is_in(self._type_names(rows)[1])
            rows = rows.with_columns(rating=pl.coalesce("rating", pl.when(is_rating).then("event_value")))
        if "time_of_day" in present:
            rows = rows.with_columns(timestamp=_with_time_of_day())
        rows = rows.with_columns(
            *(_numbers(rows[role], block.decimal_comma).alias(f"{role} value") for role in _NUMBER_RANGES),
            time=self._times[file].seconds(rows["timestamp"], rows["line"], file),
        )
        checks = [*id_checks("user"), *id_checks("item"), *self._number_checks(rows), *self._type_checks(rows)]
        if "timestamp" in present:
            checks += _time_checks(block.open_ended)
        rows = with_faults(rows, checks).with_columns(pl.col(f"{role} value").alias(role) for role in _NUMBER_RANGES)
        rows = rows.with_columns(hash=pl.lit(None, pl.UInt64))
        if present.intersection(_QUANTITIES):
            # Replay knows a row by its hash, which must not depend on what its quantity is taken to mean.
            as_written = rows.with_columns(type=pl.lit(self._options.event_type or "click")) if assumed else rows
            rows = self._with_quantities(rows.with_columns(hash=hash_rows(as_written)), block.decimal_comma)
        if block.open_ended:
            rows = mark_cut_short(rows)
        return rows.select("line", "text", "fault", "user", "item", "type", "time", *_NUMBER_RANGES, "visitor", "hash")

    def _with_quantities(self, rows: pl.DataFrame, decimal_comma: bool) -> pl.DataFrame:
        rows = rows.with_columns(quantity=pl.coalesce(_QUANTITIES).replace(NO_VALUE, None))
        rows = rows.with_columns(amount=_amounts(rows["quantity"], decimal_comma))
        is_no_number = pl.col("quantity").is_not_null() & ~pl.col("amount").is_finite().fill_null(False)
        rows = with_faults(rows, [(is_no_number, about("quantity", "is not a plain number"))])
        meanings: list[tuple[object, ...]] = []
        for name, amount in (
            rows.filter(pl.col("fault").is_null()).select("type", "amount").drop_nulls().unique().rows()
        ):
            try:
                meanings.append((name, amount, *self._rules.with_quantity(name, amount), None))
            except Rejected as error:
                meanings.append((name, amount, None, None, str(error)))
        schema = rows.select("type", "amount").schema | {"meant": pl.String, "weighs": pl.Float64, "cause": pl.String}
        rows = rows.join(
            pl.DataFrame(meanings, schema, orient="row"), ["type", "amount"], "left", maintain_order="left"
        )
        return rows.with_columns(
            type=pl.coalesce("meant", "type"),
            weight=pl.coalesce("weight", "weighs"),
            fault=pl.coalesce("fault", "cause"),
        )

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

    def _type_names(self, rows: pl.DataFrame) -> tuple[dict[str, int], list[str]]:
        """The unknown types with their counts, and those that are ratings."""
        unknown, ratings = {}, []
        for name, count in rows.filter(pl.col("fault").is_null())["type"].drop_nulls().value_counts().iter_rows():
            try:
                if self._rules.event_type(name).name == "rating":
                    ratings.append(name)
            except Rejected:
                unknown[name] = count
        return unknown, ratings

    def _type_checks(self, rows: pl.DataFrame) -> list[Check]:
        unknown, ratings = self._type_names(rows)
        self.unknown_types.update(unknown)
        kind = pl.col("type")
        needs_rating = kind.is_null() | kind.is_in(ratings)
        return [
            (kind.is_in(list(unknown)), about("type", "has no weight (setting `weights`)")),
            (needs_rating & pl.col("rating value").is_null(), pl.lit("the rating is missing")),
        ]


def _numbers(texts: pl.Series, decimal_comma: bool) -> pl.Series:
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() > texts.null_count():
        decimals = r"\d+" if decimal_comma else r"\d{1,2}|\d{4,}"  # 1,234 could be over a thousand.
        numbers = texts.str.replace(rf"^([-+]?\d*),({decimals})$", "$1.$2").cast(pl.Float64, strict=False)
    return numbers.fill_nan(None)


def _amounts(texts: pl.Series, decimal_comma: bool) -> pl.Series:
    """Accounts write a return as `(2)` or `2-`, and group thousands."""
    if (numbers := _numbers(texts, decimal_comma)).null_count() == texts.null_count():
        return numbers
    signed = texts.str.normalize("NFKC").str.replace(r"^(?:\((.*)\)|(.*)-|−(.*))$", "-$1$2$3")
    return _numbers(signed.str.replace_all(r"[ ',](\d{3})\b", "$1"), decimal_comma)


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
