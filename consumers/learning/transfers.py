"""Moving events from a visitor to a user, exactly once, though their shards commit and fail independently.

The visitor holds a copy of each event that left, and the user keeps a receipt for each that came. A move makes up the
difference between the two, so repeating it does no harm, and either shard can go back and learn again.
"""

import time
from collections import Counter
from collections.abc import Iterator
from functools import cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from consumers.learning.attempt import Attempt
from stream_rec.model.batch import Mask, Records
from stream_rec.model.state.rows import LEAD_SECONDS, STORED_EVENT
from stream_rec.store.commit.offsets import Origin
from stream_rec.store.commit.working_copy import WorkingCopy
from stream_rec.store.users.cache import UserChanges
from stream_rec.store.users.visitors import HELD_EVENT, HELD_EVENTS, NOBODY, Hop, SignIn, after_erasure, trace

HOLD_SECONDS = 3_600.0
"""How late a sign-in may reach the topic and still take its events back from a later one."""
RECEIPT_SECONDS = 2 * HOLD_SECONDS
"""A receipt must outlast the copy that it answers."""
RECEIPTS_SINCE = "receipts_since"
"""Among a shard's counts: the time before which receipts may have expired."""
_CURRENT_SECONDS = 10.0
_RECEIPTS = 20_000
"""For each user. That is more than a history of the default length holds."""


def effective_times(events: Records) -> NDArray[np.float64]:
    """The times to compare with an erasure's: each event's own, or its arrival if that is earlier."""
    return np.asarray(events["time"] - events["lead"] * LEAD_SECONDS)


def as_stored(held: Records) -> Records:
    return held[list(STORED_EVENT.names or ())].astype(STORED_EVENT)


def have_receipts(held: Records) -> Mask:
    """Whether a missing receipt still shows that an event never arrived. After a long stop, it may have expired."""
    return np.asarray(held["until"] > time.time() - (RECEIPT_SECONDS - HOLD_SECONDS) / 2)


class Transfers:
    """Lasts for one attempt at one batch. Users are cache slots, and events are records of `STORED_EVENT`.

    An `origin` is the message that causes a move. With none, only what the visitor holds is moved.
    """

    def __init__(self, working_copy: WorkingCopy, changes: UserChanges, attempt: Attempt) -> None:
        self._working_copy, self._cache = working_copy, working_copy.users
        self._changes = changes
        self._attempt = attempt
        self._holds_erased = bool(attempt.taken["users"]) or attempt.learned_until < time.time() - _CURRENT_SECONDS
        self._trimmed: set[int] = set()
        self._released = Counter[bytes]()
        self._receipts_since = cache(self._read_receipts_since)

    def slot(self, key: bytes) -> int:
        slots = self._cache.load_keys([key])
        self._changes.read.append(slots)
        return int(slots[0])

    def lacks(self, user: int, origin: Origin) -> bool:
        """Whether the user's shard has yet to take the message."""
        return not self._attempt.taken["users"].has(self._cache.shards[user], origin)

    def follow(
        self, start: Hop, events: Records, happened_at: NDArray[np.float64], origin: Origin | None
    ) -> Iterator[tuple[int, Hop, Mask]]:
        """Pass events on through sign-ins. Yields each final owner with theirs, and which of those are new to them."""
        for holder, hop in self._trace(start, events, happened_at):
            own = events[hop.indices]
            if hop.came_by:
                is_new = self._receive(holder, hop.sender, own, origin)
            else:
                is_new = np.full(len(own), origin is not None and self.lacks(holder, origin))
            if hop.leaves_by:
                self.hold(holder, own[is_new], hop.leaves_by)
            elif len(own):
                yield holder, hop, is_new

    def withdraw(self, start: Hop, events: Records) -> Iterator[tuple[int, Records]]:
        """Undo `follow`. Yields each final owner with the events that they must give up."""
        for holder, hop in self._trace(start, events, effective_times(events)):
            own, receipts = events[hop.indices], self._cache.receipts.get(holder, {})
            is_first = hop.sender == start.sender and hop.user == start.user
            due, is_gone = Counter[bytes]() if is_first else self._held(hop.sender, own), np.zeros(len(own), bool)
            for place, name in enumerate(self._receipt_names(hop.sender, own)):
                count, until = receipts.get(name, (0, 0.0))
                if is_surplus := count > due[name]:
                    receipts[name], is_gone[place] = (count - 1, until), is_surplus
            if is_gone.any():
                self._changes.detailed.add(holder)
                self._changes.crosses_shards = True
                if hop.leaves_by:
                    visitor = self._cache.visitors[holder]
                    visitor.held = without(visitor.held, own[is_gone], exact=True)
                else:
                    yield holder, own[is_gone]

    def hold(self, user: int, events: Records, sign_in: SignIn) -> None:
        """Keep copies of events that leave. Erased ones are kept only while a sign-in may yet claim them."""
        events = events[events["count"] > 0]
        if not len(events) or (sign_in.user == NOBODY and not self._holds_erased):
            return
        visitor, held = self._cache.visitors[user], np.empty(len(events), HELD_EVENT)
        held[list(STORED_EVENT.names or ())] = events
        held["key"] = self._working_copy.names.table.keys[events["item"]]
        held["until"] = time.time() + (0 if sign_in.user == NOBODY else HOLD_SECONDS)
        # All that this batch moves must stay until the user's shard has it.
        visitor.held = np.concatenate([visitor.held if user in self._trimmed else visitor.held[-HELD_EVENTS:], held])
        self._trimmed.add(user)
        self._changes.detailed.add(user)

    def _receive(self, user: int, sender: bytes, events: Records, origin: Origin | None) -> Mask:
        receipts, is_event = self._cache.receipts.setdefault(user, {}), events["count"] > 0
        lacks = origin is not None and self.lacks(user, origin)
        is_new = ~is_event & lacks  # An impression leaves no copy and no receipt.
        if not lacks and len(receipts) >= _RECEIPTS:
            return is_new  # The receipt may have been dropped for lack of room.
        names, due = self._receipt_names(sender, events[is_event]), self._held(sender, events)
        if lacks:  # The shard may have lost more than the visitor still holds.
            self._released.update(name for name in names if not due[name])
            due.update({name: self._released[name] for name in names if not due[name]})
        until = time.time() + RECEIPT_SECONDS
        for place, name in zip(np.flatnonzero(is_event).tolist(), names, strict=True):
            if (count := receipts.get(name, (0,))[0]) < due[name]:
                receipts[name], is_new[place] = (count + 1, until), True
        if is_new.any():
            self._changes.detailed.add(user)
            self._changes.crosses_shards = True
            for name in list(receipts)[:-_RECEIPTS] if len(receipts) > _RECEIPTS else ():
                del receipts[name]
        return np.zeros_like(is_new) if origin and self._came_long_ago(user, origin) else is_new

    def _came_long_ago(self, user: int, origin: Origin) -> bool:
        """The visitor's shard may have lost so much that it sends events whose receipts have expired."""
        had_it = self._attempt.number == 1 and not self.lacks(user, origin)
        return had_it and origin.arrival <= self._receipts_since(int(self._cache.shards[user]))

    def _read_receipts_since(self, shard: int) -> int:
        store = self._working_copy.store
        return int(store.call(shard, "HGET", store.keys[shard].counts, RECEIPTS_SINCE) or 0)

    def _held(self, sender: bytes, events: Records) -> Counter[bytes]:
        held = self._cache.visitors[self.slot(sender)].held
        return Counter(self._receipt_names(sender, held[np.isin(held["time"], events["time"])]))

    def _receipt_names(self, sender: bytes, events: Records) -> list[bytes]:
        keys = self._working_copy.names.table.keys[events["item"]]
        pairs = np.column_stack((keys, events["time"].astype("<f8").view("<i8")))
        return [blake2b(sender + pair.tobytes(), digest_size=8).digest() for pair in pairs]

    def _trace(self, start: Hop, events: Records, happened_at: NDArray[np.float64]) -> Iterator[tuple[int, Hop]]:
        for hop in trace(lambda key: self._cache.visitors.get(self.slot(key)), events["time"], start):
            holder = self.slot(hop.user)
            erased_at = self._cache.erased_at.get(holder, 0)
            yield holder, hop if hop.leaves_by else after_erasure(hop, happened_at, erased_at)


def without(events: Records, gone: Records, exact: bool) -> Records:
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
