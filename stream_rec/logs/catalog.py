"""Reading catalogues: a row for each item, with the fields of `PUT /v1/items`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import polars as pl
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from stream_rec.contracts import limits
from stream_rec.contracts.events import ItemUpdate
from stream_rec.contracts.times import EXPIRY_MILLISECONDS_FROM
from stream_rec.errors import StreamRecError, describe
from stream_rec.logs.bad_rows import BadRows
from stream_rec.logs.columns.checks import NO_VALUE, about, id_checks, mark_cut_short, with_faults
from stream_rec.logs.columns.roles import CATALOG_ROLES
from stream_rec.logs.columns.times import TimeReader
from stream_rec.logs.formats.block import RowBlock
from stream_rec.logs.formats.files import name_of
from stream_rec.logs.formats.tables import read_table
from stream_rec.logs.options import LogOptions

_TRUTH = dict.fromkeys(["true", "yes", "y", "t", "1"], True) | dict.fromkeys(["false", "no", "n", "f", "0"], False)
_JSON_FIELDS = {"properties": 'an object, such as {"brand": "Acme"}', "embedding": "a list of numbers"}
_ITEM_UPDATE = TypeAdapter(ItemUpdate)
_COMMAND_BYTES = 64
"""What a message holds besides its item."""
_NO_CATEGORY = {"", "(no genres listed)", "\\N"}


@dataclass(frozen=True)
class CatalogFile:
    """Iterating gives an `ItemUpdate` for each row. An empty cell leaves its field out, and so unchanged."""

    items: pl.DataFrame
    summary: list[str]
    """What was understood, in lines for a person."""

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[ItemUpdate]:
        for row in self.items.iter_rows(named=True):
            yield _as_update(row)


def _as_update(row: dict[str, Any]) -> ItemUpdate:
    given = {field: value for field, value in row.items() if value is not None}
    return cast(ItemUpdate, given | {field: from_json(given[field]) for field in _JSON_FIELDS if field in given})


def read_catalog(path: Path, options: LogOptions | None = None) -> CatalogFile:
    """Read and check every row. The path `-` is standard input."""
    options, name = options or LogOptions(), name_of(path)
    bad_rows, times = BadRows(options.bad_rows, [path]), TimeReader(options.day_first, EXPIRY_MILLISECONDS_FROM)
    accepted, layout = [], []
    for block in read_table(path, options, CATALOG_ROLES):
        layout = [f"{name}: {block.layout}"]
        rows = _parse(block, times, name)
        bad_rows.add(name, rows.filter(pl.col("fault").is_not_null()))
        accepted.append(rows.filter(pl.col("fault").is_null()).drop("line", "text", "fault"))
    bad_rows.stop_unless_skipped(layout)
    if not any(map(len, accepted)):
        raise StreamRecError("\n".join([f"No items in {name}", *bad_rows.report()]))
    items = pl.concat(accepted)
    categories = items["categories"].explode().drop_nulls().n_unique()
    return CatalogFile(items, [*layout, f"{len(items):,} items in {categories:,} categories", *bad_rows.report()])


def _parse(block: RowBlock, times: TimeReader, file: str) -> pl.DataFrame:
    absent = CATALOG_ROLES.usual_names.keys() - set(block.rows.columns)
    rows = block.rows.with_columns(pl.lit(None, pl.String).alias(role) for role in absent)
    rows = rows.with_columns(pl.col("available", "expires_at").replace(NO_VALUE, None))
    rows = rows.with_columns(
        tags=pl.Series([text and split_categories(text) for text in rows["categories"]], dtype=pl.List(pl.String)),
        truth=pl.col("available").str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean),
        expiry=times.seconds(rows["expires_at"], rows["line"], file),
    )
    tags, expiry = pl.col("tags"), pl.col("expiry")
    longest_tag = tags.list.eval(pl.element().str.len_chars()).list.max()
    title_limit = limits.TITLE_CHARACTERS
    checks = [
        *id_checks("item"),
        (pl.col("title").str.len_chars() > title_limit, about("title", f"is over {title_limit:,} characters long")),
        (tags.list.len() > limits.TAG_COUNT, about("categories", f"are more than {limits.TAG_COUNT}")),
        (longest_tag > limits.ID_CHARACTERS, about("categories", f"hold one over {limits.ID_CHARACTERS} characters")),
        (pl.col("available").is_not_null() & pl.col("truth").is_null(), about("available", "is not true or false")),
        (pl.col("expires_at").is_not_null() & (expiry.fill_null(-1) < 0), about("expires_at", "is not a time")),
    ]
    rows = with_faults(rows, checks)
    if block.open_ended:
        rows = mark_cut_short(rows)
    fields = rows.select(
        "title",
        *_JSON_FIELDS,
        pl.col("description").str.head(limits.DESCRIPTION_CHARACTERS),
        item_id="item",
        categories=tags,
        available="truth",
        expires_at=expiry,
    )
    faults = rows["fault"]
    if any(fields[name].count() for name in _JSON_FIELDS):
        faults = faults.fill_null(pl.Series(map(_fault_in_content, fields.iter_rows(named=True)), dtype=pl.String))
    return fields.with_columns(rows["line"], rows["text"], faults)


def _fault_in_content(row: dict[str, Any]) -> str | None:
    try:
        item = _ITEM_UPDATE.validate_python(_as_update(row))
    except ValidationError as error:
        return describe(error)
    except ValueError:
        return "; ".join(f"{field} must be JSON: {form}" for field, form in _JSON_FIELDS.items() if row[field])
    if (size := len(to_json(item)) + _COMMAND_BYTES) > limits.MESSAGE_BYTES:
        return f"the item has {size:,} bytes, and the limit is {limits.MESSAGE_BYTES:,}"
    return None


def split_categories(text: str) -> list[str]:
    """From `a|b`, or from a list as JSON or Python writes it, which may be nested."""
    names = text.split("|")
    if text.startswith("[") and text.endswith("]"):
        try:
            names = list(_flattened(from_json(text)))
        except ValueError:
            names = [name.strip("[]'\" ") for name in text.split(",")]
    return list(dict.fromkeys(name.strip() for name in names if name.strip() not in _NO_CATEGORY))


def _flattened(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for member in value:
            yield from _flattened(member)
    elif isinstance(value, dict):
        yield from _flattened(value.get("name"))
    elif value is not None:
        yield str(value)
