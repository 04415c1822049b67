"""A consumer's working copy of the model, and the atomic step that stores its changes."""

import math
import threading
import time
from collections.abc import Iterable, Sequence
from operator import length_hint

import numpy as np

from stream_rec.model.item_names import ItemNames
from stream_rec.model.model import Model
from stream_rec.settings import StoredSettings
from stream_rec.store.commit import feed
from stream_rec.store.commit.changes import Commit
from stream_rec.store.commit.feed import FeedChanges, FeedGap
from stream_rec.store.commit.lease import CommitLease
from stream_rec.store.commit.offsets import parse_positions
from stream_rec.store.connection import RedisClient, Store
from stream_rec.store.figures import totals
from stream_rec.store.items import field_groups
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.manifest import Manifest
from stream_rec.store.packing import NO_INDICES, Indices, set_fields
from stream_rec.store.users.cache import UserCache

_PEER_SECONDS = 30.0


class Fenced(Exception):
    """The stored offsets are not the ones at which the batch began."""


class WriteConflict(Exception):
    """Another consumer changed a user, catalogue entry or scenario of this batch. Those are never merged."""


class TooLarge(Exception):
    """The commit is over its budget of bytes, and was not sent."""


class WorkingCopy:
    """After `FeedGap` call `open`, and after any other failure `roll_back`.

    That holds even for a commit whose reply was lost: if it was stored, it comes back through the feed like another's.
    """

    def __init__(self, store: Store, topic_key: bytes, stop: threading.Event | None = None) -> None:
        self.store = store
        self.lease = CommitLease(store, stop)
        self.commit_bytes = 0
        """The size of the last commit that was built, whether or not it was stored."""
        self._topic_key = topic_key
        self.item_cache = ItemCache(store)
        self.users = UserCache(self.item_cache)
        self._rows = 0
        self._others_wrote_at = -math.inf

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
        """Whether another process has committed lately."""
        return time.monotonic() - self._others_wrote_at < _PEER_SECONDS

    def open(self) -> None:
        """Load the stored model, dropping every cache. In an empty Redis, create one."""
        self.item_cache.invalidate()
        while self.item_cache.refresh().reloaded and (
            self.item_cache.cursor is None or not self.item_cache.manifest.topic_key
        ):
            self._store_manifest(amend=False)
            self.item_cache.invalidate()
        self.users.clear()
        self.item_cache.model.changes.keep_journal()

    def adopt_settings(self) -> None:
        """Store the settings that the user gave, so that every other process takes them up too."""
        self._store_manifest(amend=True)

    def sync(self, pending: Commit | None = None) -> None:
        """Merge in what others have committed."""
        changes = self.item_cache.refresh()
        if changes:
            self._others_wrote_at = time.monotonic()
        if changes.reloaded:
            raise FeedGap
        evicted = self.users.evict(changes.users)
        if pending and (
            np.isin(evicted, np.concatenate(pending.users.read)).any()
            or pending.catalog.stamps.keys() & changes.catalog.tolist()
            or (pending.scenarios and changes.scenarios)
        ):
            raise WriteConflict

    def roll_back(self) -> None:
        self.item_cache.model.roll_back()
        self.users.clear()

    def admit(self, item_ids: Sequence[str], tags: Sequence[str]) -> None:
        """Give rows to the items and tags that lack one, in a commit of its own: rows refer to each other by number."""
        table = self.item_cache.items
        if all(map(table.by_id.__contains__, item_ids)) and all(map(table.by_tag.__contains__, tags)):
            return
        keys = self.store.keys
        with self.lease.watching() as transaction:
            self._sync_fully()
            new_items, new_tags = table.unknown(item_ids, tags)
            if names := new_items + new_tags:
                transaction.rpush(keys.names, *names).hincrby(keys.counts, "items", len(new_items))
                self._finish(transaction, FeedChanges())
                self.item_cache.admit(names)

    def commit(self, commit: Commit, most_bytes: float = math.inf) -> None:
        """Store the model's changes and the batch's offsets in one step, or store nothing."""
        keys, item_cache = self.store.keys, self.item_cache
        with self.lease.watching() as transaction:
            with self.store.client() as client:
                reads = client.pipeline().get(keys.head).hgetall(keys.offsets).hgetall(keys.counts).hlen(keys.users)
                head, offsets, counts, user_count = reads.execute()
                commit.figures.add_stored_rejects(client, keys)
            if head != item_cache.head or not item_cache.is_current:
                self._sync_fully(commit)
            stored = parse_positions(offsets)
            if any(stored.get(partition) != position for partition, position in commit.began_at.items()):
                raise Fenced
            model = item_cache.model
            written = [NO_INDICES]
            for numbers, values in field_groups.to_write(model, model.changes.changed_items(), only_changed=True):
                set_fields(transaction, keys.items, numbers.tolist(), values)
                written.append(numbers)
            transaction.set(keys.shared, model.shared.tobytes())
            users = self.users.write(transaction, commit.users)
            commit.queue(transaction, keys, item_cache.manifest.settings, counts)
            self.commit_bytes = sum(sum(map(length_hint, words)) for words, _ in transaction.command_stack)
            if self.commit_bytes > most_bytes:
                raise TooLarge
            self._rows = user_count + len(users)
            groups, described = np.concatenate(written), _indices(commit.catalog.entries)
            self._finish(transaction, FeedChanges(False, groups, described, users, bool(commit.scenarios)))
            model.changes.mark_stored()
            item_cache.catalog.update(commit.catalog.entries)

    def _sync_fully(self, pending: Commit | None = None) -> None:
        self.sync(pending)
        while not self.item_cache.is_current:
            self.sync(pending)

    def _finish(self, transaction: RedisClient, changes: FeedChanges) -> None:
        assert self.item_cache.cursor is not None
        rows = self._rows + len(self.item_cache.items)
        head = feed.append(transaction, self.store.keys, self.item_cache.cursor, changes, rows)
        self.lease.end_with(transaction)
        self.item_cache.committed(head)

    def _store_manifest(self, amend: bool) -> None:
        with self.lease.watching() as transaction:
            stored = self.store.manifest()
            # An emptied Redis gets the settings that the model last had.
            wanted = stored or Manifest(settings=self.item_cache.manifest.settings)
            if amend:
                wanted.check_dimensions(self.store.settings)
                wanted = wanted.amended(self.store.settings)
            if amend or not wanted.topic_key:
                wanted = wanted.model_copy(update={"topic_key": self._topic_key or wanted.secret})
            if stored and wanted.model_dump() == stored.model_dump():
                return
            if stored and wanted.settings.rolling_window != stored.settings.rolling_window:
                totals.clear_rings(transaction, self.store.keys)
            transaction.set(self.store.keys.manifest, wanted.model_dump_json())
            feed.start(transaction, self.store.keys)
            self.lease.end_with(transaction)


def _indices(numbers: Iterable[int]) -> Indices:
    return np.fromiter(numbers, NO_INDICES.dtype)
