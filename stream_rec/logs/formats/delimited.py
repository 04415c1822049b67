"""CSV and its relatives. Polars splits plain lines in bulk, and the `csv` module takes those whose quotes matter.

Neither reads the file by itself, since a bad row must not stop the rest, and must be reported with its line.
"""

import csv
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain

import numpy as np
import polars as pl

from stream_rec.logs.columns.roles import ColumnRoles, Table
from stream_rec.logs.columns.values import SAMPLE_ROWS
from stream_rec.logs.formats.block import RowBlock, describe_layout
from stream_rec.logs.formats.dialect import SAMPLE_LINES, Dialect, sniff
from stream_rec.logs.formats.files import TextBlock

_LONGEST_RECORD_LINES = 1_000


def read_delimited(first: TextBlock, rest: Iterator[TextBlock], name: str, roles: ColumnRoles) -> Iterator[RowBlock]:
    dialect = sniff(first.text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES], roles)
    chosen, layout = dict[str, int](), ""
    header_line = None
    held = pl.DataFrame(schema={"line": pl.Int64, "text": pl.String})
    for block in chain([first], rest):
        lines = pl.read_lines(block.text.encode(), name="text")
        lines = lines.select(pl.int_range(pl.len()).alias("line") + block.first_line, "text")
        if dialect.separator == " ":
            lines = lines.with_columns(pl.col("text").str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " "))
        if block is first:
            header_line = lines["text"][dialect.start - 1] if dialect.header else None
            lines = lines[dialect.start :]
            sample = cache(partial(_sample, lines[: 2 * SAMPLE_ROWS], dialect, header_line))
            table = Table(name, dialect.width, dialect.header, lambda index: sample()[str(index)])  # noqa: B023
            chosen, columns = roles.choose(table)
            layout = describe_layout(dialect.describe(), columns)
        rows, held = _split(pl.concat([held, lines]), dialect, chosen, block.last, len(held) > 0 or '"' in block.text)
        rows = _tidy(rows, dialect, list(chosen), header_line)
        yield RowBlock(rows, layout, block.open_ended, dialect.separator == ";", dialect.header)


def _sample(lines: pl.DataFrame, dialect: Dialect, header_line: str | None) -> pl.DataFrame:
    every = {str(index): index for index in range(dialect.width)}
    rows, _ = _split(lines, dialect, every, last=True, has_quotes=True)
    return _tidy(rows, dialect, list(every), header_line).filter(pl.col("fault").is_null())


def _split(
    lines: pl.DataFrame, dialect: Dialect, chosen: Mapping[str, int], last: bool, has_quotes: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    if has_quotes and dialect.separator != "::":
        rows, held = _split_quoted(lines, dialect, chosen, last)
        # Exports write ="007" so that a spreadsheet keeps the zeros.
        return rows.with_columns(pl.col(list(chosen)).str.replace(r'^="([^"]*)"$', "$1")), held
    return _split_plain(lines, pl.col("text"), dialect, chosen), lines.clear()


def _split_plain(lines: pl.DataFrame, text: pl.Expr, dialect: Dialect, chosen: Mapping[str, int]) -> pl.DataFrame:
    fields = pl.col("fields")
    split = lines.lazy().with_columns(fields=text.str.split(dialect.separator))
    return split.select(
        "line",
        "text",
        pl.lit(None, pl.String).alias("fault"),
        fields.list.len().cast(pl.Int64).alias("width"),
        *(fields.list.get(index, null_on_oob=True).alias(role) for role, index in chosen.items()),
    ).collect()


def _split_quoted(
    lines: pl.DataFrame, dialect: Dialect, chosen: Mapping[str, int], last: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows, and the last lines if they are held back because a quoted field may run into the next block."""
    end = len(lines) if last else max(len(lines) - _LONGEST_RECORD_LINES, 0)
    # Most quotes surround nothing that needs them, and can simply be dropped.
    field = f'(?:"[^"{dialect.separator}]*"|[^"{dialect.separator}]*)'
    simple = lines["text"].str.contains(f"^{field}(?:[{dialect.separator}]{field})*$").to_numpy(writable=True)
    texts, records, covered = [] if simple.all() else lines["text"].to_list(), [], 0
    for at in np.flatnonzero(~simple[:end]).tolist():
        if at >= covered:
            fields, length = _read_record(texts, at, dialect)
            fault = None if fields else "a quote is not closed, or stands alone inside a quoted field"
            picked = [fields[index] if index < len(fields) else None for index in chosen.values()]
            covered = at + length
            records.append((at, "\n".join(texts[at:covered]), fault, len(fields), *picked))
            simple[at:covered] = False
    unquoted = pl.col("text").str.replace_all('"', "", literal=True)
    plain = _split_plain(lines[:end].filter(simple[:end]), unquoted, dialect, chosen)
    parsed = pl.DataFrame(records, schema=plain.schema, orient="row")
    parsed = parsed.with_columns(line=lines["line"].gather(parsed["line"]))
    return plain.merge_sorted(parsed, "line"), lines[max(end, covered) :]


def _read_record(texts: Sequence[str], at: int, dialect: Dialect) -> tuple[list[str], int]:
    """The fields of the record that starts at this line, none if its quotes are broken, and its number of lines."""
    text, separator = texts[at], dialect.separator
    misfit: list[str] = []
    for escape in (None, "\\"):
        following = (texts[index] + "\n" for index in range(at, min(len(texts), at + _LONGEST_RECORD_LINES)))
        reader = csv.reader(following, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True)
        try:
            fields = next(reader)
        except csv.Error:
            continue
        spanned = texts[at : at + reader.line_num]
        if len(spanned) == 1:
            if len(fields) == dialect.width:
                return fields, 1
            misfit = misfit or fields
        # Where each line would be a row by itself, two stray quotes have swallowed the rows between them.
        elif len(fields) >= dialect.width and any(line.count(separator) < dialect.width - 1 for line in spanned):
            return fields, len(spanned)
    if not misfit and separator in "\t|" and text.count(separator) == dialect.width - 1:
        return text.split(separator), 1  # Such files are often written with no quoting at all.
    return misfit, 1


def _tidy(rows: pl.DataFrame, dialect: Dialect, roles: list[str], header_line: str | None) -> pl.DataFrame:
    """Trim the fields, drop empty rows and repeats of the header, and mark rows of the wrong width."""
    text, width = pl.col("text"), pl.col("width")
    rows = rows.with_columns(pl.col(roles).str.strip_chars().replace("", None))
    if header_line is not None:
        rows = rows.filter(text != header_line)
    padding = f'{dialect.separator}" \t\x1a'
    if rows[roles[0]].has_nulls() or (rows["width"] != dialect.width).any():
        rows = rows.filter(text.str.strip_chars(padding) != "")
        empty_at_end = text.str.extract(f"([{padding}]*)$").str.count_matches(dialect.separator, literal=True)
        misfit = (width < dialect.width) | (width - empty_at_end > dialect.width + dialect.unnamed)
        cause = pl.format(f"{dialect.width} fields were expected, and it has {{}}", width)
        rows = rows.with_columns(fault=pl.coalesce("fault", pl.when(misfit).then(cause)))
    return rows.drop("width")
