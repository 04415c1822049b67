"""Sign-ins and erasures: who owns each event, in whatever order the messages arrive.

A visitor's events up to a sign-in belong to its user, and a user's events up to an erasure to no one. Events that come
after such a message go straight to their owner. Those that came before it are moved when it arrives.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from consumers.learning.attempt import Attempt
from consumers.learning.attributes import AttributeEditor
from consumers.learning.transfers import Transfers, as_stored, effective_times, have_receipts, without
from stream_rec.contracts.event_order import TIE_SECONDS
from stream_rec.contracts.events import UserUpdate
from stream_rec.model.batch import Indices, Mask, Records
from stream_rec.model.state.rows import NONE
from stream_rec.store.commit.offsets import Origin
from stream_rec.store.commit.stamps import Stamp
from stream_rec.store.commit.working_copy import WorkingCopy
from stream_rec.store.users.cache import UserChanges
from stream_rec.store.users.visitors import NOBODY, Hop, SignIn, Visitor

_NO_PARTITION, _MANY_PARTITIONS = 0, -1


class Identities:
    """Lasts for one attempt at one batch. Users are cache slots, and events are records of `STORED_EVENT`."""

    def __init__(self, working_copy: WorkingCopy, changes: UserChanges, attempt: Attempt) -> None:
        self._cache = working_copy.users
        self._model = working_copy.model
        self._changes = changes
        self._transfers = Transfers(working_copy, changes, attempt)
        self._attributes = AttributeEditor(working_copy, changes)
        self._changed: set[int] = set()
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

    def sign_in(self, visitor: int, user: int, time: float, origin: Origin) -> None:
        if visitor == user:
            return
        if self._transfers.lacks(user, origin) and min(time, origin.arrival) >= self._cache.erased_at.get(user, 0):
            self._model.users["signed_in_at"][user] = max(self._model.users["signed_in_at"][user], origin.arrival)
            self.note_partitions(np.array([user]), np.array([origin.partition_id]))
            self._keep(user)  # Stores their id, which a visitor's late event cannot give.
        if self._transfers.lacks(visitor, origin):
            key, partition_id = self._cache.keys[user], origin.partition_id
            sign_in = SignIn(self.after_ties(visitor, time, partition_id), key, partition_id, origin.arrival)
            if not (visitor in self._cache.visitors and self._cache.visitors[visitor].is_cancelled(sign_in)):
                self._hand_over(visitor, sign_in, origin)
            if self._model.users["tags"][visitor, 0] != NONE:
                self._attributes.drop(visitor, lambda written: written.arrival <= time)
                self._emptied.add(visitor)

    def erase(self, user: int, stamp: Stamp, origin: Origin) -> None:
        erased_at = self._cache.erased_at
        erased_at[user] = max(stamp.arrival, erased_at.get(user, 0))
        erasure = SignIn(self.after_ties(user, *stamp), NOBODY, stamp.partition_id, stamp.arrival)
        self._hand_over(user, erasure, origin)
        visitor = self._cache.visitors[user]
        for cancelled in [sign_in for sign_in in visitor.sign_ins if sign_in.is_cancelled_by(erasure)]:
            since, heir = visitor.remove(cancelled)
            self._move(user, visitor.held_between(since, cancelled.time), cancelled, heir, origin)
        # The remaining events are dated after the erasure. But those from its own partition were sent before it, so
        # they are erased too.
        events = self._model.user_table.events_of(user)
        in_order = self._model.users["partition_id"][user] in (_NO_PARTITION, stamp.partition_id)
        self._replace(user, events[:0] if in_order else events[effective_times(events) >= stamp.arrival + TIE_SECONDS])
        self._attributes.drop(user, stamp.follows)

    def put_attributes(self, update: UserUpdate, stamp: Stamp) -> None:
        user = self._cache.slots[str(update["user_id"])]
        stamp = stamp._replace(arrival=self.after_ties(user, *stamp))
        sign_ins = self._cache.visitors.get(user, Visitor()).sign_ins
        if stamp.arrival >= self._cache.erased_at.get(user, 0) and not (
            sign_ins and stamp.arrival <= sign_ins[-1].time
        ):
            self._attributes.put(user, update["attributes"], stamp)
            self._keep(user)

    def owners(
        self, user: int, events: Records, happened_at: NDArray[np.float64], origin: Origin
    ) -> Iterator[tuple[int, Hop, Mask]]:
        """Each owner of this user's events, with theirs and which of those they lack. Erased events have no owner."""
        start = Hop(self._cache.keys[user], np.arange(len(events)), None, None)
        return self._transfers.follow(start, events, happened_at, origin)

    def settle(self, user: int) -> None:
        """See that each event which this visitor holds is with its owner and no other, whatever commit was lost."""
        if user not in self._cache.visitors:
            return
        sign_ins, held = self._cache.visitors[user].sign_ins[:], self._cache.visitors[user].held
        held = as_stored(held[have_receipts(held)])
        numbers = np.searchsorted([sign_in.time for sign_in in sign_ins], held["time"])
        for sign_in in {sign_in.user: sign_in for sign_in in sign_ins}.values():
            own = [number for number, other in enumerate(sign_ins) if other.user == sign_in.user]
            self._take_back(user, sign_in, held[np.isin(numbers, own, invert=True)])
        for number in np.unique(numbers[numbers < len(sign_ins)]).tolist():
            self._give(user, sign_ins[number], held[numbers == number], None)

    def partition_of(self, owner: int, sign_in: SignIn) -> int:
        """For the events that a sign-in brings. After a failure, they can reach their owner before it does."""
        return sign_in.partition_id if sign_in.arrival <= self._model.users["signed_in_at"][owner] else _MANY_PARTITIONS

    def note_partitions(self, users: Indices, partition_ids: Indices) -> None:
        known = self._model.users["partition_id"]
        first = known[users] == _NO_PARTITION
        known[users[first]] = partition_ids[first]
        known[users[known[users] != partition_ids]] = _MANY_PARTITIONS

    def finish(self, learners: Indices) -> None:
        """Note who has changed, besides these users who learned events, and of whom nothing is left."""
        rows, changes = self._model.users, self._changes
        removed = (user for user in self._emptied if not rows["events"][user] and rows["tags"][user, 0] == NONE)
        changes.removed = np.fromiter(removed, np.int32)
        changed = np.union1d(learners, np.fromiter(self._changed, np.int32))
        changes.changed = np.setdiff1d(changed, changes.removed) if len(changes.removed) else changed

    def _hand_over(self, user: int, sign_in: SignIn, origin: Origin) -> None:
        visitor = self._cache.visitors.setdefault(user, Visitor())
        since, replaced = visitor.add(sign_in)
        self._changes.detailed.add(user)
        if replaced:
            self._move(user, visitor.held_between(since, sign_in.time), replaced, sign_in, origin)
        if self._model.users["events"][user]:
            events = self._model.user_table.events_of(user)
            if (before := events["time"] <= sign_in.time).any():
                self._replace(user, events[~before])
                self._transfers.hold(user, events[before], sign_in)
                self._give(user, sign_in, events[before], origin)

    def _move(self, user: int, held: Records, old: SignIn, new: SignIn, origin: Origin) -> None:
        if old.user != new.user:
            self._take_back(user, old, as_stored(held))
            self._give(user, new, as_stored(held), origin)

    def _give(self, user: int, sign_in: SignIn, events: Records, origin: Origin | None) -> None:
        if sign_in.user == NOBODY or not len(events):
            return
        start = self._first_hop(user, sign_in, events)
        for owner, hop, is_new in self._transfers.follow(start, events, effective_times(events), origin):
            if is_new.any():
                self._model.absorb(owner, events[hop.indices[is_new]])
                self.note_partitions(np.array([owner]), np.array([self.partition_of(owner, hop.came_by or sign_in)]))
                self._changed.add(owner)

    def _take_back(self, user: int, sign_in: SignIn, events: Records) -> None:
        if sign_in.user == NOBODY or not len(events):
            return
        for owner, gone in self._transfers.withdraw(self._first_hop(user, sign_in, events), events):
            if self._model.users["events"][owner]:
                self._model.replace_events(owner, without(self._model.user_table.events_of(owner), gone, exact=False))
                self._changed.add(owner)

    def _first_hop(self, user: int, sign_in: SignIn, events: Records) -> Hop:
        return Hop(sign_in.user, np.arange(len(events)), sign_in, None, self._cache.keys[user])

    def _replace(self, user: int, events: Records) -> None:
        self._model.replace_events(user, events)
        if not (len(events) or self._model.users["signed_in_at"][user]):
            self._model.users["partition_id"][user] = _NO_PARTITION
        self._changed.add(user)
        self._emptied.add(user)

    def _keep(self, user: int) -> None:
        self._changed.add(user)
        self._emptied.discard(user)
