"""The one way into a log or catalogue, whatever its format. The content tells the format, and not the file's name."""

import math
import re
from collections.abc import Generator, Iterator
from pathlib import Path

from stream_rec.errors import StreamRecError
from stream_rec.logs.columns.roles import ColumnRoles
from stream_rec.logs.formats.block import RowBlock
from stream_rec.logs.formats.delimited import read_delimited
from stream_rec.logs.formats.files import Stream, TextBlock, check_encoding, name_of, open_bytes, text_blocks
from stream_rec.logs.formats.parquet import frame_blocks, open_parquet
from stream_rec.logs.formats.record_rows import record_rows
from stream_rec.logs.formats.records import (
    RecordBlock,
    avro_file,
    frame_records,
    json_document,
    json_lines,
    python_lines,
    snowplow_lines,
)
from stream_rec.logs.options import LogOptions

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PACKINGS = {b"BZh9": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_OPENING_BYTES = 4096


def read_table(path: Path, options: LogOptions, roles: ColumnRoles) -> Iterator[RowBlock]:
    """Blocks of rows in file order."""
    name = name_of(path)
    with open_bytes(path) as stream:
        start = stream.peek(8)
        if start.startswith(b"PAR1"):
            with open_parquet(stream, name) as table:
                yield from frame_blocks(table, name, roles)
        elif start.startswith(_WORKBOOKS):
            from stream_rec.logs.formats.excel import workbook_text

            text, sheets = workbook_text(stream.read(), name)
            for block in read_delimited(TextBlock(text, 1, last=True), iter(()), name, roles) if text.strip() else ():
                yield block._replace(layout=sheets + block.layout.removeprefix("separated by tabs"))
        elif records := _records(stream, name, options.encoding):
            yield from record_rows(records, name, roles)
        else:
            blocks = text_blocks(stream, name, options.encoding)
            if (first := next(blocks)).text.strip() or not first.last:
                yield from read_delimited(first, blocks, name, roles)


def read_messages(path: Path, options: LogOptions) -> Generator[RecordBlock]:
    """The objects in a file of messages, for a mapping to read. Lines that are no JSON are taken for Snowplow's."""
    name = name_of(path)
    with open_bytes(path) as stream:
        if stream.peek(8).startswith(b"PAR1"):
            with open_parquet(stream, name) as table:
                yield from frame_records(table)
        elif not stream.peek(8).startswith(_WORKBOOKS):
            yield from _records(stream, name, options.encoding) or snowplow_lines(
                text_blocks(stream, name, options.encoding)
            )


def _records(stream: Stream, name: str, encoding: str) -> Iterator[RecordBlock] | None:
    """None for text that is not JSON."""
    start = stream.peek(_OPENING_BYTES)[:_OPENING_BYTES]
    for magic, packing in _PACKINGS.items():
        if start.startswith(magic):
            raise StreamRecError(f"{name} is packed with {packing}. Unpack it into a pipe, and give - as the file")
    if start.startswith(b"Obj\x01"):
        return avro_file(stream, name)
    check_encoding(encoding)
    opening = start.decode(encoding, "ignore").replace("\ufeff", "").lstrip()
    if opening.count("\0") > len(opening) / 10:
        raise StreamRecError(f"{name} is not {encoding} text. If it is UTF-16, give --encoding utf-16-le")
    if re.match(r"\[\s*(\{|\]\s*$)|\{\s*\n", opening):
        return json_document("".join(block.text for block in text_blocks(stream, name, encoding, math.inf)), name)
    if not (found := re.match(r"""\{\s*(["'}])""", opening)):
        return None
    return (python_lines if found[1] == "'" else json_lines)(text_blocks(stream, name, encoding))
