"""WooCommerce's product CSV. A variation's row names its parent, and leaves out what it shares with that."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from itertools import count, takewhile

from stream_rec.contracts.item_rows import split_categories, truth_of
from stream_rec.logs.shops.export import PLACE, Export, Row, as_list, plain_text

NAME = "WooCommerce"
_UNWANTED = re.compile("cost|cogs|^meta|^tax|^download|^attribute|^type$|shipping|note$|^allow|^low|^position|sells$")
"""For the shop's own use. Plugins keep anything in the meta columns, and downloads are for buyers."""


def recognises(export: Export) -> bool:
    return all(map(export.has, ("id", "type", "name", "sku"))) and export.has("instock", "regularprice")


def items(export: Export, rows: list[Row], _id_column: str) -> Iterator[Row]:
    cell = export.cell
    by_reference = {cell(row, "sku"): row for row in rows} | {f"id:{cell(row, 'id')}": row for row in rows}
    parents = [by_reference.get(cell(row, "parent") or "", row) for row in rows]
    made = [_item(export, parent, row) for parent, row in zip(parents, rows, strict=True)]
    variations: defaultdict[int, list[Row]] = defaultdict(list)
    for parent, item in zip(parents, made, strict=True):
        if item[PLACE] != parent[PLACE]:
            item["group_id"] = cell(parent, "id") or cell(parent, "sku")
            variations[parent[PLACE]].append(item)
    for item in made:
        if own := variations.get(item[PLACE]):  # Events may name the parent, which has no price of its own.
            prices = [each["price"] for each in own if re.fullmatch(r"\d+([.,]\d+)?", each["price"] or "")]
            item["price"] = min(prices, key=lambda price: float(price.replace(",", ".")), default=None)
            item["group_id"] = own[0]["group_id"]
            if all(each["available"] == "false" for each in own):
                item["available"] = "false"
        yield item


def _item(export: Export, parent: Row, row: Row) -> Row:
    cell, whole, today = export.cell, parent | row, date.today().isoformat()
    is_published = all(cell(each, "published") in (None, "1", "TRUE", "true") for each in (parent, row))
    is_shown = is_published and cell(parent, "visibilityincatalog", "visibilityincatalogue") != "hidden"
    starts, ends = ((cell(row, f"datesaleprice{end}") or today)[:10] for end in ("starts", "ends"))
    sale_price = cell(row, "saleprice")
    item = {
        PLACE: row[PLACE],
        "item_id": cell(row, "id") or cell(row, "sku"),
        "sku": cell(row, "sku"),
        "title": plain_text(cell(whole, "name")),
        "description": plain_text(cell(whole, "description", "shortdescription")),
        "categories": as_list([], [cell(whole, "categories"), cell(whole, "tags")]),
        "available": "true" if is_shown and truth_of(cell(whole, "instock")) is not False else "false",
        "brand": cell(whole, "brands", "brand"),
        "price": sale_price if sale_price and starts <= today <= ends else cell(row, "regularprice"),
        "regular_price": cell(row, "regularprice"),
        "stock": stock if (stock := cell(row, "stock")) != "parent" else None,
        "image": (cell(whole, "images") or "").split(",")[0] or None,
    }
    attributes = _attributes(export, parent) | _attributes(export, row)
    item["brand"] = item["brand"] or attributes.get("brand", [None])[0]
    return export.others(whole, _UNWANTED) | {name: as_list(values, []) for name, values in attributes.items()} | item


def _attributes(export: Export, row: Row) -> dict[str, list[str | None]]:
    numbers = takewhile(lambda at: export.has(f"attribute{at}name"), count(1))
    pairs = ((export.cell(row, f"attribute{at}name"), export.cell(row, f"attribute{at}values")) for at in numbers)
    return {name.lower(): [*split_categories(values, ",")] for name, values in pairs if name and values}
