"""One JSON object a line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl
from pydantic_core import from_json

from stream_rec.logs.columns.roles import ColumnRoles
from stream_rec.logs.formats.block import ORIGIN_SCHEMA, RowBlock, describe_columns
from stream_rec.logs.formats.files import TextBlock


def read_json_lines(blocks: Iterable[TextBlock], name: str, roles: ColumnRoles) -> Iterator[RowBlock]:
    keys: dict[str, Any] = {}
    for block in blocks:
        lines = enumerate(block.text.split("\n"), block.first_line)
        parsed = [(line, text, *_parse(text)) for line, text in lines if text.strip()]
        for *_, record in parsed:
            keys.update(record)
        # Objects may leave keys out, so a later block can bring a role that the first did not have.
        names = list(keys)
        is_our_event = {"user_id", "item_id", "weight"} <= keys.keys() and keys.keys() & {"type", "rating"}
        if is_our_event and "weight" in roles.usual_names:
            roles = roles.with_given({"weight": "weight", **roles.given})
        chosen = roles.by_name(names, name) if names else {}
        rows = pl.DataFrame([row[:3] for row in parsed], schema=ORIGIN_SCHEMA, orient="row").with_columns(
            pl.Series(role, [as_text(row[3].get(names[index])) for row in parsed], pl.String)
            for role, index in chosen.items()
        )
        yield RowBlock(rows, f"JSON Lines; {describe_columns(chosen, names)}", block.open_ended)


def _parse(text: str) -> tuple[str | None, dict[str, Any]]:
    """The fault, if any, and the object."""
    try:
        record = from_json(text)
    except ValueError as error:
        return f"not JSON: {str(error).replace('line 1 ', '')}", {}
    return (None, record) if isinstance(record, dict) else ("not a JSON object", {})


def as_text(value: Any) -> str | None:
    """A value as a CSV file would hold it. Lists and objects stay JSON."""
    if value is None or isinstance(value, str):
        return value or None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # Data frames turn a column of ids with a gap into floats.
    return str(value) if type(value) in (int, float) else json.dumps(value, default=str)
