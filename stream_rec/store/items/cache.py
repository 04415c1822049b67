"""A local copy of the item side of the model, kept current from the change feed."""

import numpy as np

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.contracts.list_options import Scenario
from stream_rec.errors import StreamRecError
from stream_rec.model.item_names import ItemNames
from stream_rec.model.model import Model
from stream_rec.settings import StoredSettings
from stream_rec.store.admin.migration import migrate
from stream_rec.store.commit import feed
from stream_rec.store.commit.feed import FeedChanges
from stream_rec.store.connection import CHUNK, RedisClient, Store
from stream_rec.store.items import field_groups
from stream_rec.store.manifest import FORMAT, Manifest
from stream_rec.store.packing import NO_INDICES, get_fields, unpack
from stream_rec.store.reading import read_together
from stream_rec.store.scenarios import parse_scenarios

_NAMES_CHUNK = 100_000


class ItemCache:
    """For one thread at a time. While Redis holds no model, it has an empty one with the last settings known."""

    head: bytes | None
    """Every commit up to this one is in the copy."""
    cursor: bytes | None
    """Nothing in the copy is newer than this commit."""
    _unreported: FeedChanges

    def __init__(self, store: Store) -> None:
        self.store = store
        self.manifest = Manifest(settings=store.settings.subset(StoredSettings))
        self._reset(None, None)
        self._loaded = False

    def refresh(self) -> FeedChanges:
        """Take in every commit made before this call. After a reload, `model`, `items` and `catalog` are new."""
        while True:
            try:
                if not self._loaded or self.cursor is None:
                    self._load()
                if self.cursor is not None:
                    self._catch_up()
            except feed.FeedGap:
                self._loaded = False
            else:
                # Kept until now, so that a refresh that fails halfway loses no change.
                changes, self._unreported = self._unreported, FeedChanges()
                return changes

    def advance(self) -> None:
        """Catch up to the commits given to `note_read_at`, or raise `FeedGap`. The next refresh reports changes."""
        if self._required_commits:
            self._catch_up()

    def invalidate(self) -> None:
        """Reload at the next refresh: this copy may hold changes that Redis does not."""
        self._loaded = False

    def note_read_at(self, head: bytes | None) -> None:
        """Note that other data was read at commit `head`. If Redis has since lost that commit, we must reload."""
        if head != self.cursor:
            self._required_commits.add(head or b"")

    @property
    def is_current(self) -> bool:
        """Whether the copy is exactly the state at `cursor`, with no change left to report."""
        return self.head == self.cursor and not (self._required_commits or self._unread or self._unreported)

    def committed(self, head: bytes) -> None:
        """Our own commit needs no reading back."""
        self.head = self.cursor = head

    def admit(self, names: list[bytes]) -> None:
        self.items.extend(names)
        self.model.reserve(0, len(self.items))

    def _reset(self, manifest: Manifest | None, head: bytes | None) -> None:
        self.manifest = manifest or Manifest(settings=self.manifest.settings, secret=b"")
        self.model = Model(self.manifest.settings, self.manifest.settings.rating_scale)
        self.items = ItemNames()
        self.catalog: dict[int, CatalogEntry] = {}
        self.scenarios: dict[str, Scenario] = {}
        self.head, self.cursor = None, head
        self._unread = FeedChanges()
        self._unreported = FeedChanges(reloaded=True)
        self._required_commits: set[bytes] = set()

    def _load(self) -> None:
        keys = self.store.keys
        text, head, size = read_together(
            self.store, lambda reads: reads.get(keys.manifest).get(keys.head).llen(keys.names)
        )
        with self.store.client() as client:
            if self._loaded and head is None:
                return
            if (text is None) != (head is None):
                raise StreamRecError(f"Some of the keys under {keys.named('')} were deleted. Run `stream-rec restore`.")
            manifest = Manifest.parse(text) if text else None
            if manifest:
                manifest.check_dimensions(self.store.settings)
                if manifest.format < FORMAT:
                    migrate(self.store)
                    self._load()
                    return
            self._loaded = False
            self._reset(manifest, head)
            for start in range(0, size, _NAMES_CHUNK):
                self.items.extend(client.lrange(keys.names, start, min(start + _NAMES_CHUNK, size) - 1))
        self.model.reserve(0, len(self.items))
        everything = np.arange(len(self.items), dtype=NO_INDICES.dtype)
        self._unread = FeedChanges(groups=field_groups.of_items(everything), catalog=everything, scenarios=True)
        self._loaded = True

    def _catch_up(self) -> None:
        named = self._read_some()  # Replaces `_unread`, so it must come first.
        self._unread.add(named)
        target = self.cursor
        # Later commits wait for the next refresh, or a busy consumer could keep us here for ever.
        later = FeedChanges()
        try:
            while self._unread:
                later.add(self._read_some())
        finally:
            self._unread.add(later)
        self.head = target

    def _read_some(self) -> FeedChanges:
        """Read some unread rows and the feed in one atomic step. Return the rows that the feed newly names."""
        assert self.cursor is not None
        keys, cursor = self.store.keys, self.cursor
        numbers, described = self._unread.groups[:CHUNK], self._unread.catalog[:CHUNK]
        with_scenarios = self._unread.scenarios

        def queue(reads: RedisClient) -> None:
            feed.request(reads, keys, cursor)
            reads.lrange(keys.names, len(self.items), -1).get(keys.shared)
            get_fields(reads, keys.items, numbers.tolist())
            get_fields(reads, keys.catalog, described.tolist())
            if with_scenarios:
                reads.hgetall(keys.scenarios)

        head, entries, names, shared, values, descriptions, *scenarios = read_together(self.store, queue)
        news = feed.follow(self.cursor, head, entries, self._required_commits)
        if names:
            self.admit(names)
        if shared and head != self.head:
            self.model.changes.rebase_shared(unpack([shared], self.model.shared.dtype))
        if any(values):
            field_groups.take_in(self.model, numbers, values)
        for item, text in zip(described.tolist(), descriptions, strict=True):
            if text:
                self.catalog[item] = entry = CatalogEntry.parse(text)
                self.model.content.put(item, entry.terms)
        if with_scenarios:
            self.scenarios = parse_scenarios(*scenarios)
        self.cursor = head
        self._required_commits.clear()
        self._unread = FeedChanges(groups=self._unread.groups[CHUNK:], catalog=self._unread.catalog[CHUNK:])
        if not self._unreported.reloaded:
            self._unreported.add(
                FeedChanges(groups=numbers, catalog=described, users=news.users, scenarios=with_scenarios)
            )
        return FeedChanges(groups=news.groups, catalog=news.catalog, scenarios=news.scenarios)
