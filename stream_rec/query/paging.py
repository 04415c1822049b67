"""From row numbers to the page that a caller gets: ids, titles, reasons and the cursor."""

from itertools import islice
from typing import cast

import numpy as np

from stream_rec.contracts import cursor
from stream_rec.contracts.answers import Page, Reason, ScoredItem
from stream_rec.model.item_names import fingerprints
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.rules.base import Shortlist
from stream_rec.query.selection import boost_factors
from stream_rec.query.strategies.base import Strategy

_REASONS = 3


def to_page(strategy: Strategy, shortlist: Shortlist) -> Page:
    query, rows = strategy.query, shortlist.items.tolist()
    catalog, scored = query.snapshot.catalog, zip(rows, shortlist.scores.tolist(), strict=True)
    items = [cast(ScoredItem, {**catalog.describe(row), "score": score}) for row, score in scored]
    for row, item in zip(rows, items, strict=True) if query.fields or shortlist.marks else ():
        if mark := shortlist.marks.get(row):
            item[mark] = True
        if query.fields:
            values = ((name, catalog.entry(row).value_of(name)) for name in query.fields)
            item["properties"] = {name: value for name, value in values if value is not None}
    for item, factor in zip(items, boost_factors(query, shortlist.items), strict=True) if query.boosts else ():
        if factor != 1 and "pinned" not in item:
            item["boost"] = float(factor)
    if query.explain:
        for row, item, (cause, amounts) in zip(rows, items, strategy.explain(Ranked(*shortlist[:2])), strict=True):
            mark = shortlist.marks.get(row)
            item["cause"], item["because"] = (mark, []) if mark else (cause, _reasons(query, amounts))
    shown = [*query.cursor, *fingerprints(query.snapshot.names.table.keys[shortlist.items])]
    if query.unknown_candidates:
        # They come last, in their given order, so that reranking a list loses nothing from it.
        lowest = min((item["score"] for item in items), default=0.0)
        for item_id, fingerprint in islice(query.unknown_candidates.items(), query.n - len(items)):
            shown.append(fingerprint)
            items.append({"item_id": item_id, "score": lowest, "known_item": False})
    return {"items": items, "next_cursor": cursor.encode(shown) if len(items) == query.n else None}


def _reasons(query: ListQuery, amounts: dict[int, float]) -> list[Reason]:
    catalog, met = query.snapshot.catalog, np.fromiter(amounts, np.int32)
    greatest = sorted(met[catalog.listed(met, query.now)].tolist(), key=amounts.__getitem__, reverse=True)
    return [{**catalog.describe(row), "contribution": amounts[row]} for row in greatest[:_REASONS]]
