"""Objects as rows. Those that list their items, as a session does its events, give a row for each."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from stream_rec.contracts.column_names import spelling
from stream_rec.errors import StreamRecError
from stream_rec.logs.columns.roles import ColumnRoles, Table
from stream_rec.logs.formats.block import ORIGIN_SCHEMA, RowBlock, describe_layout
from stream_rec.logs.formats.records import Record, RecordBlock, as_text

_SAMPLE_RECORDS = 1_000
_MARKS = {
    "segment": {"messageId", "event", "properties"},
    "ga4": {"user_pseudo_id", "event_name", "items"},
    "debezium": {"op", "before", "after"},
}
"""Keys that tell a maker's messages."""


def record_rows(blocks: Iterable[RecordBlock], name: str, roles: ColumnRoles) -> Iterator[RowBlock]:
    keys: dict[str, Any] = {}
    nested = None
    for records, kind, open_ended in blocks:
        if not keys:
            _refuse_messages(records[:_SAMPLE_RECORDS], name, roles)
            nested = _nested_key(records[:_SAMPLE_RECORDS], roles)
        if nested:
            records, kind = _unnested(records, nested), f"{kind}, a row for each of {nested!r}"
        for record in records:
            keys.update(record.fields)
        # Objects may leave keys out, so a later block can bring a role that the first did not have.
        names = list(keys)
        is_our_event = {"user_id", "item_id", "weight"} <= keys.keys() and keys.keys() & {"type", "rating"}
        if is_our_event and "weight" in roles.usual_names:
            roles = type(roles)({"weight": "weight", **roles.given})
        values = _Columns(records, names)
        chosen, columns = roles.choose(Table(name, len(names), names, values.__getitem__)) if names else ({}, "")
        rows = pl.DataFrame([record[:3] for record in records], schema=ORIGIN_SCHEMA, orient="row")
        rows = rows.with_columns(values[index].alias(role) for role, index in chosen.items())
        yield RowBlock(rows, describe_layout(kind, columns), open_ended, header=names)


class _Columns(dict[int, pl.Series]):
    def __init__(self, records: list[Record], names: list[str]) -> None:
        self._records, self._names = records, names

    def __missing__(self, index: int) -> pl.Series:
        name = self._names[index]
        self[index] = pl.Series([as_text(record.fields.get(name)) for record in self._records], dtype=pl.String)
        return self[index]


def _refuse_messages(records: list[Record], name: str, roles: ColumnRoles) -> None:
    keys = {key for record in records for key in record.fields}
    for preset, marks in _MARKS.items():
        if marks <= keys and not roles.given:
            raise StreamRecError(f"{name} holds messages that need a mapping. Give --preset {preset}")


def _nested_key(records: list[Record], roles: ColumnRoles) -> str | None:
    """The key under which each object lists its items, as a session does its events."""
    outer = {key: value for record in records for key, value in record.fields.items() if value}
    lists = {key: value[0] for key, value in outer.items() if isinstance(value, list)}
    if "item" in roles.named_in(list(outer.keys() - lists.keys())) and "item" not in roles.given:
        return None
    for key, member in lists.items():
        if "item" in roles.named_in(list(_as_fields(key, member))) or roles.given.get("item") == key:
            return key
    return None


def _as_fields(key: str, member: Any) -> dict[str, Any]:
    """The `id` of one of the `products` is a `product_id`."""
    if not isinstance(member, dict):
        return {key: member}
    is_things = spelling(key) in ("items", "products")
    return {f"{key[:-1]}_id" if is_things and name == "id" else name: value for name, value in member.items()}


def _unnested(records: list[Record], key: str) -> list[Record]:
    rows = []
    for record in records:
        members = record.fields.get(key)
        if not isinstance(members, list):
            rows.append(record)
            continue
        outer = {name: value for name, value in record.fields.items() if name != key}
        text = record.text[:1_000]  # Each row has a copy.
        rows += [Record(record.line, text, None, outer | _as_fields(key, member)) for member in members]
    return rows
