"""Working out a delimited file's separator and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from stream_rec.logs.columns.roles import ColumnRoles

SEPARATORS = {"::": "'::'", "\t": "tabs", ";": "semicolons", "|": "pipes", ",": "commas", " ": "spaces"}
"""The least likely to stand inside a field comes first."""
SAMPLE_LINES = 200
_TITLE_LINES = 30
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_REMARK = re.compile(r"sep=.$|[#%] ")


class Dialect(NamedTuple):
    separator: str
    width: int
    header: list[str] | None = None
    start: int = 0
    """How many lines precede the rows: the header and any title above it."""
    unnamed: int = 0
    """How many empty names end the header. Rows may have values there."""

    def describe(self) -> str:
        header = f"header on line {self.start}" if self.header else f"no header, rows from line {self.start + 1}"
        return f"separated by {SEPARATORS[self.separator]}, {header}"


def sniff(lines: Sequence[str], roles: ColumnRoles) -> Dialect:
    tables = {separator: [_cells(line, separator) for line in lines] for separator in SEPARATORS}
    separator = max(tables, key=lambda separator: _regularity(tables[separator], separator))
    rows = tables[separator]
    width = _usual_width(rows)[0]
    for index in range(min(len(lines), _TITLE_LINES)):
        # Words of a title can look like a header, so spaces count only where they also separate the rows' fields.
        for candidate in dict.fromkeys([separator, *SEPARATORS.keys() - {" "}]):
            cells = tables[candidate][index]
            if _names_columns(cells, roles) and _fits(cells, tables[candidate][index + 1 :]):
                ending = re.search(f"[{candidate} ]*$", lines[index])
                return Dialect(candidate, len(cells), cells, index + 1, ending[0].count(candidate) if ending else 0)
        if len(rows[index]) >= width and _has_number(rows[index]):
            break  # The rows have begun.
    first = next((index for index, cells in enumerate(rows) if len(cells) >= width), 0)
    if _looks_like_header(rows[first], rows[first + 1 :], roles) and not any(map(_has_number, rows[:first])):
        return Dialect(separator, len(rows[first]), rows[first], first + 1)
    return Dialect(separator, width, start=len(list(takewhile(_REMARK.match, lines))))


def _cells(line: str, separator: str) -> list[str]:
    """A rough split, with no empty cells at the end."""
    line = line[: csv.field_size_limit()]
    if separator == "::":
        cells = line.split(separator)
    else:
        line = " ".join(line.split()) if separator == " " else line
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _usual_width(rows: Sequence[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(cells) for cells in rows if cells)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width] / max(widths.total(), 1)


def _regularity(rows: Sequence[list[str]], separator: str) -> tuple[float, int]:
    """The share of lines that the separator splits, with more for splitting them evenly. Width breaks a tie."""
    filled = [cells for cells in rows if cells]
    split = sum(len(cells) > 1 for cells in filled) / max(len(filled), 1)
    if separator == "::" and split > 0.5:
        return 3, 0
    width, evenness = _usual_width(rows)
    score = split * (1 + evenness)
    return min(score, 0.7) if separator == " " else score, width


def _names_columns(cells: list[str], roles: ColumnRoles) -> bool:
    named = roles.named_in(cells)
    return len(named) > 1 and named >= set(roles.required)


def _fits(header: list[str], rows: Sequence[list[str]]) -> bool:
    return not any(rows) or any(len(cells) > 1 for cells in rows)


def _has_number(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) for cell in cells)


def _looks_like_header(cells: list[str], rows: Sequence[list[str]], roles: ColumnRoles) -> bool:
    """For names that we do not know: words alone, above rows that all hold a number."""
    if _has_number(cells):
        return False
    filled = [row for row in rows if row]
    above_numbers = bool(filled) and all(map(_has_number, filled)) and not re.search(r"\d", "".join(cells))
    return above_numbers or bool(roles.named_in(cells))
