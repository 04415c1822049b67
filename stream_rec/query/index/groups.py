"""Which items are variants of one product."""

import numpy as np

from stream_rec.model.batch import Indices
from stream_rec.model.simd.compiling import kernel

POOLED_VARIANTS = 64
"""How many of an item's other variants can help it."""


class Groups:
    """A group's rows form a ring. An item with no group is a ring of one. This is false while no item has a group."""

    def __init__(self) -> None:
        self.keys = np.zeros(1, np.int32)
        """By item: a number that only its group shares. That is its own row, or a negative one if it has a group."""
        self.next = np.zeros(1, np.int32)
        self._previous = np.zeros(1, np.int32)
        self._ids: dict[int, str] = {}
        self._members: dict[str, int] = {}
        """One row of each group."""
        self._last_key = 0

    def __bool__(self) -> bool:
        return bool(self._ids)

    def grow(self, capacity: int) -> None:
        added = np.arange(len(self.keys), capacity, dtype=np.int32)
        self.keys, self.next, self._previous = (np.append(old, added) for old in (self.keys, self.next, self._previous))

    def put(self, item: int, group_id: str | None) -> None:
        if group_id == self._ids.get(item):
            return
        if item in self._ids:
            self._leave(item)
        if group_id is None:
            return
        self._ids[item] = group_id
        member = self._members.setdefault(group_id, item)
        if member == item:
            self.keys[item] = self._last_key = self._last_key - 1
        else:
            last = self._previous[member]
            self.keys[item], self.next[item], self._previous[item] = self.keys[member], member, last
            self.next[last] = self._previous[member] = item

    def with_variants(self, items: Indices, most: int | None = None) -> Indices:
        """These rows and up to `most` others of each group, sorted. Numbers that are no rows are dropped."""
        items = items[(items >= 0) & (items < len(self.keys))]
        starts = items[np.unique(self.keys[items], return_index=True)[1]]
        most = len(self._ids) if most is None else most
        found = np.empty(min(len(starts) * most, len(self._ids)), np.int32)
        return np.union1d(items, found[: _walk(self.next, starts, most, found)])

    def whole(self, items: Indices) -> Indices:
        """These rows with all their variants."""
        return self.with_variants(items) if self and len(items) else items

    def _leave(self, item: int) -> None:
        group_id, before, after = self._ids.pop(item), self._previous[item], self.next[item]
        self.next[before], self._previous[after], self._members[group_id] = after, before, int(after)
        self.keys[item] = self.next[item] = self._previous[item] = item
        if after == item:
            del self._members[group_id]


@kernel
def _walk(following: Indices, starts: Indices, most: int, found: Indices) -> int:
    count = 0
    for start in starts:
        item, end = following[start], min(count + most, len(found))
        while item != start and count < end:
            found[count], item = item, following[item]
            count += 1
    return count
