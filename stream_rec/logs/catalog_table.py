"""A catalogue file as text columns, each with its role."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from stream_rec.contracts.column_names import spelling
from stream_rec.logs.columns.catalog_roles import AllColumns, CatalogRoles
from stream_rec.logs.columns.roles import Table
from stream_rec.logs.formats.block import ORIGIN_SCHEMA, RowBlock, describe_layout
from stream_rec.logs.formats.files import name_of
from stream_rec.logs.formats.tables import read_table
from stream_rec.logs.options import LogOptions
from stream_rec.logs.shops import shopify, woocommerce
from stream_rec.logs.shops.export import PLACE, Export


class CatalogTable(NamedTuple):
    block: RowBlock
    names: Mapping[str, str]
    """Each role's column."""


def read_catalog_table(path: Path, options: LogOptions) -> CatalogTable | None:
    """The whole file, since only all of a column's values show whether they are distinct. None if it has no rows."""
    blocks = list(read_table(path, options, AllColumns(options.columns)))
    if not any(len(block.rows) for block in blocks):
        return None
    last, given = blocks[-1], dict(options.columns)
    rows = pl.concat((block.rows for block in blocks), how="diagonal")
    broken, rows = (rows.filter(pl.col("fault").is_null() == is_whole) for is_whole in (False, True))
    origins, cells = rows.select(*ORIGIN_SCHEMA), rows.drop(*ORIGIN_SCHEMA)
    header, layout = last.header, last.layout
    for shop in (shopify, woocommerce):
        if header and len(rows) and shop.recognises(export := Export(header)):
            id_column = spelling(given.get("item", "")).removeprefix("url").removeprefix("variant")
            made = list(shop.items(export, _as_dicts(header, cells), id_column))
            origins = origins[[item.pop(PLACE) for item in made]]
            cells = pl.DataFrame(made, dict.fromkeys((name for item in made for name in item if item[name]), pl.String))
            header, layout = cells.columns, f"{layout}; an export of {shop.NAME}"
            given |= {"item": id_column} if id_column else {}
            break
    if not cells.width:
        return CatalogTable(last._replace(rows=broken), {})
    table = Table(name_of(path), cells.width, header, cells.to_series)
    chosen, columns = CatalogRoles(given).choose(table)
    rows = origins.with_columns(cells.to_series(index).alias(role) for role, index in chosen.items())
    rows = pl.concat([rows, broken.select(*ORIGIN_SCHEMA)], how="diagonal").sort("line", maintain_order=True)
    names = {role: table.names[index] for role, index in chosen.items()}
    return CatalogTable(last._replace(rows=rows, layout=describe_layout(layout, columns)), names)


def _as_dicts(header: Sequence[str], cells: pl.DataFrame) -> list[dict[str, object]]:
    return [
        {name: text for name, text in zip(header, row, strict=True) if text is not None} | {PLACE: place}
        for place, row in enumerate(cells.iter_rows())
    ]
