"""A local copy of the item side of the model, kept current from the shards' change feeds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from operator import attrgetter

import numpy as np

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.contracts.list_options import Scenario
from stream_rec.model.batch import Indices, Mask
from stream_rec.model.item_names import ItemKeys, ItemNames
from stream_rec.model.model import Model
from stream_rec.model.state.rows import NONE
from stream_rec.settings import StoredSettings
from stream_rec.store.codec import Admit
from stream_rec.store.commit import feed
from stream_rec.store.commit.epochs import Epoch, read_epoch
from stream_rec.store.commit.feed import Head
from stream_rec.store.connection import CHUNK, Store
from stream_rec.store.items import parts
from stream_rec.store.items.parts import ENTRY, GROUPS, NAME, ItemCodec, Numbers
from stream_rec.store.keys import SHARDS
from stream_rec.store.manifest import Manifest
from stream_rec.store.scenarios import read_scenarios
from stream_rec.store.users.records import UserCodec

_PARTS_AT_ONCE = 4 * CHUNK
_SPARE_ROWS = 10_000
"""So many rows with no name are never worth a reload."""
_NO_NUMBERS: Numbers = np.zeros(0, np.int64)


@dataclass
class Refreshed:
    """The rows that changed, and those whose catalogue entries did. After `reloaded`, anything may have."""

    reloaded: bool = False
    items: set[int] = field(default_factory=set)
    described: set[int] = field(default_factory=set)


class ItemCache:
    """For one thread at a time. While Redis holds no model, it has an empty one with the last settings known."""

    is_stored: Mask
    """By row: whether Redis has it."""
    heads: list[Head]
    """By shard. Nothing in the copy is newer than these."""
    _agreed: list[Head]
    _unreported: Refreshed

    def __init__(self, store: Store, checks_dimensions: bool = True) -> None:
        self.store = store
        self._checks_dimensions = checks_dimensions
        self.manifest = Manifest(settings=store.settings.subset(StoredSettings))
        self._reset(None, None)
        self._loaded = False

    def refresh(self) -> Refreshed:
        """Take in every commit made before this call. After a reload, `model`, `items` and `catalog` are new."""
        while True:
            try:
                if self._loaded:
                    self._catch_up()
                else:
                    self._load()
            except feed.FeedGap:
                self._loaded = False
            else:
                # Kept until now, so that a refresh that fails halfway loses no change.
                changes, self._unreported = self._unreported, Refreshed()
                return changes

    def invalidate(self) -> None:
        """Reload at the next refresh."""
        self._loaded = False

    @property
    def is_wasteful(self) -> bool:
        """Whether so many rows stand for deleted items that a reload, which drops those, is worth its cost."""
        named = len(self.items.by_id) + len(self.items.by_tag)
        return len(self.items) - named > max(named, _SPARE_ROWS)

    @property
    def is_current(self) -> bool:
        """Whether the copy is exactly the state at `heads`."""
        return self._loaded and not len(self._unread)

    def has_all_before(self, heads: Mapping[int, Head]) -> bool:
        """Whether these heads of any shards prove that no merge has ended since the last refresh.

        A merge gives every shard's head the same token. While the tokens differ, one was under way when we read them.
        """
        return (
            self.is_current
            and all(self.heads[shard] == head for shard, head in heads.items())
            and (self._agreed == self.heads or self._note_agreement())
        )

    def admit(self, item_ids: Iterable[str], tags: Iterable[str] = ()) -> None:
        """Give rows to the items and tags that lack one. Redis learns of them with the next merge."""
        self.items.extend(self.items.unknown(item_ids, tags))
        self._start_rows()

    def admit_keys(self, keys: ItemKeys) -> Indices:
        rows = self.items.admit(keys)
        self._start_rows()
        return rows

    def retire(self, rows: Indices) -> None:
        """Leave nothing of these items but their keys, which users and other items may still name."""
        self.model.item_table.restart(rows, self.items.table.keys[rows])
        self.is_stored[rows] = False
        for row in rows.tolist():
            self.items.unname(row)
            self.catalog.pop(row, None)
            self.model.content.put(row, b"")

    def _note_agreement(self) -> bool:
        if len(set(map(feed.token_of, self.heads))) == 1:
            self._agreed = self.heads[:]
        return self._agreed == self.heads

    def _start_rows(self) -> None:
        """Seeded by their keys, so that consumers who meet an item at once start it alike."""
        if (first := len(self.model.items)) < len(self.items):
            rows = np.arange(first, len(self.items), dtype=np.int32)
            self.model.reserve(0, len(self.items))
            self.model.item_table.restart(rows, self.items.table.keys[rows])
        if len(self.is_stored) < len(self.items):
            self.is_stored = np.pad(self.is_stored, (0, len(self.items)))

    def _reset(self, epoch: Epoch | None, manifest: Manifest | None) -> None:
        self.epoch = epoch
        self.manifest = manifest or Manifest(settings=self.manifest.settings, secret=b"")
        settings = self.manifest.settings
        self.model = Model(settings, settings.rating_scale)
        self.codec, self.user_codec = ItemCodec(settings), UserCodec(settings)
        self.items = ItemNames()
        self.is_stored = np.zeros(0, bool)
        self.catalog: dict[int, CatalogEntry] = {}
        self.scenarios: dict[str, Scenario] = {}
        self.heads, self._agreed = [None] * SHARDS, []
        self._unread = _NO_NUMBERS
        self._unreported = Refreshed(reloaded=True)

    def _load(self) -> None:
        self.store.upgrade()
        epoch, manifest, heads = read_epoch(self.store)
        if manifest and self._checks_dimensions:
            manifest.check_dimensions(self.store.settings)
        self._reset(epoch, manifest)
        self.heads = heads
        if manifest:
            chunks = self.store.scan_all(attrgetter("names"))
            self._take_names(name for chunk in chunks for name in chunk.values())
            keys = self.items.table.keys[: len(self.items), None]
            numbers = parts.numbers_of(keys, np.array([*range(GROUPS), ENTRY], np.int32))
            self._unread = np.append(numbers, [parts.SHARED_RECORD, parts.SCENARIOS])
            self._read_unread(admit=None)  # A key with no name is a deleted item's, or the feed names its reader again.
        self._catch_up()
        self._loaded = True

    def _catch_up(self) -> None:
        """Later commits wait for the next refresh, or a busy consumer could keep us here for ever."""
        self._follow_feeds()
        if len(self._unread):
            self._read_unread(self.admit_keys)
            self._follow_feeds()  # What we read may be of a later commit, which we must know if the shard loses it.

    def _read_unread(self, admit: Admit) -> None:
        is_name = parts.keys_and_parts(self._unread)[1] == NAME
        if is_name.any():
            self._read_names(self._unread[is_name])
            self._unread = self._unread[~is_name]
        while len(self._unread):
            self._read_parts(self._unread[:_PARTS_AT_ONCE], admit)
            self._unread = self._unread[_PARTS_AT_ONCE:]

    def _follow_feeds(self) -> None:
        self.heads, changed = feed.read_changes(self.store, "items", self.heads)
        if any(changed):
            # Sorted, so that an item's parts are read together. `np.unique` takes several times as long.
            numbers = np.sort(np.append(self._unread, parts.as_numbers(b"".join(changed))))
            self._unread = numbers[np.diff(numbers, prepend=-1) != 0]

    def _take_names(self, ordered_names: Iterable[bytes]) -> None:
        names = [parts.bare_name(name) for name in sorted(set(ordered_names))]
        rows = self.items.extend(names)
        self._start_rows()
        self.is_stored[rows] = True

    def _read_names(self, numbers: Numbers) -> None:
        values = parts.read(self.store, attrgetter("names"), numbers)
        self._take_names(filter(None, values))
        gone = self.items.find(parts.keys_and_parts(numbers)[0][~_present(values)])
        gone = gone[gone != NONE]
        self.retire(gone := gone[self.is_stored[gone]])
        self._unreported.described.update(gone.tolist())

    def _read_parts(self, numbers: Numbers, admit: Admit) -> None:
        keys, kinds = parts.keys_and_parts(numbers)
        rows = self.items.find(keys)
        if (is_entry := (kinds == ENTRY) & (rows != NONE)).any():
            self._read_entries(numbers[is_entry], rows[is_entry])
        wanted = (kinds < GROUPS) & (rows != NONE)
        wanted[wanted] = self.is_stored[rows[wanted]]
        *values, shared = parts.read(self.store, attrgetter("items"), np.append(numbers[wanted], parts.SHARED_RECORD))
        self._take_groups(rows[wanted], kinds[wanted], values, admit)
        if shared:
            self.model.changes.rebase_shared(self.codec.unpack_shared(shared, self.items, admit))
        if parts.SCENARIOS in numbers:
            self.scenarios = read_scenarios(self.store)

    def _read_entries(self, numbers: Numbers, rows: Indices) -> None:
        for row, text in zip(rows.tolist(), parts.read(self.store, attrgetter("catalog"), numbers), strict=True):
            if text and self.is_stored[row]:
                self.catalog[row] = entry = CatalogEntry.parse(text)
                self.model.content.put(row, entry.terms)
            elif self.catalog.pop(row, None):
                self.model.content.put(row, b"")
        if not self._unreported.reloaded:
            self._unreported.described.update(rows.tolist())

    def _take_groups(self, rows: Indices, groups: Numbers, values: list[bytes | None], admit: Admit) -> None:
        found = _present(values)
        items, places = np.unique(rows, return_inverse=True)
        stored = self.model.changes.stored_rows(items)
        for group in range(GROUPS):
            if (chosen := found & (groups == group)).any():
                own = list(filter(None, compress(values, chosen.tolist())))
                self.codec.unpack(group, own, stored, places[chosen].astype(np.int32), self.items, admit)
        self.model.changes.rebase(items, stored)
        if not self._unreported.reloaded:
            self._unreported.items.update(items.tolist())


def _present(values: list[bytes | None]) -> Mask:
    return np.fromiter(map(bool, values), bool, len(values))
