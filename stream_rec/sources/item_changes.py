"""Catalogue changes from messages that each hold a row of a product table."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from stream_rec.config.sources import Source
from stream_rec.contracts import limits
from stream_rec.contracts.column_names import CATALOG_COLUMNS, is_confidential, spelling
from stream_rec.contracts.conditions import OWN_FIELDS
from stream_rec.contracts.item_rows import item_from_row
from stream_rec.contracts.messages import COMMAND, Command
from stream_rec.contracts.times import read_time
from stream_rec.errors import Rejected, describe
from stream_rec.sources.paths import LINE, compile_path, holds

_UNCHANGED = "__debezium_unavailable_value"
"""Stands for a long value that PostgreSQL did not log, since it did not change."""
_MOST_DAYS = 3_000_000
"""A date column holds days since 1970. Those reach the year 9999 before seconds reach March 1970."""
_CUT = {"title": limits.TITLE_CHARACTERS, "description": limits.DESCRIPTION_CHARACTERS}


def plain(value: Any) -> Any:
    """Avro's logical types, and ids that were written as floats, as JSON would hold them."""
    if isinstance(value, Decimal | float):
        return int(value) if abs(float(value)) < 2**53 and value == int(value) else float(value)
    return str(value) if isinstance(value, UUID | time) else value


class ItemChanges:
    """Paths see the row's columns, the message's own fields, and the row as `line`."""

    def __init__(self, source: Source) -> None:
        def compiled(paths: dict[str, str]) -> dict[str, Any]:
            return {name: path and compile_path(path, has_lines=False) for name, path in paths.items()}

        self._fields = compiled({"item" if name == "item_id" else name: path for name, path in source.fields.items()})
        self._properties = None if source.properties is None else compiled(source.properties)
        self._deleted = source.deleted and compile_path(source.deleted, has_lines=False)

    def tombstone(self, key: Any) -> Iterator[Command]:
        """Nothing, if the key does not hold the item's id."""
        row = key if isinstance(key, dict) else {}
        if holds(item_id := self._id(row, row | {LINE: row}, key)):
            yield _checked({"command": "delete_item", "id": item_id})

    def change(self, message: dict[str, Any], row: Any, key: Any) -> Command:
        if not isinstance(row, dict):
            raise Rejected("the message holds no row")
        seen = message | row | {LINE: row}
        if not holds(item_id := self._id(row, seen, key)):
            raise Rejected("item_id: the row has none. Say which column it is in `fields`")
        if self._deleted and holds(self._deleted(message, None)):
            return _checked({"command": "delete_item", "id": item_id})
        columns = {role: name for role, name in _usual_columns(tuple(row)).items() if role not in self._fields}
        cells = {name: plain(value) for name, value in row.items() if not name.startswith("__")}
        for role, get in self._fields.items():
            if get:
                columns[role], cells[f"__{role}"] = f"__{role}", plain(get(seen, None))
        item = item_from_row({name: value for name, value in cells.items() if value != _UNCHANGED}, columns)
        properties = {name: value for name, value in item.pop("properties", {}).items() if not is_confidential(name)}
        if self._properties is not None:
            properties = {name: plain(get(seen, None)) for name, get in self._properties.items() if get}
        item = {name: _field(name, value) for name, value in item.items()}
        return _checked(
            {"command": "put_item", "item": item | {"item_id": item_id, "properties": _storable(properties)}}
        )

    def _id(self, row: dict[str, Any], seen: dict[str, Any], key: Any) -> Any:
        """By default the primary key, since that is all that a deletion is sure to carry."""
        if get := self._fields.get("item"):
            return plain(get(seen, None))
        if isinstance(key, dict) and len(key) == 1:
            return plain(*key.values())
        return plain(row.get(_usual_columns(tuple(row)).get("item", ""), None if row or isinstance(key, dict) else key))


@lru_cache(maxsize=64)
def _usual_columns(names: tuple[str, ...]) -> dict[str, str]:
    """By role, from the names alone."""
    free, columns = {spelling(name): name for name in names if not name.startswith("__")}, {}
    for role, usual in (CATALOG_COLUMNS | {"item": ["itemid", "id", *CATALOG_COLUMNS["item"]]}).items():
        if found := next((each for each in usual if each in free), None):
            columns[role] = free.pop(found)
    # A lone row cannot bear out a guess, and these names often mean something else.
    return {
        role: name
        for role, name in columns.items()
        if role not in ("properties", "embedding") and (role, spelling(name)) != ("published_at", "published")
    }


def _field(name: str, value: Any) -> Any:
    if name == "categories":
        return [str(each) for each in (value if isinstance(value, list) else [value]) if holds(each)]
    if name in ("expires_at", "published_at") and type(value) is int and 0 <= value < _MOST_DAYS:
        return value * 86_400 or None
    if name == "group_id":
        return value or None
    return value[: _CUT[name]] if name in _CUT and isinstance(value, str) else value


def _storable(properties: dict[str, Any]) -> dict[str, Any]:
    """Columns that no property can hold, such as blobs, are left out. A time becomes epoch seconds."""
    kept: dict[str, Any] = {}
    for name, value in properties.items():
        if isinstance(value, date | datetime):
            kept[name] = read_time(value)
        elif isinstance(value, list) and not any(isinstance(each, dict | list) for each in value):
            kept[name] = [str(each)[: limits.TITLE_CHARACTERS] for each in value[: limits.TAG_COUNT]]
        elif isinstance(value, str) and name.lower().endswith("price"):
            kept[name] = _price(name, value)
        elif isinstance(value, str):
            kept[name] = value[: limits.TITLE_CHARACTERS]
        elif value is None or isinstance(value, int | float):
            kept[name] = value
    wanted = [name for name, value in kept.items() if name not in OWN_FIELDS and value != _UNCHANGED]
    return {name: kept[name] for name in wanted[: limits.TAG_COUNT]}


def _price(name: str, text: str) -> float | str:
    if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text):
        return float(text)
    if len(text) % 4 == 0 and re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", text) and not (text.istitle() and text.isalpha()):
        raise Rejected(f"{name[:40]}: is in Base64, with no schema. Set Debezium's decimal.handling.mode to double")
    return text[: limits.TITLE_CHARACTERS]


def _checked(command: dict[str, Any]) -> Command:
    try:
        return COMMAND.validate_python(command)
    except ValidationError as error:
        raise Rejected(describe(error).replace("put_item.item.", "")) from None
