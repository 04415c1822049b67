"""A consumer's working copy of the model, and the atomic step that stores its changes."""

import math
import threading
import time
from collections.abc import Iterable, Sequence
from operator import length_hint

import numpy as np

from stream_rec.store import feed, figures, pieces
from stream_rec.store.commit import Commit
from stream_rec.store.connection import Client, Store
from stream_rec.store.feed import Broken, Changes
from stream_rec.store.manifest import FORMAT, Manifest
from stream_rec.store.mirror import Mirror
from stream_rec.store.offsets import parse_positions
from stream_rec.store.rows import NO_INDICES, Indices, set_fields
from stream_rec.store.turn import Turn
from stream_rec.store.user_cache import UserCache

_COMPANY_SECONDS = 30.0


class Fenced(Exception):
    """The stored offsets are not the ones at which the batch began."""


class Clash(Exception):
    """Another consumer changed a user or catalogue entry of this batch. Those are never merged, so it starts again."""


class TooLarge(Exception):
    """The commit is over its budget of bytes, and was not sent."""


class Replica:
    """After `Broken` call `open`, and after any other failure `roll_back`.

    That holds even for a commit whose reply was lost: if it was stored, it comes back through the feed like another's.
    """

    def __init__(self, store: Store, topic_key: bytes, stop: threading.Event | None = None) -> None:
        self.store = store
        self.turn = Turn(store, stop)
        self.commit_bytes = 0
        """The size of the last commit that was built, whether or not it was stored."""
        self._topic_key = topic_key
        self.mirror = Mirror(store)
        self.users = UserCache(self.mirror)
        self._rows = 0
        self._others_wrote_at = -math.inf

    @property
    def has_company(self) -> bool:
        """Whether another process has committed lately."""
        return time.monotonic() - self._others_wrote_at < _COMPANY_SECONDS

    def open(self) -> None:
        """Load the stored model, dropping every cache. In an empty Redis, create one."""
        self.mirror.void()
        while self.mirror.refresh().reloaded and (self.mirror.cursor is None or not self.mirror.manifest.topic_key):
            self._store_manifest(amend=False)
            self.mirror.void()
        self.users.clear()
        self.mirror.model.keep_journal()

    def adopt_settings(self) -> None:
        """Store the settings that the user gave, so that every other process takes them up too."""
        self._store_manifest(amend=True)

    def sync(self, pending: Commit | None = None) -> None:
        """Merge in what others have committed."""
        changes = self.mirror.refresh()
        if changes:
            self._others_wrote_at = time.monotonic()
        if changes.reloaded:
            raise Broken
        evicted = self.users.evict(changes.users)
        if pending and (
            np.isin(evicted, np.concatenate(pending.users.read)).any()
            or pending.catalog.stamps.keys() & changes.catalog.tolist()
        ):
            raise Clash

    def roll_back(self) -> None:
        self.mirror.model.roll_back()
        self.users.clear()

    def admit(self, item_ids: Sequence[str], tags: Sequence[str]) -> None:
        """Give rows to the items and tags that lack one, in a commit of its own: rows name each other by number."""
        table = self.mirror.items
        if all(map(table.by_id.__contains__, item_ids)) and all(map(table.by_tag.__contains__, tags)):
            return
        keys = self.store.keys
        with self.turn.watching() as transaction:
            self._sync_fully()
            new_items, new_tags = table.unknown(item_ids, tags)
            if names := new_items + new_tags:
                transaction.rpush(keys.names, *names).hincrby(keys.counts, "items", len(new_items))
                self._finish(transaction, Changes())
                self.mirror.admit(names)

    def commit(self, commit: Commit, most_bytes: float = math.inf) -> None:
        """Store the model's changes and the batch's offsets in one step, or store nothing."""
        keys, mirror = self.store.keys, self.mirror
        with self.turn.watching() as transaction:
            with self.store.client() as client:
                reads = client.pipeline().get(keys.head).hgetall(keys.offsets).hgetall(keys.counts).hlen(keys.users)
                head, offsets, counts, user_count = reads.execute()
            if head != mirror.head or not mirror.settled:
                self._sync_fully(commit)
            stored = parse_positions(offsets)
            if any(stored.get(partition) != position for partition, position in commit.began_at.items()):
                raise Fenced
            model = mirror.model
            written = [NO_INDICES]
            for numbers, values in pieces.to_write(model, model.changed_items(), only_changed=True):
                set_fields(transaction, keys.items, numbers.tolist(), values)
                written.append(numbers)
            transaction.set(keys.shared, model.shared.tobytes())
            users = self.users.write(transaction, commit.users)
            commit.queue(transaction, keys, mirror.manifest.settings, counts)
            self.commit_bytes = sum(sum(map(length_hint, words)) for words, _ in transaction.command_stack)
            if self.commit_bytes > most_bytes:
                raise TooLarge
            self._rows = user_count + len(users)
            self._finish(
                transaction,
                Changes(pieces=np.concatenate(written), catalog=_indices(commit.catalog.entries), users=users),
            )
            model.settle()
            mirror.catalog.update(commit.catalog.entries)

    def _sync_fully(self, pending: Commit | None = None) -> None:
        self.sync(pending)
        while not self.mirror.settled:
            self.sync(pending)

    def _finish(self, transaction: Client, changes: Changes) -> None:
        assert self.mirror.cursor is not None
        rows = self._rows + len(self.mirror.items)
        head = feed.append(transaction, self.store.keys, self.mirror.cursor, changes, rows)
        self.turn.end_with(transaction)
        self.mirror.committed(head)

    def _store_manifest(self, amend: bool) -> None:
        with self.turn.watching() as transaction:
            stored = self.store.manifest()
            # An emptied Redis gets the settings that the model last had.
            wanted = stored or Manifest(settings=self.mirror.manifest.settings)
            if amend:
                wanted.check_dimensions(self.store.settings)
                wanted = wanted.amended(self.store.settings)
            if amend or not wanted.topic_key:
                wanted = wanted.model_copy(update={"format": FORMAT, "topic_key": self._topic_key})
            if stored and wanted.model_dump() == stored.model_dump():
                return
            if stored and wanted.settings.rolling_window != stored.settings.rolling_window:
                figures.clear_rings(transaction, self.store.keys)
            transaction.set(self.store.keys.manifest, wanted.model_dump_json())
            feed.start(transaction, self.store.keys)
            self.turn.end_with(transaction)


def _indices(numbers: Iterable[int]) -> Indices:
    return np.fromiter(numbers, NO_INDICES.dtype)
