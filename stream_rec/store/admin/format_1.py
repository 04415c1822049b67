"""Format 1's keys and rows, and their conversion to today's. No code but this and the migration knows them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import count, takewhile
from operator import attrgetter
from typing import Any

import numpy as np
import pydantic_core

from stream_rec.contracts import type_bits
from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.model.batch import Records
from stream_rec.model.content.terms import terms_of
from stream_rec.model.item_names import ItemNames
from stream_rec.model.state import rows
from stream_rec.model.state.items import ItemTable
from stream_rec.model.state.users import UserTable
from stream_rec.store.admin.backup_file import BackupRecord
from stream_rec.store.admin.staged_rows import stage_items, stage_users
from stream_rec.store.admin.staging import Staging
from stream_rec.store.commit.offsets import Position
from stream_rec.store.commit.repeats import letter_shard
from stream_rec.store.commit.stamps import Stamp, Stamps
from stream_rec.store.connection import CHUNK, in_chunks
from stream_rec.store.items import parts
from stream_rec.store.items.catalog_edits import tombstone
from stream_rec.store.keys import HOME, SHARDS, SIDES
from stream_rec.store.manifest import FORMAT, Manifest
from stream_rec.store.users.details import Details
from stream_rec.store.users.records import UsersToWrite

_TO_HOME = ("event_ids", "variants", "errors", "hits", "rejects")
"""These keep their names and contents."""
KEYS = (
    *("manifest", "shared", "names", "items", "catalog", "users", "user_ids", "attributes", "erased"),
    *("offsets", "replays", "mendable", "counts", *_TO_HOME),
)
"""Besides the history pages."""
_GROUPS = 3
_GROUP_OF_FIELD = {"target": 1, "target_squares": 1, "context": 2, "context_squares": 2, "implicit": 2}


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


def manifest_of(text: bytes) -> Manifest:
    fields = json.loads(text)
    fields.get("settings", {}).pop("lukewarm_interest", None)
    return Manifest.parse(json.dumps(fields | {"format": FORMAT}).encode())


def position_of(text: bytes) -> Position:
    offset, last_offset, last_time, last_checksum = map(int, text.split())
    return Position(offset, last_offset, last_time, last_checksum, newest_time=last_time)


def convert(staging: Staging, records: Iterable[BackupRecord]) -> None:
    """A user lies in several keys, and a later record may replace an earlier one, so all are read first."""
    old: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
    names = ItemNames()
    for record in records:
        if record.key in _TO_HOME:
            staging.write(HOME, record)
        elif record.key == "names":
            names.extend(list(filter(None, record.values)))
        else:
            for field, value in zip(record.fields or [b""], record.values, strict=True):
                if value:
                    old[record.key][field] = value
                else:
                    old[record.key].pop(field, None)
    _convert_progress(staging, old)
    _convert_items(staging, old, names)
    pages = list(takewhile(bool, (old[f"history:{page}"] for page in count())))
    for keys in in_chunks(list(old["users"].keys() | old["erased"].keys()), 4 * CHUNK):
        _convert_users(staging, old, pages, names, list(keys))


_State = dict[str, dict[bytes, bytes]]
"""The fields of each key. A string has one, which is empty."""


def _convert_progress(staging: Staging, old: _State) -> None:
    """Every shard has all that the one Redis had."""
    positions = [position_of(text).encode() for text in old["offsets"].values()]
    marks = {field.removeprefix(b"mark:"): mark for field, mark in old["replays"].items() if field.startswith(b"mark:")}
    logs = {field: value for field, value in old["replays"].items() if not field.startswith(b"mark:")}
    counts = {name: value for name, value in old["counts"].items() if name != b"items"}
    letters: defaultdict[int, dict[bytes, bytes]] = defaultdict(dict)
    for letter_id, time in old["mendable"].items():
        letters[letter_shard(letter_id.decode())][letter_id] = time
    with staging.step() as scripts:
        for shard in range(SHARDS):
            script = scripts[shard]
            script.set_scores(script.keys.retryable, letters[shard])
            for side in SIDES:
                script.set_fields(script.keys.offsets[side], list(old["offsets"]), positions)
                script.set_fields(script.keys.marks[side], list(marks), list(marks.values()))
        for key, fields in ((scripts[HOME].keys.logs, logs), (scripts[HOME].keys.counts, counts)):
            scripts[HOME].set_fields(key, list(fields), list(fields.values()))


def _convert_items(staging: Staging, old: _State, names: ItemNames) -> None:
    """A group that format 1 did not store is in the initial state that its row number gives."""
    table = ItemTable(staging.manifest.settings)
    table.reserve(len(names))
    old_row = _ITEM_HEAD + [(name, table.dtype[name]) for name in rows.ItemArrays._fields[1:]]
    for group in range(_GROUPS):
        stored = {
            int(number) // _GROUPS: value for number, value in old["items"].items() if int(number) % _GROUPS == group
        }
        fields = [field for field in old_row if _GROUP_OF_FIELD.get(field[0], 0) == group]
        _copy_fields(_unpack(stored.values(), fields), table.rows, list(stored))
    _copy_fields(_unpack(old["shared"].values(), _SHARED), table.shared, slice(len(old["shared"])))
    is_deleted = np.zeros(len(names), bool)
    for some in in_chunks(list(old["catalog"].items())):
        items, entries = [int(item) for item, _ in some], [_catalog_entry(text) for _, text in some]
        numbers, is_deleted[items] = (
            parts.numbers_of(names.table.keys[items], parts.ENTRY),
            [each.deleted for each in entries],
        )
        with staging.step() as scripts:
            parts.write(
                scripts, attrgetter("catalog"), numbers, [b"" if each.deleted else each.encode() for each in entries]
            )
            parts.write(
                scripts, attrgetter("deleted"), numbers, [tombstone(Stamp(0.0, 0)) * each.deleted for each in entries]
            )
    stage_items(staging, table, names, np.flatnonzero(~is_deleted).astype(np.int32))


def _convert_users(
    staging: Staging, old: _State, pages: list[dict[bytes, bytes]], names: ItemNames, keys: list[bytes]
) -> None:
    table, has_row = UserTable(staging.manifest.settings), np.array([key in old["users"] for key in keys])
    table.reserve(len(keys))
    old_row = _USER_HEAD + [(name, table.dtype[name]) for name in rows.UserArrays._fields[1:]]
    _copy_fields(_unpack((old["users"].get(key, b"") for key in keys), old_row), table.rows, has_row)
    table.rows["visit_start"] = table.rows["last_time"]
    histories = [b"".join(takewhile(bool, (page.get(key, b"") for page in pages))) for key in keys]
    slots, lengths = np.arange(len(keys), dtype=np.int32), [len(own) // _ENTRY.itemsize for own in histories]
    table.histories.load(slots, _entries(_unpack(histories, _ENTRY)), np.array(lengths, np.int32))
    details = [
        Details((json.loads(old["attributes"].get(key, b"{}")), Stamps()), float(old["erased"].get(key, 0))).encode()
        for key in keys
    ]
    ids = [old["user_ids"].get(key, b"") for key in keys]
    stage_users(staging, table, names, UsersToWrite(slots, keys, ids, has_row, details))


def _unpack(values: Iterable[bytes], kind: Any) -> Records:
    return np.frombuffer(b"".join(values), kind)


def _copy_fields(old: Records, new: Records, places: Any) -> None:
    """Those that both have."""
    for name in set(old.dtype.names or ()).intersection(new.dtype.names or ()):
        new[name][places] = old[name]


def _catalog_entry(text: bytes) -> CatalogEntry:
    title, categories, *rest = pydantic_core.from_json(text)
    entry = CatalogEntry(title, tuple(categories), *rest)
    return entry._replace(terms=terms_of(entry))


def _entries(old: Records) -> Records:
    """Format 1 kept no types, so only a rating's is known. By default it hid every item for good."""
    _copy_fields(old, entries := np.zeros(len(old), rows.ENTRY), slice(None))
    rated, by_default = ~np.isnan(entries["rating"]), np.isinf(entries["hide_seconds"])
    entries["types"] = rated * type_bits.RATING | by_default * type_bits.DEFAULT_HIDING
    entries["hide_seconds"][by_default & ~rated & (entries["weight"] >= 0)] = type_bits.VISIT_SECONDS
    entries["visits"], entries["habit"] = entries["count"].clip(max=0xFFFF), np.sqrt(entries["count"])
    return entries
