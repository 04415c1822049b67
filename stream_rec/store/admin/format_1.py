"""Format 1's rows, and their conversion to today's. No other code knows them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pydantic_core

from stream_rec.contracts import type_bits
from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.model.content.terms import terms_of
from stream_rec.model.state import rows
from stream_rec.model.state.initial import blank_item, blank_shared, blank_user
from stream_rec.store.admin.backup_file import BackupRecord
from stream_rec.store.items import field_groups
from stream_rec.store.manifest import FORMAT, Manifest
from stream_rec.store.packing import Rows, pack, pack_runs, unpack

CHANGED_KEYS = ("manifest", "shared", "items", "catalog", "users")
"""Besides the history pages."""
_GROUPS = 3


def _fields(kind: str, names: str, *shape: int) -> list[tuple[Any, ...]]:
    return [(name, kind, shape) for name in names.split()]


_BIASES = _fields("<f4", "bias bias_variance plain_bias plain_variance")
_USER_HEAD = [
    *_fields("<i8", "events"),
    *_fields("<f8", "last_time"),
    *_fields("<u4", "ratings stale_events lukewarm_item"),
    *_BIASES,
    *_fields("<f4", "factor_variance contrast contrast_variance implicit_norm taste_squares visit_ratings"),
    *_fields("<f4", "excess_noise top_share recent_error recent_rating recent_quality recent_popularity"),
    *_fields("<i4", "tags", 4),
    *_fields("<i4", "recent", 12),
    *_fields("<f4", "recent_weights", 12),
    *_fields("<i4", "spare"),
]
_ITEM_HEAD = [
    *_fields("<f4", "popularity", 16),
    *_fields("<i8", "events ratings"),
    *_fields("<f8", "time"),
    *_fields("<i4", "kind"),
    *_BIASES,
    *_fields("<f4", "surprise target_squares context_squares"),
    *_fields("<f8", "departures"),
    *_fields("<i4", "successors", 64),
    *_fields("<f4", "successor_counts", 64),
    *_fields("<i4", "tags", 4),
    *_fields("<i4", "spare", 12),
]
_SHARED = np.dtype(
    [
        *_fields("<i8", "events ratings rated_items waiting"),
        *_fields("<f8", "rating_sum rating_squares lowest highest clock last_time arrivals lukewarm"),
        *_fields("<f8", "totals", 16),
        *_fields("<f4", "mix", 16),
        *_fields("<f4", "blend", 4, 4),
        *_fields("<f4", "hidden_weights", 320),
        *_fields("<f4", "output_weights", 16),
        *_fields("<i4", "sample", 64),
    ]
)
_ENTRY = np.dtype(
    [
        *_fields("<i4", "item"),
        *_fields("<u4", "count"),
        *_fields("<f8", "time"),
        *_fields("<f4", "rating weight hide_seconds"),
        *_fields("<u2", "item_events"),
    ]
)


class Converter:
    """Takes a backup's records, or a part of a key in that form. Each converts without the others."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        user, item = rows.row_types(manifest.settings)
        self._blank_user, self._blank_item = blank_user(user, manifest.settings), blank_item(item, manifest.settings)
        self.user_type = np.dtype(_USER_HEAD + [(name, user[name]) for name in rows.UserArrays._fields[1:]])
        self.item_type = np.dtype(_ITEM_HEAD + [(name, item[name]) for name in rows.ItemArrays._fields[1:]])

    def convert(self, record: BackupRecord) -> BackupRecord:
        stored = {field: value for field, value in zip(record.fields, record.values, strict=False) if value}
        if record.key == "manifest":
            return record._replace(
                values=[self._manifest.model_copy(update={"format": FORMAT}).model_dump_json().encode()]
            )
        if record.key == "shared":
            return record._replace(values=[_by_name(unpack(record.values, _SHARED), blank_shared()).tobytes()])
        if record.key == "items":
            converted = self._items(stored)
            return record._replace(fields=list(converted), values=list(converted.values()))
        if record.key == "users":
            values = self._users(stored.values())
        elif record.key == "catalog":
            values = list(map(_catalog_entry, stored.values()))
        elif record.key.startswith("history:"):
            values = _pages(list(stored.values()))
        else:
            return record
        return record._replace(values=list(map(dict(zip(stored, values, strict=True)).get, record.fields)))

    def _users(self, values: Iterable[bytes]) -> list[bytes]:
        users = _by_name(unpack(values, self.user_type), self._blank_user)
        users["visit_start"] = users["last_time"]
        return pack(users)

    def _items(self, stored: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        old_layout, layout = field_groups.layout_of(self.item_type), field_groups.layout_of(self._blank_item.dtype)
        by_group: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
        for number, value in stored.items():
            by_group[int(number) % _GROUPS][int(number) // _GROUPS] = value
        converted: dict[bytes, bytes] = {}
        for group, values in by_group.items():
            old, places = np.zeros(len(values), self.item_type), np.arange(len(values))
            old_layout.paste(
                rows.as_bytes(old), places, group, unpack(values.values(), np.dtype("u1")).reshape(len(old), -1)
            )
            numbers = (b"%d" % (item * field_groups.GROUPS + group) for item in values)
            converted |= zip(
                numbers, layout.cut(rows.as_bytes(_by_name(old, self._blank_item)), places, group), strict=True
            )
        return converted


def _by_name(old: Rows, blank: Rows) -> Rows:
    """Rows like `blank`, with the values of the fields that the old rows have too."""
    new = np.repeat(blank, len(old))
    for name in set(old.dtype.names or ()).intersection(new.dtype.names or ()):
        new[name] = old[name]
    return new


def _catalog_entry(text: bytes) -> bytes:
    title, categories, *rest = pydantic_core.from_json(text)
    entry = CatalogEntry(title, tuple(categories), *rest)
    return entry._replace(terms=terms_of(entry)).encode()


def _pages(pages: list[bytes]) -> list[bytes]:
    """Format 1 kept no types, so only a rating's is known. By default it hid every item for good."""
    entries = _by_name(unpack(pages, _ENTRY), np.zeros(1, rows.ENTRY))
    rated, by_default = ~np.isnan(entries["rating"]), np.isinf(entries["hide_seconds"])
    entries["types"] = rated * type_bits.RATING | by_default * type_bits.DEFAULT_HIDING
    entries["hide_seconds"][by_default & ~rated & (entries["weight"] >= 0)] = type_bits.VISIT_SECONDS
    entries["visits"], entries["habit"] = entries["count"].clip(max=0xFFFF), np.sqrt(entries["count"])
    return pack_runs(entries, np.array([len(page) // _ENTRY.itemsize for page in pages]))
