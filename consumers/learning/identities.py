"""Sign-ins and erasures: who owns each event, in whatever order the messages arrive.

A visitor's events up to a sign-in belong to its user, and a user's events up to an erasure to no one. Events that come
after such a message go straight to their owner. Those that came before it are moved when it arrives.
"""

import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from consumers.learning.attributes import AttributeEditor
from stream_rec.contracts.event_order import TIE_SECONDS
from stream_rec.contracts.events import UserUpdate
from stream_rec.model.batch import Indices, Records
from stream_rec.model.state.rows import LEAD_SECONDS, NONE
from stream_rec.store.commit.changes import UserChanges
from stream_rec.store.commit.stamps import Stamp
from stream_rec.store.commit.working_copy import WorkingCopy
from stream_rec.store.users.visitors import HELD_EVENTS, NOBODY, Hop, SignIn, Visitor, after_erasure, trace

HOLD_SECONDS = 3_600.0
"""How late a sign-in may reach the topic and still take its events back from a later one."""
_CURRENT_SECONDS = 10.0
_NO_PARTITION, _MANY_PARTITIONS = 0, -1


def effective_times(events: Records) -> NDArray[np.float64]:
    """The times to compare with an erasure's: each event's own, or its arrival if that is earlier."""
    return np.asarray(events["time"] - events["lead"] * LEAD_SECONDS)


class Identities:
    """Lasts for one attempt at one batch. Users are cache slots, and events are records of `STORED_EVENT`."""

    def __init__(self, working_copy: WorkingCopy, changes: UserChanges, learned_until: float) -> None:
        """Every message that reached the topic before `learned_until` is known to be in Redis."""
        self._cache = working_copy.users
        self._model = working_copy.model
        self._changes = changes
        self._is_current = learned_until > time.time() - _CURRENT_SECONDS
        self.attributes = AttributeEditor(working_copy, changes)
        self.changed: set[int] = set()
        self._emptied: set[int] = set()

    def load_owners(self, users: Indices) -> None:
        """Read, in one go, the users to whom these visitors' events most likely go."""
        if visitors := self._cache.visitors:
            owners = {
                visitors[user].sign_ins[-1].user for user in visitors.keys() & users.tolist() if visitors[user].sign_ins
            }
            self._changes.read.append(self._cache.load_keys(owners - {NOBODY}))

    def after_ties(self, user: int, time: float, partition_id: int) -> float:
        visitor = self._cache.visitors.get(user)
        return visitor.after_ties(time, partition_id) if visitor else time

    def sign_in(self, visitor: int, user: int, time: float, stamp: Stamp) -> None:
        if visitor == user:
            return
        key, partition_id = self._cache.keys[user], stamp.partition_id
        sign_in = SignIn(self.after_ties(visitor, time, partition_id), key, partition_id, stamp.arrival)
        if not (visitor in self._cache.visitors and self._cache.visitors[visitor].is_cancelled(sign_in)):
            self._hand_over(visitor, sign_in)
        if self._model.users["tags"][visitor, 0] != NONE:
            self.attributes.drop(visitor, lambda written: written.arrival <= time)
            self._emptied.add(visitor)
        if min(time, stamp.arrival) >= self._cache.erased_at.get(user, 0):
            self._model.users["is_account"][user] = True
            self._keep(user)  # Stores their id, which a visitor's late event cannot give.

    def erase(self, user: int, stamp: Stamp) -> None:
        erased_at = self._cache.erased_at
        erased_at[user] = max(stamp.arrival, erased_at.get(user, 0))
        self._changes.erased.add(user)
        erasure = SignIn(self.after_ties(user, *stamp), NOBODY, stamp.partition_id, stamp.arrival)
        self._hand_over(user, erasure)
        visitor = self._cache.visitors[user]
        for cancelled in [sign_in for sign_in in visitor.sign_ins if sign_in.is_cancelled_by(erasure)]:
            since, heir = visitor.remove(cancelled)
            self._move(visitor.held_between(since, cancelled.time), cancelled, heir)
        # The remaining events are dated after the erasure. But those from its own partition were sent before it, so
        # they are erased too.
        events = self._model.user_table.events_of(user)
        in_order = self._model.users["partition_id"][user] in (_NO_PARTITION, stamp.partition_id)
        self._replace(user, events[:0] if in_order else events[effective_times(events) >= stamp.arrival + TIE_SECONDS])
        self.attributes.drop(user, stamp.follows)

    def put_attributes(self, update: UserUpdate, stamp: Stamp) -> None:
        user = self._cache.slots[str(update["user_id"])]
        stamp = stamp._replace(arrival=self.after_ties(user, *stamp))
        sign_ins = self._cache.visitors.get(user, Visitor()).sign_ins
        if stamp.arrival >= self._cache.erased_at.get(user, 0) and not (
            sign_ins and stamp.arrival <= sign_ins[-1].time
        ):
            self.attributes.put(user, update["attributes"], stamp)
            self._keep(user)

    def owners(self, user: int, events: Records, happened_at: NDArray[np.float64]) -> Iterator[tuple[int, Hop]]:
        """Follow this user's events through sign-ins, and yield each owner with theirs. Erased events have none."""
        for holder, hop in self._trace(user, events, happened_at):
            if hop.leaves_by:
                self._hold(holder, events[hop.indices], hop.leaves_by)
            elif len(hop.indices):
                yield holder, hop

    def note_partitions(self, users: Indices, partition_ids: Indices) -> None:
        known = self._model.users["partition_id"]
        first = known[users] == _NO_PARTITION
        known[users[first]] = partition_ids[first]
        known[users[known[users] != partition_ids]] = _MANY_PARTITIONS

    def removed(self) -> set[int]:
        """The users of whom nothing is left."""
        rows = self._model.users
        return {user for user in self._emptied if not rows["events"][user] and rows["tags"][user, 0] == NONE}

    def _hand_over(self, user: int, sign_in: SignIn) -> None:
        visitor = self._cache.visitors.setdefault(user, Visitor())
        since, replaced = visitor.add(sign_in)
        self._changes.visitors.add(user)
        if replaced:
            self._move(visitor.held_between(since, sign_in.time), replaced, sign_in)
        if self._model.users["events"][user]:
            events = self._model.user_table.events_of(user)
            if (before := events["time"] <= sign_in.time).any():
                self._replace(user, events[~before])
                self._hold(user, events[before], sign_in)
                self._give(sign_in, events[before])

    def _move(self, held: Records, old: SignIn, new: SignIn) -> None:
        if old.user != new.user:
            self._take_back(old, held)
            self._give(new, held)

    def _give(self, sign_in: SignIn, events: Records) -> None:
        if sign_in.user == NOBODY or not len(events):
            return
        for owner, hop in self.owners(self._slot(sign_in.user), events, effective_times(events)):
            self._model.absorb(owner, events[hop.indices])
            self.note_partitions(np.array([owner]), np.array([(hop.came_by or sign_in).partition_id]))
            self.changed.add(owner)

    def _take_back(self, sign_in: SignIn, events: Records) -> None:
        if sign_in.user == NOBODY or not len(events):
            return
        for holder, hop in self._trace(self._slot(sign_in.user), events, effective_times(events)):
            if hop.leaves_by:
                visitor = self._cache.visitors[holder]
                visitor.held = _without(visitor.held, events[hop.indices], exact=True)
                self._changes.visitors.add(holder)
            elif self._model.users["events"][holder]:
                own = self._model.user_table.events_of(holder)
                self._model.replace_events(holder, _without(own, events[hop.indices], exact=False))
                self.changed.add(holder)

    def _hold(self, user: int, events: Records, sign_in: SignIn) -> None:
        """Keep copies for a late sign-in to claim. Erased events are kept only while consumers are behind."""
        if sign_in.user == NOBODY and self._is_current:
            return
        visitor = self._cache.visitors[user]
        visitor.held = np.concatenate([visitor.held, events[events["count"] > 0]])[-HELD_EVENTS:]
        until = time.time() + (0 if sign_in.user == NOBODY else HOLD_SECONDS)
        self._changes.held_until[user] = max(until, self._changes.held_until.get(user, 0))
        self._changes.visitors.add(user)

    def _replace(self, user: int, events: Records) -> None:
        self._model.replace_events(user, events)
        if not len(events):
            self._model.users["partition_id"][user] = _NO_PARTITION
        self.changed.add(user)
        self._emptied.add(user)

    def _keep(self, user: int) -> None:
        self.changed.add(user)
        self._emptied.discard(user)

    def _trace(self, user: int, events: Records, happened_at: NDArray[np.float64]) -> Iterator[tuple[int, Hop]]:
        start = Hop(self._cache.keys[user], np.arange(len(events)), None, None)
        for hop in trace(lambda key: self._cache.visitors.get(self._slot(key)), events["time"], start):
            holder = self._slot(hop.user)
            erased_at = self._cache.erased_at.get(holder, 0)
            yield holder, hop if hop.leaves_by else after_erasure(hop, happened_at, erased_at)

    def _slot(self, key: bytes) -> int:
        slots = self._cache.load_keys([key])
        self._changes.read.append(slots)
        return int(slots[0])


def _without(events: Records, gone: Records, exact: bool) -> Records:
    """`events` without `gone`. Unless `exact`, an event not found is subtracted from its item's summed record."""
    events, unfound = events.copy(), Counter[int]()
    for event in gone:
        same = (
            (events["item"] == event["item"]) & (events["time"] == event["time"]) & (events["count"] >= event["count"])
        )
        if same.any():
            alike = same & (events["weight"] == event["weight"])
            events["count"][np.argmax(alike if alike.any() else same)] -= event["count"]
        elif not exact:
            unfound[event["item"]] += int(event["count"])
    for item, count in unfound.items():
        for index in np.flatnonzero((events["item"] == item) & (events["count"] > 1))[:1]:
            events["count"][index] -= min(count, events["count"][index])
    return events[events["count"] > 0]
