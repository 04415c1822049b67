"""Shopify's product CSV, with its older column names or its newer.

A product is several rows with one handle. The first describes it, some are variants, and the rest only add images.
"""

import re
from collections import Counter
from collections.abc import Iterator

from stream_rec.contracts.item_rows import truth_of
from stream_rec.logs.shops.export import PLACE, Export, Row, as_list, plain_text

NAME = "Shopify"
_HANDLE, _SKU, _PRICE = ("handle", "urlhandle"), ("variantsku", "sku"), ("variantprice", "price")
_UNWANTED = re.compile("cost|tax|shipping|fulfil|^seo|image|weightunit|giftcard|^option|unitprice|^included|^google")
"""For the shop's own use. Its costs must not reach those who can read lists."""


def recognises(export: Export) -> bool:
    return export.has(*_HANDLE) and export.has("title") and not export.has("id", "itemid", "productid")


def items(export: Export, rows: list[Row], id_column: str) -> Iterator[Row]:
    """An item for each variant or, if `id_column` spells the handle, for each product."""
    products: dict[str | None, list[Row]] = {}
    handle = None
    for row in rows:
        handle = export.cell(row, *_HANDLE) or handle
        products.setdefault(handle, []).append(row)
    sku_uses = Counter(_sku(export, row) for row in rows)
    for handle, (first, *more) in products.items():
        variants = [first, *(row for row in more if export.cell(row, "option1value", *_SKU, *_PRICE))]
        made = [_variant(export, first, row) | {"handle": handle} for row in variants]
        if id_column in _HANDLE:
            best = min(made, key=lambda item: (item["available"] == "false", _price(item)))
            yield {name: value for name, value in best.items() if name not in _options(export, first, first)}
            continue
        for row, item in zip(variants, made, strict=True):
            options = list(_options(export, first, row).values()) if len(made) > 1 else []
            item["item_id"] = (
                item["sku"] if item["sku"] and sku_uses[item["sku"]] == 1 else handle and "/".join([handle, *options])
            )
            if options:
                item |= {"group_id": handle, "title": f"{item['title']} - {' / '.join(options)}"}
            yield item


def _variant(export: Export, product: Row, row: Row) -> Row:
    cell = export.cell
    stock = cell(row, "variantinventoryqty", "inventoryquantity")
    trackers = ("variantinventorytracker", "inventorytracker")
    is_counted = cell(row, *trackers) or not export.has(*trackers)
    policy = (cell(row, "variantinventorypolicy", "continuesellingwhenoutofstock") or "").lower()
    is_sold_out = is_counted and policy not in ("continue", "true") and re.fullmatch(r"0(\.0)?|-.*", stock or "")
    states = (cell(product, "published", "publishedononlinestore"), cell(product, "status"))
    paths = (cell(product, "productcategory", "standardizedproducttype"), cell(product, "type", "customproducttype"))
    item = {
        PLACE: row[PLACE],
        "sku": _sku(export, row),
        "title": cell(product, "title"),
        "description": plain_text(cell(product, "bodyhtml", "description")),
        "categories": as_list([path for path in paths if path != "Uncategorized"], [cell(product, "tags")]),
        "available": "false"
        if is_sold_out or False in map(truth_of, states)
        else "true"
        if any((stock, *states))
        else None,
        "brand": cell(product, "vendor"),
        "price": cell(row, *_PRICE),
        "compare_at_price": cell(row, "variantcompareatprice", "compareatprice"),
        "stock": stock if is_counted else None,
        "image": cell(row, "variantimage", "variantimageurl") or cell(product, "imagesrc", "productimageurl"),
    }
    shared = {name: value for name, value in product.items() if not re.match("variant|barcode|weight", name.lower())}
    others = export.others(shared | row, _UNWANTED)
    named = {re.sub(r" \(\w+\.metafields.*", "", name): value.removeprefix("'") for name, value in others.items()}
    return named | _options(export, product, row) | item


def _options(export: Export, product: Row, row: Row) -> dict[str, str]:
    pairs = ((export.cell(product, f"option{at}name"), export.cell(row, f"option{at}value")) for at in (1, 2, 3))
    return {
        name or f"option{at}": value for at, (name, value) in enumerate(pairs, 1) if value and value != "Default Title"
    }


def _sku(export: Export, row: Row) -> str | None:
    return (export.cell(row, *_SKU) or "").removeprefix("'") or None


def _price(item: Row) -> float:
    return float(item["price"]) if re.fullmatch(r"\d+(\.\d+)?", item["price"] or "") else float("inf")
