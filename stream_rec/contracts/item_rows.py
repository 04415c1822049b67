"""From a row of someone's product table to an item: what its values mean."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from stream_rec.contracts.column_names import spelling

TRUTH = {
    **dict.fromkeys(["true", "yes", "y", "t", "1", "active", "publish", "published", "enabled", "live"], True),
    **dict.fromkeys(["instock", "limitedavailability", "available", "backorder", "onbackorder", "preorder"], True),
    **dict.fromkeys(["false", "no", "n", "f", "0", "inactive", "draft", "archived", "disabled", "private"], False),
    **dict.fromkeys(["unlisted", "pending", "outofstock", "soldout", "discontinued", "unavailable"], False),
}
"""By spelling. What can be ordered counts as available."""
AVAILABILITY = ("available", "stock", "status", "withdrawn")
"""The roles that say whether an item may be listed. All but the first stay properties too."""
_NO_CATEGORY = {"", "(no genres listed)", "\\N"}
_LISTS = ("categories", "genres", "tags")


def truth_of(value: object) -> bool | None:
    return None if value is None else TRUTH.get(spelling(str(value).removesuffix(".0")))


def is_available(row: Mapping[str, Any]) -> bool | None:
    """From the values of `AVAILABILITY`, by role. None if they say nothing."""
    in_stock, withdrawn = truth_of(row.get("available")), row.get("withdrawn")
    if in_stock is None and row.get("stock") is not None:
        with suppress(ValueError, TypeError):
            in_stock = float(row["stock"]) > 0
    is_kept = None if "withdrawn" not in row else withdrawn is None or truth_of(withdrawn) is False
    known = [each for each in (in_stock, truth_of(row.get("status")), is_kept) if each is not None]
    return all(known) if known else None


def holds_lists(column: str) -> bool:
    """Whether its name alone says that commas in it part categories."""
    return spelling(column).endswith(_LISTS)


def split_categories(text: str, separators: str = "|") -> list[str]:
    """From `a|b`, or a list as JSON or Python writes it. Each level of `Kitchen > Mugs` is a category."""
    names = [name.replace("\\,", ",") for name in re.split(rf"(?<!\\)[{separators}]", text)]
    if text.startswith("[") and text.endswith("]"):
        names = _literal_list(text)
    levels = (level.strip() for name in names for level in name.split(" > "))
    return list(dict.fromkeys(level for level in levels if level not in _NO_CATEGORY))


def _literal_list(text: str) -> list[str]:
    for parse in (from_json, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return list(_flattened(parse(text)))
    return [name.strip("[]'\" ") for name in text.split(",")]


def _flattened(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for member in value:
            yield from _flattened(member)
    elif isinstance(value, dict):
        yield from _flattened(value.get("name"))
    elif value is not None:
        yield str(value)


def item_from_row(row: Mapping[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    """For typed values. `columns` names each role's column, and the others are properties. It is not yet validated."""
    by_role = {role: row[name] for role, name in columns.items() if name in row}
    item = {"item_id" if role == "item" else role: value for role, value in by_role.items() if role not in AVAILABILITY}
    if isinstance(text := item.get("categories"), str):
        item["categories"] = split_categories(
            text, "," if holds_lists(columns["categories"]) and "|" not in text else "|"
        )
    if by_role.get("available") is not None and truth_of(by_role["available"]) is None:
        item["available"] = by_role["available"]  # For validation to refuse.
    elif (available := is_available(by_role)) is not None:
        item["available"] = available
    taken = {name for role, name in columns.items() if role not in AVAILABILITY[1:]}
    if others := {name: value for name, value in row.items() if name not in taken}:
        item["properties"] = others | (item.get("properties") or {})
    return item
