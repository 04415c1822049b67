"""Parquet files, whose typed columns become the same text as any other format's."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import IO

import polars as pl

from stream_rec.contracts.times import LATEST_SECONDS, MILLISECONDS_FROM
from stream_rec.errors import StreamRecError
from stream_rec.logs.columns.roles import ColumnRoles, Table
from stream_rec.logs.columns.values import SAMPLE_ROWS
from stream_rec.logs.formats.block import RowBlock, describe_layout
from stream_rec.logs.formats.files import Stream
from stream_rec.logs.formats.records import as_text

_BLOCK_ROWS = 500_000


@contextmanager
def open_parquet(stream: Stream, name: str) -> Iterator[pl.LazyFrame]:
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(stream, io.BufferedReader) and stream.seekable():
            file = stream
        else:  # Parquet is read from its end.
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
        file.seek(0)
        try:
            yield pl.scan_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise StreamRecError(f"{name} is damaged or cut short: {str(error).splitlines()[0]}") from None


def frame_blocks(table: pl.LazyFrame, name: str, roles: ColumnRoles) -> Iterator[RowBlock]:
    names = table.collect_schema().names()
    sample = cache(lambda: table.head(SAMPLE_ROWS).collect())
    chosen, columns = roles.choose(Table(name, len(names), names, lambda index: column_as_text(sample()[:, index])))
    first_row = 1
    wanted = table.select(pl.nth(index).alias(role) for role, index in chosen.items())
    for batch in wanted.collect_batches(chunk_size=_BLOCK_ROWS):
        rows = pl.DataFrame([column_as_text(column) for column in batch]).with_columns(
            line=pl.int_range(pl.len()) + first_row,
            text=pl.concat_str(pl.all().fill_null(""), separator=","),
            fault=pl.lit(None, pl.String),
        )
        first_row += len(rows)
        yield RowBlock(rows, describe_layout("Parquet", columns), header=names)


def column_as_text(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Datetime, pl.Date):
        return _times_as_text(column.dt.epoch("us"))
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_nested():
        return pl.Series(column.name, map(as_text, column.to_list()), pl.String)
    return column.cast(pl.String, strict=False).replace("", None)


def _times_as_text(microseconds: pl.Series) -> pl.Series:
    """Epoch seconds are quickest, but small ones would pass for a spreadsheet's days, and large for milliseconds."""
    seconds = microseconds / 1e6
    if seconds.is_between(1e8, MILLISECONDS_FROM, closed="left").all():
        return seconds.cast(pl.String)
    times = microseconds.clip(upper_bound=int(LATEST_SECONDS) * 10**6).cast(pl.Datetime("us"))
    return times.dt.to_string("%Y-%m-%d %H:%M:%S%.6f")
