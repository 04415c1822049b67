"""Learning one batch on the working copy, and noting all that its commit must hold."""

from collections import defaultdict
from itertools import compress, repeat
from typing import NamedTuple

import numpy as np

from consumers.decoding.batch import DecodedBatch, PlacedCommand
from consumers.learning.attempt import Attempt
from consumers.learning.identities import Identities
from consumers.learning.tallies import Tally, count_messages
from consumers.learning.transfers import effective_times
from consumers.learning.verdicts import Verdicts
from stream_rec.contracts.messages import Command
from stream_rec.model.batch import NO_INDICES, EventBatch, Indices, Mask, Outcome, Records, from_stored, to_stored
from stream_rec.model.item_names import item_keys
from stream_rec.model.model import Model
from stream_rec.model.state.rows import LEAD_SECONDS, NONE, STORED_EVENT
from stream_rec.settings import StoredSettings
from stream_rec.store.commit.repeats import Verdict
from stream_rec.store.commit.working_copy import Commit, WorkingCopy
from stream_rec.store.items.parts import shards_of
from stream_rec.store.keys import HOME
from stream_rec.store.scenarios import StoredScenario
from stream_rec.store.users.visitors import EventIndices
from stream_rec.store.warm_up import warm_up_codec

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
    warm_up_codec()


class Learned(NamedTuple):
    tally: Tally
    corrects_items: bool
    """If so, the items must be merged first. Once the users' shards have the batch, nothing would find that again."""


class BatchLearner:
    """One attempt to learn a batch. It changes the working copy, but not Redis.

    Each side of each shard learns only the messages that it lacks, which are nearly always all of them.
    """

    def __init__(self, working_copy: WorkingCopy, batch: DecodedBatch, commit: Commit, attempt: Attempt) -> None:
        self._working_copy, self._cache, self._model = working_copy, working_copy.users, working_copy.model
        self._batch, self._commit, self._attempt = batch, commit, attempt
        self._identities = Identities(working_copy, commit.users, attempt)
        self._visitors = {
            index: str(visitor)
            for index, event in batch.rare.items()
            if (visitor := event.get("anonymous_id")) is not None
        }
        """The visitor whom each event signs in, by the event's index."""
        self._cache.empty_if_full()
        named = [user_id for placed in batch.commands if (user_id := _user_of(placed.command)) is not None]
        self._named = self._cache.load([*batch.user_ids, *named, *self._visitors.values()])
        commit.users.read.append(self._named)
        self._identities.load_owners(self._named[: len(batch.user_ids)])
        self._users = self._named[batch.events.users]
        """Each event's user. Sign-ins may replace it with the event's real owner just before it is learned."""
        self._partition_ids = batch.partition_ids.copy()
        self._item_commands = self._admit_items()
        self._events = self._as_stored()
        self._verdicts = Verdicts(working_copy, batch, attempt, self._users.copy(), self._events["item"])
        self._owner_lacks = self._verdicts.lacking["users"].copy()
        self._learners = [NO_INDICES]

    def learn(self, ranked: Mask) -> Learned:
        """The events marked in `ranked` are ranked first, for the live hit rate."""
        self._verdicts.find_repeats(self._commit)
        start = 0
        for place, placed in enumerate(self._batch.commands):
            self._learn_run(ranked, start, placed.events_before)
            start = placed.events_before
            if place not in self._verdicts.repeated_commands:
                self._apply(place, placed)
        self._learn_run(ranked, start, len(ranked))
        if self._attempt.taken["users"]:  # A move between two shards may have reached only one.
            for visitor in self._cache.visitors.keys() & self._named.tolist():
                self._identities.settle(visitor)
        self._identities.finish(np.concatenate(self._learners))
        tally = count_messages(self._working_copy, self._batch, self._attempt, self._verdicts, self._commit)
        return Learned(tally, self._verdicts.record(self._commit))

    def _admit_items(self) -> set[int]:
        """Give rows to the items that are new. Returns the places of the item commands that their shards lack."""
        batch, taken = self._batch, self._attempt.taken["items"]
        item_ids = {at: name for at, each in enumerate(batch.commands) if (name := _item_of(each.command)) is not None}
        if taken:
            shards = zip(item_ids.items(), shards_of(item_keys(item_ids.values())).tolist(), strict=True)
            item_ids = {at: name for (at, name), shard in shards if not taken.has(shard, batch.commands[at].origin)}
        if item_ids:
            self._working_copy.unmerged.catalog.load(list(item_ids.values()))
        # An impression alone does not make an item known.
        trained = np.bincount(batch.events.items[batch.trains], minlength=len(batch.item_ids))
        self._working_copy.item_cache.admit(compress(batch.item_ids, trained.tolist()))
        return set(item_ids)

    def _as_stored(self) -> Records:
        batch, given = self._batch, self._batch.events
        rows = map(self._working_copy.names.by_id.get, batch.item_ids, repeat(NONE))
        events = np.empty(len(given.items), STORED_EVENT)
        to_stored(given._replace(items=np.fromiter(rows, np.int32, len(batch.item_ids))[given.items]), events)
        events["lead"] = np.maximum(given.times - batch.arrivals, 0) / LEAD_SECONDS
        return events

    def _apply(self, place: int, placed: PlacedCommand) -> None:
        (_, command, stamp, origin), unmerged, taken = placed, self._working_copy.unmerged, self._attempt.taken
        if command["command"] == "put_item":
            if place in self._item_commands:
                unmerged.catalog.put(command["item"], stamp)
        elif command["command"] == "delete_item":
            if place in self._item_commands:
                unmerged.catalog.delete(str(command["id"]), stamp)
        elif (user_id := _user_of(command)) is not None:
            if not taken["users"].has(self._cache.shards[user := self._cache.slots[user_id]], origin):
                if command["command"] == "put_user":
                    self._identities.put_attributes(command["user"], stamp)
                else:
                    self._identities.erase(user, stamp, origin)
        elif not taken["items"].has(HOME, origin):
            if command["command"] == "put_scenario":
                unmerged.scenarios.append((command["scenario"].name, StoredScenario(stamp, command["scenario"])))
            elif command["command"] == "delete_scenario":
                unmerged.scenarios.append((str(command["id"]), StoredScenario(stamp, None)))

    def _learn_run(self, ranked: Mask, start: int, end: int) -> None:
        """Learn the events between two commands, in time order, which interleaves their partitions again."""
        if start == end:
            return
        if self._visitors or self._cache.visitors or self._cache.erased_at:
            self._sign_in(start, end)
            self._find_owners(start, end)
        counts = (self._verdicts.values[start:end] == Verdict.COUNTED) & (self._events["item"][start:end] != NONE)
        indices = start + np.flatnonzero(counts)
        indices = indices[np.argsort(self._events["time"][indices], kind="stable")]
        for_user, for_item = self._owner_lacks[indices], self._verdicts.lacking["items"][indices]
        if len(only := indices[for_item & ~for_user]):
            self._learn(self._cache.stand_ins(self._users[only]), only)
        if len(only := indices[for_user & ~for_item]):
            self._learn(self._users[only], only, updates_items=False)
        both = indices[for_user & for_item]
        self._note_accuracy(self._events["rating"][both], self._learn(self._users[both], both, ranked[both]))
        trained, users = indices[for_user & self._batch.trains[indices]], self._users[indices[for_user]]
        self._identities.note_partitions(self._users[trained], self._partition_ids[trained])
        self._learners.append(users[self._model.users["events"][users] > 0])  # An impression makes no user.

    def _learn(
        self, users: Indices, indices: EventIndices, ranked: Mask | None = None, updates_items: bool = True
    ) -> Outcome:
        run, details = from_stored(users, self._events.take(indices))
        return self._model.learn(run, ranked, details, ranks_met=True, updates_items=updates_items)

    def _sign_in(self, start: int, end: int) -> None:
        """Apply sign-ins in message order, which breaks ties in time between a sign-in and its visitor's events."""
        cache, times = self._cache, self._events["time"]
        for index, user in enumerate(self._users[start:end].tolist(), start):
            if user in cache.visitors and self._owner_lacks[index]:
                times[index] = self._identities.after_ties(user, float(times[index]), int(self._partition_ids[index]))
            if index in self._visitors and self._verdicts.values[index] != Verdict.REPEATED:
                visitor = cache.slots[self._visitors[index]]
                if not (self._batch.rare[index].get("guarded") and self._model.users["signed_in_at"][visitor]):
                    self._identities.sign_in(visitor, user, float(times[index]), self._batch.origin(index))

    def _find_owners(self, start: int, end: int) -> None:
        cache, rare, verdicts = self._cache, self._batch.rare, self._verdicts
        # Unless some shards have some of the batch, one origin can stand for all of a user's events.
        goes_singly = bool(self._attempt.taken["users"])
        groups: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for index, user in enumerate(self._users[start:end].tolist(), start):
            if (user in cache.visitors or user in cache.erased_at) and verdicts.values[index] == Verdict.COUNTED:
                groups[user, index * goes_singly].append(index)
        for (user, _), own in groups.items():
            indices, events = np.array(own), self._events[own]
            events["count"] = self._batch.trains[indices]  # So that no impression is held for another owner.
            undated = [index in rare and bool(rare[index].get("undated")) for index in own]
            happened_at, origin = np.where(undated, 0, effective_times(events)), self._batch.origin(own[0])
            verdicts.values[indices[verdicts.lacking["users"][indices]]] = Verdict.ERASED
            self._owner_lacks[indices] = False
            for owner, hop, lacks in self._identities.owners(user, events, happened_at, origin):
                owned = indices[hop.indices]
                self._users[owned], self._owner_lacks[owned], verdicts.values[owned] = owner, lacks, Verdict.COUNTED
                if hop.came_by:
                    self._partition_ids[owned] = self._identities.partition_of(owner, hop.came_by)

    def _note_accuracy(self, ratings: Records, outcome: Outcome) -> None:
        rated = ~np.isnan(outcome.predicted)  # An impression is not predicted, even if it carries a rating.
        errors = np.column_stack((outcome.predicted, outcome.baseline))[rated] - ratings[rated, None]
        self._working_copy.unmerged.errors += errors.astype("<f4").tobytes()
        ranks = np.column_stack((outcome.ranks, outcome.trending_ranks))[outcome.ranks > 0]
        self._working_copy.unmerged.hits += (ranks <= _LIST_LENGTH).astype("<f4").tobytes()


def _user_of(command: Command) -> str | None:
    if command["command"] == "put_user":
        return str(command["user"]["user_id"])
    return str(command["id"]) if command["command"] == "delete_user" else None


def _item_of(command: Command) -> str | None:
    if command["command"] == "put_item":
        return str(command["item"]["item_id"])
    return str(command["id"]) if command["command"] == "delete_item" else None
