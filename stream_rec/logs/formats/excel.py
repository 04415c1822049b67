"""Workbooks, as the text that saving them with tabs would give."""

import io

import fastexcel
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.logs.formats.block import listed


def workbook_text(content: bytes, name: str) -> tuple[str, str]:
    """The largest sheet, with any that start with the same row. Also returns which those are, in words."""
    try:
        sheets: dict[str, pl.DataFrame] = pl.read_excel(
            io.BytesIO(content),
            sheet_id=0,
            has_header=False,
            infer_schema_length=0,
            drop_empty_rows=False,
            raise_if_empty=False,
        )
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise StreamRecError(f"{name} is a ZIP archive or a damaged workbook. Unpack it, or save it as CSV") from None
    largest = max(sheets.values(), key=len)
    read = [title for title, sheet in sheets.items() if sheet[:1].rows() == largest[:1].rows()]
    ignored = [title for title, sheet in sheets.items() if title not in read and len(sheet)]
    # With no line breaks in cells, a row's number is its line.
    rows = pl.concat(sheets[title] for title in read).select(pl.all().cast(pl.String).str.replace_all(r"[\r\n]+", " "))
    about = f"sheet {listed(read)}" + (f" (and not {listed(ignored)})" if ignored else "")
    return rows.write_csv(separator="\t", include_header=False), about
