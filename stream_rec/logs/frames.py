"""pandas and Polars frames, read by the same column names and checks as files."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.item_rows import item_from_row
from stream_rec.errors import Rejected
from stream_rec.logs.bad_rows import BadRows
from stream_rec.logs.columns.catalog_roles import CatalogRoles
from stream_rec.logs.columns.event_rows import EventParser
from stream_rec.logs.columns.log_roles import LogRoles, PairRoles
from stream_rec.logs.columns.roles import ColumnRoles, Table
from stream_rec.logs.columns.values import SAMPLE_ROWS
from stream_rec.logs.formats.block import RowBlock
from stream_rec.logs.formats.parquet import column_as_text, frame_blocks
from stream_rec.logs.options import LogOptions
from stream_rec.logs.reader import Log

Frame = Any
"""A `DataFrame` of pandas or of Polars. pandas is not a dependency, so its type cannot be named."""
_NAME = "the frame"


def is_frame(value: object) -> bool:
    return hasattr(value, "columns")


def read_frame(frame: Frame, columns: Mapping[str, str], rules: EventRules) -> Log:
    """The frame as a log. A bad row raises `Rejected`."""
    log, parser = Log(rules, BadRows(None, ())), EventParser(rules, LogOptions())
    for block in _blocks(frame, LogRoles(columns)):
        rows = parser.parse(block, _NAME)
        for line, fault in rows.select("line", "fault").drop_nulls().iter_rows():
            raise Rejected(f"The row at position {line - 1}: {fault}. Nothing was learned")
        log.add(rows, _NAME)
    return log


def read_pairs(frame: Frame, columns: Mapping[str, str]) -> Iterator[tuple[str | None, str | None]]:
    """Each row's user id and item id."""
    for block in _blocks(frame, PairRoles(columns)):
        yield from block.rows.select("user", "item").iter_rows()


def read_items(frame: Frame) -> list[dict[str, Any]]:
    """A row for each item. A missing value says nothing, and a column that is no field of an item is a property."""
    if isinstance(frame, pl.DataFrame):
        rows = frame.rows()
    else:
        rows = list(frame.astype(object).where(frame.notna(), None).itertuples(index=False))
    table = _table(frame)
    chosen = CatalogRoles({}).choose(table).columns
    columns = {role: table.names[index] for role, index in chosen.items() if role in CatalogRoles.usual_names}
    given = ({name: value for name, value in zip(table.names, row, strict=True) if value is not None} for row in rows)
    return [item_from_row(row, columns) for row in given]


def _table(frame: Frame) -> Table:
    def values(index: int) -> pl.Series:
        return column_as_text(
            frame[:, index] if isinstance(frame, pl.DataFrame) else _from_pandas(frame.iloc[:, index])
        )

    return Table(_NAME, len(frame.columns), [str(name) for name in frame.columns], values)


def _blocks(frame: Frame, roles: ColumnRoles) -> Iterator[RowBlock]:
    if not isinstance(frame, pl.DataFrame):
        chosen = roles.choose(_table(frame.head(SAMPLE_ROWS))).columns
        frame = pl.DataFrame({role: _from_pandas(frame.iloc[:, index]) for role, index in chosen.items()})
        roles = type(roles)({role: role for role in chosen})
    return frame_blocks(frame.lazy(), _NAME, roles)


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion would need pyarrow."""
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    if column.dtype.kind in "iuf" and not column.hasnans:
        return pl.Series(column.to_numpy())
    if column.dtype.kind == "f":
        return pl.Series(column.to_numpy(float, na_value=float("nan")))
    values = column.to_numpy(object, na_value=None)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
