"""What a consumer has learned of the items since it last merged that into Redis, and the scripts that do so."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter

import numpy as np

from stream_rec.model.batch import NO_INDICES, Indices
from stream_rec.model.state.rows import TAG, UNSEEN, as_bytes
from stream_rec.store.commit import feed
from stream_rec.store.commit.repeats import queue_uncounted
from stream_rec.store.commit.scripts import Refusal, Scripts
from stream_rec.store.figures.rejects import Reject, by_kind, queue_rejects
from stream_rec.store.figures.totals import PAIR_BYTES
from stream_rec.store.items import parts
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.items.catalog_edits import CatalogEdits
from stream_rec.store.items.parts import GROUPS, Numbers
from stream_rec.store.keys import HOME, SHARDS
from stream_rec.store.scenarios import StoredScenario, queue_scenarios

_ROWS_AT_ONCE = 1_000
"""Few enough to stay in the CPU's cache."""


class UnmergedItems:
    """The changed rows are in the model's journal. All the rest is here."""

    _rejects: list[Reject]

    def __init__(self, item_cache: ItemCache) -> None:
        self._cache = item_cache
        self.catalog = CatalogEdits(item_cache)
        self.unused_tags: set[int] = set()
        self.uncounted: defaultdict[int, dict[bytes, bool]] = defaultdict(dict)
        """By shard. See `repeats.Verdict`."""
        self._clear_home()
        self._written = self._new = self._gone = NO_INDICES

    def add_rejects(self, newest_first: Iterable[Reject]) -> None:
        self._rejects = by_kind([*newest_first, *self._rejects])

    def queue(self, scripts: Scripts) -> None:
        """Every shard gets a script, which it refuses if another consumer has merged since the cache's refresh."""
        cache = self._cache
        self._sort_rows()
        changed = [self._queue_rows(scripts), self._queue_names(scripts), self.catalog.queue(scripts)]
        numbers = np.concatenate([*changed, self._queue_home(scripts)])
        by_shard, token = dict(parts.by_shard(numbers)), feed.new_token()
        for shard, head in enumerate(cache.heads):
            script = scripts[shard]
            script.expect(Refusal.ITEMS_CHANGED, script.keys.meta, {"items": head or b""})
            feed.append(script, "items", token, numbers[by_shard.get(shard, NO_INDICES)].tobytes())
            if self.uncounted[shard]:
                queue_uncounted(script, "items", self.uncounted[shard])

    def confirm(self, heads: dict[int, bytes]) -> None:
        """These shards have stored what was queued."""
        cache, changes = self._cache, self._cache.model.changes
        for shard, head in heads.items():
            cache.heads[shard] = head
            self.uncounted.pop(shard, None)
        written, new, gone = self._written, self._new, self._gone
        if len(heads) == SHARDS:
            changes.mark_stored()
        else:
            written, new, gone = (rows[np.isin(self._shards(rows), list(heads))] for rows in (written, new, gone))
            changes.mark_some_stored(written, with_shared=HOME in heads)
        cache.is_stored[new] = True
        self.catalog.confirm(heads)
        if len(gone):
            cache.retire(gone)
            self.unused_tags.difference_update(gone.tolist())
        if HOME in heads:
            self._clear_home()

    def _clear_home(self) -> None:
        self.scenarios: list[tuple[str, StoredScenario]] = []
        self.errors, self.hits = bytearray(), bytearray()
        self._rejects = []

    def _shards(self, rows: Indices) -> Indices:
        return parts.shards_of(self._cache.items.table.keys[rows])

    def _sort_rows(self) -> None:
        """Find the rows to write, those of them that Redis lacks, and those that are to go."""
        cache, entries = self._cache, self.catalog.entries
        rows, names, changed = cache.model.items, cache.items, cache.model.changes.changed_items()
        changed = changed[names.table.is_named[changed]]
        new = changed[~cache.is_stored[changed]]
        new = np.sort(new[(rows["events"][new] > 0) | (rows["kind"][new] != UNSEEN)])
        # A late event must not bring a deleted item back.
        unedited = _without(new, entries)
        late = unedited[parts.are_deleted(cache.store, names.table.keys[unedited])] if len(unedited) else NO_INDICES
        if self.unused_tags:
            self.unused_tags.difference_update(rows["tags"].ravel().tolist())
        gone = {*late.tolist(), *self.unused_tags, *(row for row, entry in entries.items() if entry.deleted)}
        self._gone, self._new = np.fromiter(gone, np.int32), _without(new, gone)
        self._written = np.concatenate([_without(changed[cache.is_stored[changed]], gone), self._new])

    def _queue_rows(self, scripts: Scripts) -> Numbers:
        cache, model = self._cache, self._cache.model
        wanted = np.ones((len(self._written), GROUPS), bool)
        for start in range(0, len(self._written) - len(self._new), _ROWS_AT_ONCE):
            some = self._written[start : start + _ROWS_AT_ONCE]
            ours = as_bytes(model.items)[some].view(model.items.dtype)[:, 0]
            differing = cache.codec.differing(ours, model.changes.stored_rows(some))
            wanted[start : start + _ROWS_AT_ONCE] = differing | ~cache.is_stored[some, None]
        numbers, values = cache.codec.pack(model.items, self._written, wanted, cache.items)
        stored_keys = cache.items.table.keys[self._gone[cache.is_stored[self._gone]], None]
        dropped = parts.numbers_of(stored_keys, np.arange(GROUPS, dtype=np.int32)).ravel()
        numbers = np.concatenate([numbers, dropped])
        parts.write(scripts, attrgetter("items"), numbers, values + [b""] * len(dropped))
        return numbers

    def _queue_names(self, scripts: Scripts) -> Numbers:
        cache, gone = self._cache, self._gone[self._cache.is_stored[self._gone]]
        rows = np.concatenate([self._new, gone])
        numbers = parts.numbers_of(cache.items.table.keys[rows], parts.NAME)
        named = enumerate(cache.items.stored_names(self._new.tolist()), time.time_ns())
        parts.write(
            scripts, attrgetter("names"), numbers, [parts.ordered_name(*each) for each in named] + [b""] * len(gone)
        )
        signs = np.where(cache.is_stored[rows], -1, 1) * (cache.model.items["kind"][rows] != TAG)
        for shard, count in enumerate(np.bincount(self._shards(rows), signs).tolist()):
            if count:
                scripts[shard].call("HINCRBY", scripts[shard].keys.counts, "items", int(count))
        return numbers

    def _queue_home(self, scripts: Scripts) -> Numbers:
        cache, script = self._cache, scripts[HOME]
        numbers = np.array([parts.SHARED_RECORD])
        parts.write(scripts, attrgetter("items"), numbers, [cache.codec.pack_shared(cache.model.shared, cache.items)])
        for ring, pairs in ((script.keys.errors, self.errors), (script.keys.hits, self.hits)):
            if pairs:
                script.roll(ring, cache.manifest.settings.rolling_window * PAIR_BYTES, bytes(pairs))
        if self._rejects:
            queue_rejects(cache.store, script, self._rejects)
        if self.scenarios:
            queue_scenarios(cache.store, script, self.scenarios)
            return np.append(numbers, parts.SCENARIOS)
        return numbers


def _without(rows: Indices, others: Collection[int]) -> Indices:
    return rows[np.isin(rows, np.fromiter(others, np.int32), invert=True)] if others else rows
