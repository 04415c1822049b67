"""Reading catalogues: a row for each item, with the fields of `PUT /v1/items`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from stream_rec.contracts import limits
from stream_rec.contracts.catalog import PROPERTY
from stream_rec.contracts.column_names import CATALOG_COLUMNS
from stream_rec.contracts.events import ItemUpdate
from stream_rec.contracts.item_rows import AVAILABILITY, is_available, split_categories, truth_of
from stream_rec.contracts.times import EXPIRY_MILLISECONDS_FROM, to_unambiguous
from stream_rec.errors import Rejected, StreamRecError, describe
from stream_rec.logs.bad_rows import BadRows
from stream_rec.logs.catalog_table import CatalogTable, read_catalog_table
from stream_rec.logs.columns.checks import NO_VALUE, about, id_checks, mark_cut_short, with_faults
from stream_rec.logs.columns.properties import Reader, category_separators, property_reader
from stream_rec.logs.columns.times import TimeReader
from stream_rec.logs.formats.files import name_of
from stream_rec.logs.options import LogOptions

_JSON_FIELDS = {"properties": 'an object, such as {"brand": "Acme"}', "embedding": "a list of numbers"}
_ITEM_UPDATE = TypeAdapter(ItemUpdate)
_COMMAND_BYTES = 64
"""What a message holds besides its item."""
_FIELDS = ("item_id", "title", "categories", "available", "expires_at", "published_at", "group_id", "description")


@dataclass(frozen=True)
class CatalogFile:
    """Iterating gives an `ItemUpdate` for each distinct item. An empty cell leaves its field out, and so unchanged."""

    items: Mapping[str, bytes]
    """By id, as JSON, which takes a fraction of the room."""
    summary: list[str]
    """What was understood, in lines for a person."""

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[ItemUpdate]:
        return map(from_json, self.items.values())


def read_catalog(path: Path, options: LogOptions | None = None) -> CatalogFile:
    """Read and check every row. The path `-` is standard input."""
    options, name = options or LogOptions(), name_of(path)
    bad_rows, items = BadRows(options.bad_rows, [path]), dict[str, bytes]()
    if not (table := read_catalog_table(path, options)):
        raise StreamRecError(f"No items in {name}")
    rows = _parse(table, options, name)
    faults = rows["fault"].to_list()
    readers = {
        role: lru_cache(10_000)(property_reader(column, rows[role], table.block.decimal_comma))
        for role, column in table.names.items()
        if role.startswith(PROPERTY)
    }
    for place, row in enumerate(rows.select(*_FIELDS, *_JSON_FIELDS, *readers).iter_rows(named=True)):
        try:
            if not faults[place]:
                items[row["item_id"]] = _encoded(row, readers, items.get(row["item_id"]))
        except Rejected as error:
            faults[place] = str(error)
    rows = rows.with_columns(fault=pl.Series(faults, dtype=pl.String))
    rows = mark_cut_short(rows) if table.block.open_ended else rows
    bad_rows.add(name, rows.filter(pl.col("fault").is_not_null()))
    bad_rows.stop_unless_skipped([layout := f"{name}: {table.block.layout}"])
    if not items:
        raise StreamRecError("\n".join([f"No items in {name}", *bad_rows.report()]))
    accepted = rows.filter(pl.col("fault").is_null())
    counts = f"{len(items):,} items in {accepted['categories'].explode().drop_nulls().n_unique():,} categories"
    if unavailable := (~accepted.unique("item_id", keep="last")["available"]).sum():
        counts += f"; unavailable: {unavailable:,}"
    if repeats := len(accepted) - len(items):
        counts += f"; rows that repeat an id, and change its item: {repeats:,}"
    untitled = (
        [] if "title" in table.names else ["No column was taken for the title. Name one with --columns title=COLUMN"]
    )
    return CatalogFile(items, [layout, counts, *untitled, *bad_rows.report()])


def _parse(table: CatalogTable, options: LogOptions, file: str) -> pl.DataFrame:
    rows, names = table.block.rows, table.names
    rows = rows.with_columns(pl.lit(None, pl.String).alias(role) for role in CATALOG_COLUMNS.keys() - set(rows.columns))
    rows = rows.with_columns(pl.col(*AVAILABILITY, "expires_at", "published_at", "group_id").replace(NO_VALUE, None))
    separators = category_separators(names.get("categories", ""), rows["categories"])
    split = lru_cache(10_000)(partial(split_categories, separators=separators))
    stated = [role for role in AVAILABILITY if role in names] or ["available"]
    states = rows.select(stated).unique()
    states = states.with_columns(truth=pl.Series(map(is_available, states.iter_rows(named=True)), dtype=pl.Boolean))
    rows = rows.join(states, stated, "left", nulls_equal=True, maintain_order="left").with_columns(
        tags=pl.Series([text and split(text) for text in rows["categories"]], dtype=pl.List(pl.String)),
        expiry=TimeReader(options.day_first, EXPIRY_MILLISECONDS_FROM).seconds(rows["expires_at"], rows["line"], file),
        published=TimeReader(options.day_first).seconds(rows["published_at"], rows["line"], file),
    )
    tags, expiry, published = pl.col("tags"), pl.col("expiry"), pl.col("published")
    longest_tag = tags.list.eval(pl.element().str.len_chars()).list.max()
    title_limit = limits.TITLE_CHARACTERS
    unclear = [text for text in rows["available"].drop_nulls().unique() if truth_of(text) is None]
    checks = [
        *id_checks("item"),
        (pl.col("title").str.len_chars() > title_limit, about("title", f"is over {title_limit:,} characters long")),
        (tags.list.len() > limits.TAG_COUNT, about("categories", f"are more than {limits.TAG_COUNT}")),
        (longest_tag > limits.ID_CHARACTERS, about("categories", f"hold one over {limits.ID_CHARACTERS} characters")),
        (pl.col("available").is_in(unclear), about("available", "is not true or false")),
        (pl.col("expires_at").is_not_null() & (expiry.fill_null(-1) < 0), about("expires_at", "is not a time")),
        (pl.col("published_at").is_not_null() & published.is_null(), about("published_at", "is not a time")),
    ]
    return with_faults(rows, checks).with_columns(
        pl.col("description").str.head(limits.DESCRIPTION_CHARACTERS),
        pl.col("group_id").replace("0", None),  # Tables write this for no parent.
        item_id="item",
        categories=tags,
        available="truth",
        expires_at=expiry,
        published_at=published,
    )


def _encoded(row: Mapping[str, Any], readers: Mapping[str, Reader], earlier: bytes | None) -> bytes:
    """Raises `Rejected`."""
    item = {field: row[field] for field in _FIELDS if row[field] is not None}
    if "published_at" in item:
        item["published_at"] = to_unambiguous(item["published_at"])
    if item.get("description", "").startswith('["'):  # A list of paragraphs.
        with suppress(ValueError, TypeError):
            item["description"] = " ".join(from_json(item["description"], allow_partial="trailing-strings"))
    for field, form in _JSON_FIELDS.items():
        try:
            item |= {field: from_json(row[field])} if row[field] else {}
        except ValueError:
            raise Rejected(f"{field} must be JSON: {form}") from None
    typed = ((role.removeprefix(PROPERTY), read(row[role])) for role, read in readers.items() if row[role])
    properties, before = {name: value for name, value in typed if value is not None}, from_json(earlier or b"{}")
    if (properties or "properties" in before) and isinstance(own := item.get("properties", {}), dict):
        item["properties"] = before.get("properties", {}) | properties | own
    try:
        _ITEM_UPDATE.validate_python(item)
    except ValidationError as error:
        raise Rejected(describe(error)) from None
    encoded = to_json(before | item)
    if (size := len(encoded) + _COMMAND_BYTES) > limits.MESSAGE_BYTES:
        raise Rejected(f"the item has {size:,} bytes, and the limit is {limits.MESSAGE_BYTES:,}")
    return encoded
