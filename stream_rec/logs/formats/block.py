"""What every file format is read into."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

ORIGIN_SCHEMA = {"line": pl.Int64, "text": pl.String, "fault": pl.String}


class RowBlock(NamedTuple):
    rows: pl.DataFrame
    """A text column for each role that the file has, null where empty, and the columns of `ORIGIN_SCHEMA`:
    where the row starts, how it was written, and why it could not be split into fields."""
    layout: str
    """The format and the columns, in words."""
    open_ended: bool = False
    """The last row ends the file with no line break, so it may be cut short."""
    decimal_comma: bool = False
    """A comma in a number is surely not there to group thousands."""
    header: Sequence[str] | None = None


def describe_layout(kind: str, columns: str) -> str:
    return "; ".join(filter(None, (kind, columns)))


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30]) + (" and more" if len(names) > 30 else "")
