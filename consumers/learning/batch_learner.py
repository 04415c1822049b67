"""Learning one batch on the working copy, and noting all that its commit must hold."""

from collections import Counter, defaultdict
from itertools import compress, repeat

import numpy as np

from consumers.decoding.batch import DecodedBatch
from consumers.decoding.commands import CommandTargets
from consumers.learning.catalog_editor import CatalogEditor
from consumers.learning.identities import Identities, effective_times
from consumers.learning.scenarios import write_scenario
from stream_rec.contracts.list_ids import read_list_id
from stream_rec.contracts.messages import Command
from stream_rec.model.batch import EventBatch, Mask, Outcome, Records, from_stored, to_stored
from stream_rec.model.model import Model
from stream_rec.model.state.rows import LEAD_SECONDS, NONE, STORED_EVENT
from stream_rec.settings import StoredSettings
from stream_rec.store.commit.changes import Commit
from stream_rec.store.commit.repeats import EventKey, first_arrivals, still_retryable
from stream_rec.store.commit.stamps import Stamp
from stream_rec.store.commit.working_copy import WorkingCopy
from stream_rec.store.figures.ab_tests import COUNTED_AS
from stream_rec.store.packing import NO_INDICES

Tally = Counter[tuple[str, str]]
"""Messages by type and outcome."""

_LIST_LENGTH = 10


def warm_up(settings: StoredSettings) -> None:
    """Load or compile the kernels now, so that the first event does not wait for them."""
    model = Model(settings, settings.rating_scale)
    model.changes.keep_journal()
    model.catalog.describe_item(0, [1])
    model.content.put(0, bytes(4))
    model.learn(EventBatch._make(np.zeros((len(EventBatch._fields), 1))))
    model.load_users(np.zeros(1, np.int32), *model.user(0), np.ones(1, np.int32))
    model.changes.rebase(np.zeros(1, np.int32), model.items[:1].copy())


def admit_names(working_copy: WorkingCopy, batch: DecodedBatch, targets: CommandTargets) -> None:
    # An impression alone does not make an item known.
    trained = np.bincount(batch.events.items[batch.trains], minlength=len(batch.item_ids))
    working_copy.admit([*targets.items, *compress(batch.item_ids, trained.tolist())], targets.tags)


class BatchLearner:
    """One attempt to learn a batch whose items and tags have rows. It changes the working copy, but not Redis."""

    def __init__(
        self,
        working_copy: WorkingCopy,
        batch: DecodedBatch,
        targets: CommandTargets,
        commit: Commit,
        learned_until: float,
    ) -> None:
        self._working_copy = working_copy
        self._model = working_copy.model
        self._batch = batch
        self._commit = commit
        self._catalog = CatalogEditor(working_copy.item_cache, commit, targets.items)
        self._identities = Identities(working_copy, commit.users, learned_until)
        self._visitors = {
            index: str(visitor)
            for index, event in batch.rare.items()
            if (visitor := event.get("anonymous_id")) is not None
        }
        """The visitor whom each event signs in, by the event's index."""
        working_copy.users.empty_if_full()
        slots = working_copy.users.load([*batch.user_ids, *targets.users, *self._visitors.values()])
        commit.users.read.append(slots)
        self._identities.load_owners(slots[: len(batch.user_ids)])
        self._identities.attributes.load(working_copy.users.slots[user_id] for user_id in targets.users)
        self._users = slots[batch.events.users]
        """Each event's user. Sign-ins may replace it with the event's real owner just before it is learned."""
        self._partition_ids = batch.partition_ids.copy()
        self._events = self._as_stored()
        self._counted = np.ones(len(batch.types), bool)
        self._repeated_commands: set[int] = set()
        self._touched = [NO_INDICES]

    def learn(self, ranked: Mask) -> Tally:
        """The events marked in `ranked` are ranked first, for the live hit rate."""
        self._skip_repeats()
        start = 0
        for place, (end, command, stamp) in enumerate(self._batch.commands):
            self._learn_run(ranked, start, end)
            if place not in self._repeated_commands:
                self._apply(command, stamp)
            start = end
        self._learn_run(ranked, start, len(ranked))
        self._note_users()
        self._note_lists()
        return self._note_counts()

    def _as_stored(self) -> Records:
        batch, given = self._batch, self._batch.events
        rows = map(self._working_copy.names.by_id.get, batch.item_ids, repeat(NONE))
        events = np.empty(len(given.items), STORED_EVENT)
        to_stored(given._replace(items=np.fromiter(rows, np.int32, len(batch.item_ids))[given.items]), events)
        events["lead"] = np.maximum(given.times - batch.arrivals, 0) / LEAD_SECONDS
        return events

    def _apply(self, command: Command, stamp: Stamp) -> None:
        if command["command"] == "put_item":
            self._catalog.put(command["item"], stamp)
        elif command["command"] == "put_user":
            self._identities.put_attributes(command["user"], stamp)
        elif command["command"] == "delete_item":
            self._catalog.delete(str(command["id"]), stamp)
        elif command["command"] == "put_scenario":
            write_scenario(self._working_copy.store, self._commit, command["scenario"].name, command["scenario"], stamp)
        elif command["command"] == "delete_scenario":
            write_scenario(self._working_copy.store, self._commit, str(command["id"]), None, stamp)
        else:
            self._identities.erase(self._working_copy.users.slots[str(command["id"])], stamp)

    def _skip_repeats(self) -> None:
        batch, marks, store = self._batch, self._commit.repeats, self._working_copy.store
        retryable = still_retryable(store, [retry.letter for retry in batch.retries])
        for letter, events, commands in batch.retries:
            if letter not in retryable:
                self._counted[events.start : events.stop] = False
                self._repeated_commands.update(commands)
            retryable.discard(letter)
            marks.retried.append(letter)

        user_keys, window = (
            self._working_copy.users.keys,
            self._working_copy.settings.event_id_seconds,
        )
        keys = {
            index: EventKey.of(user_keys[self._users[index]], str(event_id), str(event["item_id"]), batch.types[index])
            for index, event in batch.rare.items()
            if (event_id := event.get("event_id")) is not None and self._counted[index]
        }
        seen = first_arrivals(store, keys.values())
        for index, key in keys.items():
            if key in seen and batch.arrivals[index] - seen[key] <= window:
                self._counted[index] = False
            else:
                seen[key] = marks.event_ids[key] = batch.arrivals[index]

    def _learn_run(self, ranked: Mask, start: int, end: int) -> None:
        """Learn the events between two commands, in time order, which interleaves their partitions again."""
        if start == end:
            return
        if self._visitors or self._working_copy.users.visitors or self._working_copy.users.erased_at:
            self._sign_in(start, end)
            self._find_owners(start, end)
        indices = start + np.flatnonzero(self._counted[start:end] & (self._events["item"][start:end] != NONE))
        indices = indices[np.argsort(self._events["time"][indices], kind="stable")]
        run, details = from_stored(self._users[indices], self._events.take(indices))
        self._note_accuracy(run, self._model.learn(run, ranked[indices], details, ranks_met=True))
        trained = indices[self._batch.trains[indices]]
        self._identities.note_partitions(self._users[trained], self._partition_ids[trained])
        self._touched.append(run.users[self._model.users["events"][run.users] > 0])  # An impression makes no user.

    def _sign_in(self, start: int, end: int) -> None:
        """Apply sign-ins in message order, which breaks ties in time between a sign-in and its visitor's events."""
        cache, times = self._working_copy.users, self._events["time"]
        for index, user in enumerate(self._users[start:end].tolist(), start):
            if user in cache.visitors:
                times[index] = self._identities.after_ties(user, float(times[index]), int(self._partition_ids[index]))
            if index in self._visitors and self._counted[index]:
                stamp = Stamp(self._batch.arrivals[index], int(self._partition_ids[index]))
                visitor = cache.slots[self._visitors[index]]
                if not (self._batch.rare[index].get("guarded") and self._model.users["is_account"][visitor]):
                    self._identities.sign_in(visitor, user, float(times[index]), stamp)

    def _find_owners(self, start: int, end: int) -> None:
        cache, rare = self._working_copy.users, self._batch.rare
        by_user: defaultdict[int, list[int]] = defaultdict(list)
        for index, user in enumerate(self._users[start:end].tolist(), start):
            if (user in cache.visitors or user in cache.erased_at) and self._counted[index]:
                by_user[user].append(index)
        for user, own in by_user.items():
            indices, events = np.array(own), self._events[own]
            events["count"] = self._batch.trains[indices]  # So that no impression is held for another owner.
            undated = [index in rare and bool(rare[index].get("undated")) for index in own]
            self._counted[indices] = False
            for owner, stop in self._identities.owners(user, events, np.where(undated, 0, effective_times(events))):
                self._users[indices[stop.indices]], self._counted[indices[stop.indices]] = owner, True
                if stop.came_by:
                    self._partition_ids[indices[stop.indices]] = stop.came_by.partition_id

    def _note_accuracy(self, run: EventBatch, outcome: Outcome) -> None:
        rated = ~np.isnan(outcome.predicted)  # An impression is not predicted, even if it carries a rating.
        errors = np.column_stack((outcome.predicted, outcome.baseline))[rated] - run.ratings[rated, None]
        self._commit.figures.errors += errors.astype("<f4").tobytes()
        ranks = np.column_stack((outcome.ranks, outcome.trending_ranks))[outcome.ranks > 0]
        self._commit.figures.hits += (ranks <= _LIST_LENGTH).astype("<f4").tobytes()

    def _note_users(self) -> None:
        changes = self._commit.users
        changed = np.unique(np.concatenate([*self._touched, np.fromiter(self._identities.changed, np.int32)]))
        changes.removed = np.fromiter(self._identities.removed(), np.int32)
        changes.changed = np.setdiff1d(changed, changes.removed) if len(changes.removed) else changed

    def _note_lists(self) -> None:
        keys, types = self._working_copy.list_keys, self._batch.types
        for index, event in self._batch.rare.items():
            list_id = event.get("list_id") if types[index] in COUNTED_AS and self._counted[index] else None
            if list_id and (served := read_list_id(keys, list_id)):
                self._commit.figures.ab_tests.add(served, types[index])

    def _note_counts(self) -> Tally:
        batch, commit = self._batch, self._commit
        skipped = Counter(batch.types[index] for index in np.flatnonzero(~self._counted))
        tally = Tally({(name, "learned"): count for name, count in (batch.type_counts - skipped).items()})
        tally.update({(name, "skipped"): count for name, count in skipped.items()})
        tally.update({("replayed", "skipped"): batch.replayed_again, ("invalid", "rejected"): len(batch.letters)})
        tally["other", "skipped"] += batch.passed_over
        for (_, outcome), count in tally.items():
            commit.figures.counts[outcome] += count
        commit.repeats.replays, commit.repeats.retryable = batch.marks, batch.retryable
        # The value stays out of Redis: it may name a user who is later erased.
        shown = ("cause", "topic", "partition", "offset", "time")
        commit.figures.rejects = [{name: getattr(letter, name) for name in shown} for letter in batch.letters[::-1]]
        return tally
