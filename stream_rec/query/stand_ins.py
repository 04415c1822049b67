"""Where little is known of a variant, what is known of its group's others takes its place."""

from collections.abc import Sequence

import numpy as np

from stream_rec.model.state import rows
from stream_rec.model.state.users import User
from stream_rec.query.index.groups import POOLED_VARIANTS
from stream_rec.query.snapshot import Snapshot

_ENOUGH_EVENTS = 20
_BETTER_KNOWN = 4
"""A stand-in has more than this many times the item's events."""


def with_stand_ins(snapshot: Snapshot, user: User) -> User:
    """The user, with stand-ins for their last items, in the same places."""
    groups, events = snapshot.catalog.groups, snapshot.model.items["events"]
    if not groups:
        return user
    row, history = rows.copied(user.row), rows.copied(user.history)
    for place, item in enumerate(row["recent"][0].tolist()):
        if 0 <= item < len(events) and groups.keys[item] < 0 and events[item] < _ENOUGH_EVENTS:
            row["recent"][0, place] = stand_in = _variants(snapshot, item)[0]
            if stand_in not in history["item"]:
                history["item"][history["item"] == item] = stand_in
    return User(row, history)


def page_items(snapshot: Snapshot, anchors: Sequence[int]) -> Sequence[int]:
    """The items or their stand-ins, and then their other variants that have been met."""
    if not snapshot.catalog.groups:
        return anchors
    variants = [_variants(snapshot, item) for item in anchors[: rows.RECENT]]
    firsts, others = [own[0] for own in variants], [item for own in variants for item in own[1:]]
    return list(dict.fromkeys([*firsts, *anchors[rows.RECENT :], *others]))


def _variants(snapshot: Snapshot, item: int) -> list[int]:
    """The item or its stand-in, and then the group's others that have been met, most met first."""
    events = snapshot.model.items["events"]
    group = snapshot.catalog.groups.with_variants(np.array([item], np.int32), POOLED_VARIANTS)
    met = group[events[group] > 0]
    met = met[np.argsort(-events[met], kind="stable")].tolist()
    stands_in = met and events[item] < _ENOUGH_EVENTS and events[met[0]] > _BETTER_KNOWN * events[item]
    return met if stands_in else list(dict.fromkeys([item, *met]))
