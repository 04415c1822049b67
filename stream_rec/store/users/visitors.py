"""Visitors' sign-ins. A visitor's event belongs to the user of the first sign-in at or after its time."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_rec.contracts.event_order import TIE_SECONDS, after_ties
from stream_rec.model.batch import Records
from stream_rec.model.state.rows import STORED_EVENT

NOBODY = b""
"""An erasure counts as a sign-in by this user: the events up to it belong to no one."""
HELD_EVENTS = 1_000
HELD_EVENT = np.dtype([*STORED_EVENT.descr, ("key", "<i8"), ("until", "<f8")])
"""An event with its item's key, and the time until which it is kept."""
_SIGN_INS = 1_024
_THIN_EVERY = 64
_LONGEST_CHAIN = 8

EventIndices = NDArray[np.intp]


class SignIn(NamedTuple):
    time: float
    user: bytes
    """The user's key."""
    partition_id: int
    """The partition that it came from."""
    arrival: float

    def is_cancelled_by(self, other: "SignIn") -> bool:
        """A sign-in that is dated before an erasure of its visitor, but was sent after it, gets nothing back."""
        return other.user == NOBODY and self.user != NOBODY and self.time <= other.time < self.arrival


@dataclass
class Visitor:
    sign_ins: list[SignIn] = field(default_factory=list)
    """In time order."""
    held: Records = field(default_factory=lambda: np.zeros(0, HELD_EVENT))
    """Copies of the events that sign-ins took lately, in case an earlier sign-in is still on its way, or their user's
    shard loses them."""

    def after_ties(self, time: float, partition_id: int) -> float:
        """The time of a new message. Within one partition, the order of the messages settles a tie."""
        tied = self.sign_ins[bisect_left(self.sign_ins, (time,)) : bisect_left(self.sign_ins, (time + TIE_SECONDS,))]
        return after_ties(time, (sign_in.time for sign_in in tied if sign_in.partition_id == partition_id))

    def add(self, sign_in: SignIn) -> tuple[float, SignIn | None]:
        """Return the time after which events belong to this sign-in, and the sign-in to which they belonged."""
        place = bisect_left(self.sign_ins, sign_in)
        since = self.sign_ins[place - 1].time if place else -np.inf
        replaced = self.sign_ins[place] if place < len(self.sign_ins) else None
        insort(self.sign_ins, sign_in)
        if len(self.sign_ins) % _THIN_EVERY == 0:
            self._thin()
        return since, replaced

    def is_cancelled(self, sign_in: SignIn) -> bool:
        return any(map(sign_in.is_cancelled_by, self.sign_ins[bisect_left(self.sign_ins, (sign_in.time,)) :]))

    def remove(self, sign_in: SignIn) -> tuple[float, SignIn]:
        """For one that is not the last. Return the time after which events belonged to it, and their new sign-in."""
        place = self.sign_ins.index(sign_in)
        del self.sign_ins[place]
        return self.sign_ins[place - 1].time if place else -np.inf, self.sign_ins[place]

    def held_between(self, since: float, until: float) -> Records:
        return self.held[(self.held["time"] > since) & (self.held["time"] <= until)]

    def _thin(self) -> None:
        """Some producers name the visitor in every event. A sign-in between two others by its user adds little."""
        spans = {
            place: after.time - before.time
            for place, (before, own, after) in enumerate(
                zip(self.sign_ins, self.sign_ins[1:], self.sign_ins[2:], strict=False), 1
            )
            if before.user == own.user == after.user
        }
        dropped = set(sorted(spans, key=spans.__getitem__)[: _THIN_EVERY // 2])
        self.sign_ins = [sign_in for place, sign_in in enumerate(self.sign_ins) if place not in dropped]
        if len(self.sign_ins) > _SIGN_INS:
            # Events older than all that we remember must not go to a later user.
            self.sign_ins = [self.sign_ins[-_SIGN_INS]._replace(user=NOBODY), *self.sign_ins[1 - _SIGN_INS :]]


class Hop(NamedTuple):
    """One step of some events' path through sign-ins: the user that they reach, and how they arrive and leave."""

    user: bytes
    indices: EventIndices
    came_by: SignIn | None
    """The sign-in that brought them here. None at the user whom the events name."""
    leaves_by: SignIn | None
    """The sign-in that passes them on. None at their final owner."""
    sender: bytes = NOBODY
    """The visitor whose sign-in `came_by` is."""


def trace(
    visitor_of: Callable[[bytes], Visitor | None],
    times: NDArray[np.float64],
    start: Hop,
    passed: tuple[bytes, ...] = (),
) -> Iterator[Hop]:
    """Follow events with these `times` from user to user. A user may be a visitor too, as when accounts are merged."""
    staying, passed = np.ones(len(start.indices), bool), (*passed, start.user)
    if visitor := visitor_of(start.user):
        numbers = np.searchsorted([sign_in.time for sign_in in visitor.sign_ins], times[start.indices])
        for number in np.unique(numbers[numbers < len(visitor.sign_ins)]).tolist():
            sign_in = visitor.sign_ins[number]
            if sign_in.user in passed or len(passed) > _LONGEST_CHAIN:
                continue
            staying &= numbers != number
            indices = start.indices[numbers == number]
            yield start._replace(indices=indices, leaves_by=sign_in)
            if sign_in.user != NOBODY:
                yield from trace(visitor_of, times, Hop(sign_in.user, indices, sign_in, None, start.user), passed)
    if staying.any():
        yield start._replace(indices=start.indices[staying])


def after_erasure(hop: Hop, happened_at: NDArray[np.float64], erased_at: float) -> Hop:
    """At the events' final owner: only those that the owner's erasure does not cover."""
    return hop._replace(indices=hop.indices[happened_at[hop.indices] >= erased_at])
