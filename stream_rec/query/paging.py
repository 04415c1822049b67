"""From row numbers to the page that a caller gets: ids, titles, reasons and the cursor."""

from itertools import islice
from typing import cast

import numpy as np

from stream_rec.contracts import cursor
from stream_rec.contracts.answers import Page, Reason, ScoredItem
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
        for row, item in zip(rows, items, strict=True):
            item["because"] = _reasons(strategy, row)
    if query.unknown_candidates:
        # They come last, in their given order, so that reranking a list loses nothing from it.
        lowest = min((item["score"] for item in items), default=0.0)
        for number, item_id in islice(query.unknown_candidates.items(), query.n - len(items)):
            rows.append(number)
            items.append({"item_id": item_id, "score": lowest, "known_item": False})
    return {"items": items, "next_cursor": cursor.encode([*query.shown, *rows]) if len(items) == query.n else None}


def _reasons(strategy: Strategy, item: int) -> list[Reason]:
    catalog, amounts = strategy.query.snapshot.catalog, strategy.contributions(item)
    met = np.fromiter(amounts, np.int32)
    greatest = sorted(met[catalog.listed(met, strategy.query.now)].tolist(), key=amounts.__getitem__, reverse=True)
    return [{**catalog.describe(row), "contribution": amounts[row]} for row in greatest[:_REASONS] if amounts[row] > 0]
