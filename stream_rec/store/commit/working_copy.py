"""A consumer's working copy of the model, and the two steps that store it: committing users, and merging items."""

import math
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import nullcontext

from stream_rec.model.item_names import ItemNames
from stream_rec.model.model import Model
from stream_rec.settings import StoredSettings
from stream_rec.store.commit.epochs import store_manifest
from stream_rec.store.commit.feed import FeedGap
from stream_rec.store.commit.lease import Lease, commit_lease, waiting
from stream_rec.store.commit.offsets import Partition, Position
from stream_rec.store.commit.progress import Moves, Progress, Reach
from stream_rec.store.commit.replays import ReplayMarks
from stream_rec.store.commit.scripts import Refusal, Scripts, ShardScript, run_scripts
from stream_rec.store.connection import Store
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.items.unmerged import UnmergedItems
from stream_rec.store.keys import HOME, SHARDS, SIDES
from stream_rec.store.manifest import Manifest
from stream_rec.store.users.cache import UserCache, UserChanges

_PEER_SECONDS = 30.0


class Fenced(Exception):
    """A shard's offsets are not the ones that we last read or stored."""


class WriteConflict(Exception):
    """Another consumer changed a user that we had read. Some shards may have stored their part all the same."""


class Commit:
    """What one batch writes on the users' side."""

    def __init__(self, store: Store, reach: Reach | None = None) -> None:
        self.reach = reach or Reach()
        self.users = UserChanges()
        self.scripts = Scripts(store.keys)


class WorkingCopy:
    """After `FeedGap` call `open`, and after any other failure but a `WriteConflict` call `roll_back`.

    That holds even if a reply was lost: what was stored comes back through the feeds and the offsets, like another's.
    """

    def __init__(self, store: Store, topic_key: bytes, stop: threading.Event | None = None) -> None:
        self.store = store
        self._stop = stop or threading.Event()
        self.lease = commit_lease(store, stop)
        self._turn = Lease(store, {HOME: store.home.turn}, stop)
        """Consumers merge one at a time, or they would keep undoing each other's work."""
        self._topic_key = topic_key
        self.item_cache = ItemCache(store)
        self.users = UserCache(self.item_cache)
        self.unmerged = UnmergedItems(self.item_cache)
        self.progress = {side: Progress(side) for side in SIDES}
        self.marks = ReplayMarks(store, {})
        self.has_untyped_ids = False
        self.sent_bytes = 0
        """The size of the last round of scripts, whether or not it was stored."""
        self._others_merged_at = -math.inf

    @property
    def model(self) -> Model:
        return self.item_cache.model

    @property
    def names(self) -> ItemNames:
        return self.item_cache.items

    @property
    def settings(self) -> StoredSettings:
        return self.item_cache.manifest.settings

    @property
    def secret(self) -> bytes:
        return self.item_cache.manifest.secret

    @property
    def list_keys(self) -> tuple[bytes, ...]:
        return self.item_cache.manifest.list_keys

    @property
    def has_peers(self) -> bool:
        """Whether another process has merged lately."""
        return time.monotonic() - self._others_merged_at < _PEER_SECONDS

    @property
    def has_unmerged(self) -> bool:
        return any(progress.reached.positions for progress in self.progress.values())

    def open(self) -> None:
        """Load the stored model, dropping every cache. Shards that are empty get its manifest, or a new one."""
        self._store_manifest(amend=False)
        self._reload()
        self.has_untyped_ids = bool(self.store.call(HOME, "EXISTS", self.store.home.untyped_event_ids))
        self.roll_back()

    def adopt_settings(self) -> None:
        """Store the settings that the user gave, so that every other process takes them up too."""
        self._store_manifest(amend=True)

    def load_positions(self) -> dict[Partition, set[Position | None]]:
        """The distinct positions that the shards have in each partition. Nothing may be unmerged."""
        assert not self.has_unmerged
        for progress in self.progress.values():
            progress.load(self.store)
        self.users.clear()
        positions, lowest = {}, {}
        for partition in {partition for progress in self.progress.values() for partition in progress.stored}:
            own = {
                (shard, side): self.progress[side].stored[partition][shard] for side in SIDES for shard in range(SHARDS)
            }
            positions[partition] = set(own.values())
            lowest[partition] = min((position.offset if position else -1, at) for at, position in own.items())[1]
        self.marks = ReplayMarks(self.store, lowest)
        return positions

    def sync(self) -> None:
        """Take in what others have merged."""
        cache, heads = self.item_cache, self.item_cache.heads[:]
        changes = cache.refresh()
        if changes.reloaded:
            raise FeedGap
        if cache.heads != heads:
            self._others_merged_at = time.monotonic()
        self.unmerged.catalog.redo(changes.described)

    def verify(self, partitions: Collection[Partition]) -> None:
        """Raise if a shard was replaced or has lost our commits. No commit would tell that of a quiet partition."""
        scripts, owned = Scripts(self.store.keys), dict.fromkeys(partitions)
        for shard in range(SHARDS):
            for progress in self.progress.values():
                progress.fence(scripts[shard], shard, owned)
        self._send(scripts, writes=False)

    def roll_back(self) -> None:
        """Drop all that is not stored. `load_positions` must follow."""
        self.unmerged.catalog.roll_back()
        self.model.roll_back()
        self.users.clear()
        self.unmerged = UnmergedItems(self.item_cache)
        self.progress = {side: Progress(side) for side in SIDES}

    def commit(self, commit: Commit, merging: bool = False) -> None:
        """Store the users' changes with their shards' offsets. If `merging`, the items go in the same scripts."""
        scripts, progress = commit.scripts, self.progress["users"]
        self.users.write(scripts, commit.users)
        reach = progress.reached.then(commit.reach) if merging else commit.reach
        if merging:
            self._queue_merge(scripts)
        for shard, script in scripts.items():
            progress.advance(script, shard, reach)
        # One shard must not take events from another's stale user.
        is_stale = commit.users.crosses_shards and len(self._send(scripts, writes=False)) < len(scripts)
        stored = {} if is_stale else self._send(scripts)
        for shard in stored:
            progress.confirm(shard, reach)
        if merging:
            self._confirm_merge(stored)
        if len(stored) < len(scripts):
            self.users.clear()
            if merging:
                self.sync()
            raise WriteConflict
        progress.reached = Reach() if merging else progress.reached.then(reach)

    def merge(self, waits: bool = True) -> bool:
        """Store the items' changes, and bring every shard's offsets up to date. Returns False if it is not our turn."""
        progress = self.progress["users"]
        while True:
            # Whoever has the turn may be waiting for our lease.
            with self._turn.held(waits) if self.has_peers and not self.lease.is_held else nullcontext(True) as is_ours:
                if not is_ours:
                    return False
                if self.has_peers:
                    self.sync()
                self._queue_merge(scripts := Scripts(self.store.keys))
                for shard, script in scripts.items():
                    progress.advance(script, shard, progress.reached)
                stored = self._send(scripts)
            for shard in stored:
                progress.confirm(shard, progress.reached)
            self._confirm_merge(stored)
            if len(stored) == SHARDS:
                progress.reached = Reach()
                return True
            self._others_merged_at = time.monotonic()

    def move(self, moves: Moves) -> None:
        """Replace stored positions, as when a partition is first read or has been truncated."""
        if self.has_unmerged:
            self.merge()
        scripts = Scripts(self.store.keys)
        for shard in range(SHARDS):
            for progress in self.progress.values():
                progress.move(scripts[shard], shard, moves)
        self._send(scripts)

    def drop_waste(self) -> None:
        """Give back the room of deleted items, if that is worth a reload."""
        if self.item_cache.is_wasteful and not self.has_unmerged:
            epoch = self.item_cache.epoch
            self._reload()
            if self.item_cache.epoch != epoch:
                raise FeedGap

    def _reload(self) -> None:
        self.item_cache.invalidate()
        self.item_cache.refresh()
        self.model.changes.keep_journal()
        self.users.clear()
        self.unmerged = UnmergedItems(self.item_cache)

    def _queue_merge(self, scripts: Scripts) -> None:
        while not self.item_cache.is_current:
            self.sync()
        self.unmerged.queue(scripts)
        for shard, script in scripts.items():
            self.progress["items"].advance(script, shard, self.progress["items"].reached)

    def _confirm_merge(self, heads: dict[int, bytes]) -> None:
        progress = self.progress["items"]
        self.unmerged.confirm(heads)
        for shard in heads:
            progress.confirm(shard, progress.reached)
        if len(heads) == SHARDS:
            progress.reached = Reach()

    def _send(self, scripts: Scripts, writes: bool = True) -> dict[int, bytes]:
        """The shards that took their scripts, with their items' heads. The others' users or items had changed."""
        if (epoch := self.item_cache.epoch) is None:
            raise FeedGap
        for script in scripts.values():
            epoch.check(script)
            if writes:
                script.expect_no_lease_but(self.lease.token)
        self.sent_bytes = sum(script.size for script in scripts.values()) if writes else 0
        replies: dict[int, bytes | Refusal] = {}
        unsent: Mapping[int, ShardScript] = scripts
        for _ in waiting(self._stop):
            replies |= run_scripts(self.store, unsent, writes)
            if Refusal.REPLACED in replies.values():
                raise FeedGap
            if Refusal.FENCED in replies.values():
                raise Fenced
            if not (unsent := {shard: scripts[shard] for shard, reply in replies.items() if reply is Refusal.LEASED}):
                break
        return {shard: reply for shard, reply in replies.items() if not isinstance(reply, Refusal)}

    def _store_manifest(self, amend: bool) -> None:
        def revised(stored: Manifest | None) -> Manifest:
            # An emptied Redis gets the settings that the model last had.
            wanted = stored or Manifest(settings=self.item_cache.manifest.settings)
            if amend:
                wanted.check_dimensions(self.store.settings)
                wanted = wanted.amended(self.store.settings)
            if amend or not wanted.topic_key:
                wanted = wanted.model_copy(update={"topic_key": self._topic_key or wanted.secret})
            return wanted

        store_manifest(self.store, self.lease, revised)
