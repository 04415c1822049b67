"""The console's search for items, and what it shows of one."""

import time
from itertools import chain, islice
from typing import Any

import numpy as np

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.contracts.events import PropertyValue
from stream_rec.contracts.type_bits import BUILT_IN
from stream_rec.model import scoring
from stream_rec.model.ranking.type_counts import TYPES
from stream_rec.query.index.groups import POOLED_VARIANTS
from stream_rec.query.live.model import LiveModel, LiveSnapshot

MATCHES = 20


def search_items(live: LiveModel, text: str) -> list[dict[str, Any]]:
    """The item with this id, and then the most met of those whose id, title and group hold all the words.

    It takes no lock, so that lists need not wait for it. Rows keep their numbers, and any recent entry will do.
    """
    snapshot, words = live.refresh(), text.casefold().split()
    names, catalog = snapshot.names, snapshot.catalog
    events = snapshot.model.items["events"][: min(len(names), len(catalog.listed_until))].copy()

    def matches(row: int) -> bool:
        entry = catalog.entry(row)
        described = f"{names.id(row)} {entry.title or ''} {entry.group_id or ''}".casefold()
        return all(word in described for word in words) and catalog.known(names.id(row)) == row

    exact = [row for row in [names.index(text.strip())] if row is not None and row < len(events)]
    others = (row for row in np.argsort(-events, kind="stable").tolist() if row not in exact)
    return [
        {
            **catalog.describe(row),
            "properties": _short_properties(catalog.entry(row)),
            "events": int(events[row]),
            "listed": bool(catalog.listed_until[row] > time.time()),
        }
        for row in islice(filter(matches, chain(exact, others)), MATCHES)
    ]


def _short_properties(entry: CatalogEntry) -> dict[str, PropertyValue]:
    """Enough to tell items with one title apart."""
    return dict(islice(((name, value) for name, value in entry.properties.items() if len(str(value)) <= 30), 6))


def item_sheet(live: LiveModel, item_id: str) -> dict[str, Any]:
    """`figures` is None for an unknown item."""
    with live.with_users([]) as (snapshot, _):
        catalog = snapshot.catalog
        sheet: dict[str, Any] = {"item": catalog.record(item_id), "figures": None, "variants": []}
        if (row := catalog.known(item_id)) is None:
            return sheet
        group = catalog.groups.with_variants(np.array([row], np.int32), POOLED_VARIANTS).tolist()
        variants = [catalog.describe(other) for other in group if other != row]
        return sheet | {"figures": _figures(snapshot, row), "variants": variants}


def _figures(snapshot: LiveSnapshot, row: int) -> dict[str, Any]:
    model, item = snapshot.model, snapshot.model.items[row]
    (rating,) = scoring.predict(model, scoring.new_user(model).row, np.array([row])).tolist()
    counts = zip(BUILT_IN, item["by_type"][TYPES:].tolist(), strict=True)
    return {
        "listed": bool(snapshot.catalog.listed_until[row] > time.time()),
        "events": int(item["events"]),
        "last_event": float(item["time"]) if item["events"] and item["time"] > 0 else None,
        "by_type": {name: count for name, count in counts if count},
        "rating": rating if item["ratings"] else None,
    }
