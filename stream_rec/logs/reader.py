"""Reading logs: every command that takes one comes through `read_log`."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from stream_rec.contracts.event_rules import EventRules, is_long, is_too_far_ahead, trains
from stream_rec.errors import StreamRecError
from stream_rec.logs.bad_rows import BadRows
from stream_rec.logs.columns.event_rows import EventParser, assumed_type
from stream_rec.logs.columns.log_roles import LogRoles
from stream_rec.logs.formats.files import name_of
from stream_rec.logs.formats.tables import read_table
from stream_rec.logs.hashing import Hashes, digest_of, hash_rows
from stream_rec.logs.item_order import is_sorted_by_item
from stream_rec.logs.mapped import MappedFiles, mapping_for
from stream_rec.logs.options import LogOptions
from stream_rec.logs.time_order import RUN_ROWS, TimeOrder
from stream_rec.model.batch import EventBatch

Range = tuple[float, float]

UNDATED_SECONDS = 5.0
"""Between rows with no times. The shortest half-life of popularity is then a dozen events."""


class Log:
    """The accepted rows of one or more files."""

    def __init__(self, rules: EventRules, bad_rows: BadRows) -> None:
        self.rules = rules
        self.events = 0
        self.types: Counter[str] = Counter()
        """Events by type as the log spells it. Ratings with no type are not among them."""
        self.rating_range: Range | None = None
        self.time_range: Range | None = None
        """None for a log with no times."""
        self.layouts: dict[str, str] = {}
        self._bad_rows = bad_rows
        self._order = TimeOrder()
        self._read_at = int(time.time())

    @property
    def rejected(self) -> int:
        return self._bad_rows.count

    @property
    def rating_scale(self) -> Range:
        """The scale that was given, or else the log's own."""
        if self.rating_range is None or "rating_scale" in self.rules.model_fields_set:
            return self.rules.rating_scale
        low, high = self.rating_range
        return (low, high) if low < high else (min(low, 0.0), high if high > 0 else 1.0)

    @property
    def has_training_events(self) -> bool:
        return self.events > sum(map(self.types.__getitem__, self._untrained_types()))

    def _untrained_types(self) -> list[str]:
        return [name for name in self.types if not trains(self.rules.event_type(name).name)]

    @cached_property
    def row_hashes(self) -> Hashes:
        """One for each row in file order, with 0 for a bad row."""
        hashes = np.zeros(self.events + self.rejected, np.uint64)
        for rows in self._order.unsorted():
            given = rows["hash"]
            own = given if not given.has_nulls() else given.fill_null(pl.Series(hash_rows(rows)))
            hashes[rows["row"].to_numpy()] = own.to_numpy()
        return hashes

    @cached_property
    def digest(self) -> str:
        """Names the accepted rows as they were read, whatever the files' names, formats and packing."""
        chunks = np.array_split(self.row_hashes, len(self.row_hashes) // RUN_ROWS + 1)
        return digest_of(chunk[chunk != 0] for chunk in chunks)

    def in_time_order(self) -> Iterator[pl.DataFrame]:
        """Frames of `row` (in file order, from 0), `user`, `item`, `type`, `time`, `rating`, `weight`,
        `dwell_seconds` and `visitor` (whom the row signs in). In a log with no times, every `time` is 0."""
        return self._order.sorted()

    def times(self, rows: pl.DataFrame) -> pl.Series:
        """Rows with no times are spaced evenly up to the time of reading, so that later ones count as more recent."""
        if self.time_range:
            return rows["time"]
        rows_after = self.events + self.rejected - 1 - rows["row"].cast(pl.Float64)
        return (self._read_at - UNDATED_SECONDS * rows_after).clip(lower_bound=0)

    def arrays(
        self, with_impressions: bool = False, signed_in: bool = False
    ) -> tuple[EventBatch, list[str], list[str]]:
        """The events in time order, and the user and item ids by index. Indices follow first appearance.

        `signed_in` gives visitors' events to the users whom they later prove to be, which a test must not know.
        """
        if not (self.has_training_events or with_impressions):
            raise StreamRecError("The log holds only impressions, which train nothing")
        rows = pl.concat(self.in_time_order())
        if signed_in and rows["visitor"].count():
            rows = _with_owners(rows.with_columns(time=self.times(rows)))
        if not self.time_range and is_sorted_by_item(rows):
            # Such an order says nothing of time, and would be learned as what users choose next.
            rows = rows[np.random.default_rng(0).permutation(len(rows))].with_columns(row=rows["row"])
        if not with_impressions and (shown := self._untrained_types()):
            rows = rows.filter(~pl.col("type").is_in(shown).fill_null(False))
        (users, user_ids), (items, item_ids) = _indexed(rows["user"]), _indexed(rows["item"])
        now = time.time()
        times = self.times(rows).to_numpy()
        weights, hide_seconds, types = self.meanings(rows)
        batch = EventBatch(
            users=users,
            items=items,
            ratings=rows["rating"].to_numpy().astype(np.float32),
            weights=weights,
            times=np.where(is_too_far_ahead(times, now), now, times),
            hide_seconds=hide_seconds,
            types=types,
        )
        return batch, user_ids, item_ids

    def summary(self) -> list[str]:
        """What was understood, in lines for a person."""
        details = [f"{self.events:,} events"]
        if self.rating_range:
            details.append("ratings on the scale {:g}:{:g}".format(*self.rating_scale))
        if self.types:
            details.append("types " + ", ".join(f"{name} ({count:,})" for name, count in self.types.most_common()))
        if self.time_range:
            first, last = (datetime.fromtimestamp(seconds, UTC) for seconds in self.time_range)
            details.append(f"from {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC")
        else:
            details.append("no times, so file order is used unless it is by item")
        return [*self.describe_files(), "; ".join(details), *self._bad_rows.report()]

    def describe_files(self) -> list[str]:
        return [f"{name}: {layout}" for name, layout in self.layouts.items()]

    def add(self, rows: pl.DataFrame, file: str) -> None:
        """Take the next rows from an `EventParser`."""
        rows = rows.with_columns(row=pl.int_range(pl.len()) + self.events + self.rejected)
        if rows["fault"].null_count() < len(rows):
            self._bad_rows.add(file, rows.filter(pl.col("fault").is_not_null()))
            rows = rows.filter(pl.col("fault").is_null())
        if rows.is_empty():
            return
        if self.events and rows["time"].has_nulls() != (self.time_range is None):
            raise StreamRecError(f"Only a part of the log has times, so {file} cannot be put in order with the rest")
        self.events += len(rows)
        self.types.update(dict(rows["type"].drop_nulls().value_counts().iter_rows()))
        self.rating_range = _widened(self.rating_range, rows["rating"])
        self.time_range = _widened(self.time_range, rows["time"])
        self._order.add(rows.drop("line", "text", "fault").with_columns(pl.col("time").fill_null(0)))

    def meanings(self, rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's weight, hiding time and type bits."""
        names = ["rating", *self.types.keys() - {"rating"}]
        types = [self.rules.event_type(name) for name in names]
        table = np.array([[each[1:], self.rules.when_long(each)[1:]] for each in types])
        codes = rows["type"].cast(pl.Enum(names)).to_physical().fill_null(0).to_numpy()
        weights, hide_seconds, bits = table[codes, is_long(rows["dwell_seconds"].to_numpy()).astype(np.intp)].T
        own = rows["weight"].to_numpy().astype(np.float32)
        return (
            np.where(np.isnan(own), weights, own).astype(np.float32),
            hide_seconds.astype(np.float32),
            bits.astype(np.uint32),
        )


def read_log(
    paths: Sequence[Path],
    options: LogOptions | None = None,
    rules: EventRules | None = None,
    on_rows: Callable[[int], None] = lambda _count: None,
) -> Log:
    """Read and check every row. The path `-` is standard input.

    Ratings are checked against the scale only if `rules` was given one. `on_rows` is told how many more rows were read.
    """
    options, rules = options or LogOptions(), rules or EventRules()
    if len({path.resolve() for path in paths}) < len(paths):
        raise StreamRecError("A file is named twice")
    bad_rows = BadRows(options.bad_rows, paths)
    log, parser, mapped = Log(rules, bad_rows), EventParser(rules, options), MappedFiles(options, rules)
    for path in paths:
        name = name_of(path)
        mapping = mapping_for(path, options, rules)
        for block in mapped.read(path, mapping) if mapping else read_table(path, options, LogRoles(options.columns)):
            assumed = assumed_type(block, options)
            log.layouts[name] = block.layout + (f"; each row taken for a {assumed} (see --type)" if assumed else "")
            log.add(parser.parse(block, name), name)
            on_rows(len(block.rows))
    bad_rows.stop_unless_skipped([*log.describe_files(), *_advice_on_types(parser.unknown_types)])
    if not log.events:
        found = [*log.describe_files(), *bad_rows.report()]
        raise StreamRecError("\n".join([f"No events in {', '.join(map(name_of, paths))}", *found]))
    return log


def _with_owners(rows: pl.DataFrame) -> pl.DataFrame:
    sign_ins = rows.filter(pl.col("visitor").is_not_null()).select("time", owner="user", user="visitor")
    of_visitors = sign_ins.filter(~pl.col("user").is_in(pl.col("owner").implode()))
    joined = rows.join_asof(of_visitors, on="time", by="user", strategy="forward", check_sortedness=False)
    return joined.with_columns(user=pl.coalesce("owner", "user"))


def _advice_on_types(unknown: Counter[str]) -> list[str]:
    flags = " ".join(f"--weight {name[:40].lower() + '=WEIGHT'!r}" for name, _ in unknown.most_common(10))
    return [f"Give each unknown type a weight (a click has 0.3, a purchase 1): {flags}"] if unknown else []


def _widened(known: Range | None, values: pl.Series) -> Range | None:
    if values.null_count() == len(values):
        return known
    ends = [*(known or ()), *values.to_frame().select(low=pl.first().min(), high=pl.first().max()).row(0)]
    return min(ends), max(ends)


def _indexed(ids: pl.Series) -> tuple[np.ndarray, list[str]]:
    distinct = ids.unique(maintain_order=True)
    return ids.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32), distinct.to_list()
