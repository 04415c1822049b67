"""Files of objects, such as JSON Lines."""

import ast
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, Any, NamedTuple, cast

import polars as pl
from pydantic_core import from_json, to_json

from stream_rec.errors import Rejected, StreamRecError
from stream_rec.logs.formats.files import Stream, TextBlock
from stream_rec.sources.snowplow import enriched_event

_BLOCK_RECORDS = 100_000


class Record(NamedTuple):
    line: int
    text: str
    fault: str | None
    fields: dict[str, Any]


class RecordBlock(NamedTuple):
    records: list[Record]
    kind: str
    open_ended: bool = False


def json_lines(blocks: Iterable[TextBlock]) -> Iterator[RecordBlock]:
    return _lines(blocks, from_json, "JSON Lines")


def python_lines(blocks: Iterable[TextBlock]) -> Iterator[RecordBlock]:
    """Dicts as Python prints them, which older data sets have in place of JSON."""
    return _lines(blocks, _python_literal, "Python's dicts")


def _python_literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.strip())
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        raise Rejected("not a dict as Python prints one") from None


def json_document(text: str, name: str) -> Iterator[RecordBlock]:
    """A list of objects, or one object. A member's number stands for its line."""
    try:
        document = from_json(text)
    except ValueError as error:
        raise StreamRecError(f"{name} is not JSON, or is cut short: {error}") from None
    return _numbered(document if isinstance(document, list) else [document], "JSON")


def avro_file(stream: Stream, name: str) -> Iterator[RecordBlock]:
    import fastavro

    try:
        yield from _numbered(fastavro.reader(cast(IO[bytes], stream)), "Avro")
    except (ValueError, IndexError, EOFError, StopIteration) as error:
        raise StreamRecError(f"{name} is damaged or cut short: {error}") from None


def frame_records(table: pl.LazyFrame) -> Iterator[RecordBlock]:
    batches = table.collect_batches(chunk_size=_BLOCK_RECORDS)
    return _numbered((row for batch in batches for row in batch.iter_rows(named=True)), "Parquet")


def snowplow_lines(blocks: Iterable[TextBlock]) -> Iterator[RecordBlock]:
    return _lines(blocks, enriched_event, "Snowplow's enriched events")


def _numbered(members: Iterable[Any], kind: str) -> Iterator[RecordBlock]:
    numbered = enumerate(members, 1)
    while some := list(islice(numbered, _BLOCK_RECORDS)):
        yield RecordBlock([_record(at, to_json(each, bytes_mode="hex").decode(), each) for at, each in some], kind)


def _lines(blocks: Iterable[TextBlock], parse: Callable[[str], Any], kind: str) -> Iterator[RecordBlock]:
    for block in blocks:
        lines = enumerate(block.text.split("\n"), block.first_line)
        yield RecordBlock([_parse(line, text, parse) for line, text in lines if text.strip()], kind, block.open_ended)


def _parse(line: int, text: str, parse: Callable[[str], Any]) -> Record:
    try:
        return _record(line, text, parse(text))
    except Rejected as error:
        return Record(line, text, str(error), {})
    except ValueError as error:
        return Record(line, text, f"not JSON: {str(error).replace('line 1 ', '')}", {})


def _record(line: int, text: str, value: Any) -> Record:
    return Record(line, text, None, value) if isinstance(value, dict) else Record(line, text, "not a JSON object", {})


def as_text(value: Any) -> str | None:
    """A value as a CSV file would hold it. Lists and objects stay JSON."""
    if value is None or isinstance(value, str):
        return value or None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # Data frames turn a column of ids with a gap into floats.
    return json.dumps(value, default=str) if isinstance(value, bool | list | dict) else str(value)
