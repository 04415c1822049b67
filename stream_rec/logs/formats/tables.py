"""The one way into a log or catalogue, whatever its format."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from stream_rec.errors import StreamRecError
from stream_rec.logs.columns.roles import ColumnRoles
from stream_rec.logs.formats.block import RowBlock
from stream_rec.logs.formats.delimited import read_delimited
from stream_rec.logs.formats.files import name_of, open_bytes, text_blocks
from stream_rec.logs.formats.json_lines import read_json_lines
from stream_rec.logs.formats.parquet import read_parquet
from stream_rec.logs.options import LogOptions

_UNREAD_FORMATS = {
    b"PK\x03\x04": "a ZIP archive or a workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"BZh9": "packed with bzip2. Unpack it into a pipe, and give - as the file",
    b"\xfd7zXZ": "packed with xz. Unpack it into a pipe, and give - as the file",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it into a pipe, and give - as the file",
}


def read_table(path: Path, options: LogOptions, roles: ColumnRoles) -> Iterator[RowBlock]:
    """Blocks of rows in file order. The content tells the format; the file's name is ignored."""
    name, roles = name_of(path), roles.with_given(options.columns)
    with open_bytes(path) as stream:
        start = stream.peek(8)
        for magic, advice in _UNREAD_FORMATS.items():
            if start.startswith(magic):
                raise StreamRecError(f"{name} is {advice}")
        if start.startswith(b"PAR1"):
            yield from read_parquet(stream, name, roles)
            return
        blocks = text_blocks(stream, name, options.encoding)
        first = next(blocks)
        opening = first.text[:4096].lstrip()
        if opening.count("\0") > len(opening) / 10:
            raise StreamRecError(f"{name} is not {options.encoding} text. If it is UTF-16, give --encoding utf-16-le")
        if re.match(r"\[\s*\{|\{\s*\n", opening):
            raise StreamRecError(f"{name} is one JSON document. Write one object a line, as jq -c '.[]' does")
        if re.match(r"""\{\s*["'}]""", opening):
            yield from read_json_lines(chain([first], blocks), name, roles)
        elif opening or not first.last or first.text.strip():
            yield from read_delimited(first, blocks, name, roles)
