"""From row numbers to the page that a caller gets: ids, titles, reasons and the cursor."""

from itertools import islice
from typing import cast

import numpy as np

from stream_rec.contracts import cursor
from stream_rec.contracts.answers import Page, Reason, ScoredItem
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.rules.base import Shortlist
from stream_rec.query.strategies.base import Strategy

_REASONS = 3


def to_page(strategy: Strategy, shortlist: Shortlist) -> Page:
    query, rows = strategy.query, shortlist.items.tolist()
    describe, scored = query.snapshot.catalog.describe, zip(rows, shortlist.scores.tolist(), strict=True)
    items = [cast(ScoredItem, {**describe(row), "score": score}) for row, score in scored]
    for item in items[len(items) - shortlist.exploring :]:
        item["exploring"] = True
    if query.explain:
        for item, (cause, amounts) in zip(items, strategy.explain(Ranked(*shortlist[:2])), strict=True):
            item["cause"], item["because"] = (
                ("exploring", []) if "exploring" in item else (cause, _reasons(query, amounts))
            )
    if query.unknown_candidates:
        # They come last, in their given order, so that reranking a list loses nothing from it.
        lowest = min((item["score"] for item in items), default=0.0)
        for number, item_id in islice(query.unknown_candidates.items(), query.n - len(items)):
            rows.append(number)
            items.append({"item_id": item_id, "score": lowest, "known_item": False})
    return {"items": items, "next_cursor": cursor.encode([*query.shown, *rows]) if len(items) == query.n else None}


def _reasons(query: ListQuery, amounts: dict[int, float]) -> list[Reason]:
    catalog, met = query.snapshot.catalog, np.fromiter(amounts, np.int32)
    greatest = sorted(met[catalog.listed(met, query.now)].tolist(), key=amounts.__getitem__, reverse=True)
    return [{**catalog.describe(row), "contribution": amounts[row]} for row in greatest[:_REASONS]]
