"""Each user's items, with one entry for each item, found in constant time.

All histories share one arena. A user has a block of it, whose size is a power of two, and a chained hash table
beside it. Entries are only appended, so that few of the stored pages change with an event.

The entries of the user's event log (see event_log.py) lie among the others. Their item number is inverted (~item).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_rec.model.batch import Indices, Records
from stream_rec.model.simd.compiling import inline, kernel
from stream_rec.model.state.rows import ENTRY, NONE, STORED_EVENT, Record, as_bytes

PAGE_ENTRIES = 64

_BLOCK = np.dtype(
    [("start", "i8"), *((name, "i4") for name in ("size", "length", "logged", "buckets", "stored_length", "incoming"))],
    align=True,
)
_LINK = np.dtype([("first", "i4"), ("next", "i4"), ("signature", "u4"), ("page_changed", "?")], align=True)
"""At place p of a block: the first entry of bucket p, the entry after entry p, a bit for each item in bucket p, and
whether page p has changed."""


class Arena(NamedTuple):
    blocks: Records
    entries: Records
    links: Records
    used: NDArray[np.int64]
    """One number: where the free part of the arena starts."""
    limit: int
    """The number of items at which a history must be cut back."""


@inline
def _bucket(block: Record, item: int) -> int:
    return int(block.start + ((item * 0x9E3779B1 >> 15) & (block.buckets - 1)))


@inline
def _bit(item: int) -> int:
    return 1 << ((item * 0x85EBCA6B >> 27) & 31)


@inline
def may_hold(arena: Arena, block: Record, item: int) -> bool:
    """A branch-free `find` for a history that is not empty. It has up to 3% false positives."""
    return bool(arena.links[_bucket(block, item)].signature & _bit(item))


@inline
def _search(arena: Arena, block: Record, place: int, item: int) -> int:
    while place != NONE:
        if arena.entries[block.start + place].item == item:
            return int(block.start + place)
        place = arena.links[block.start + place].next
    return NONE


@inline
def find(arena: Arena, user: int, item: int) -> int:
    """The place in the arena of the last entry with this item number, or NONE."""
    block = arena.blocks[user]
    return _search(arena, block, arena.links[_bucket(block, item)].first if block.length else NONE, item)


@inline
def find_previous(arena: Arena, user: int, place: int) -> int:
    """The place of the entry before this one that has the same item number, or NONE."""
    return _search(arena, arena.blocks[user], arena.links[place].next, arena.entries[place].item)


@inline
def item_count(block: Record) -> int:
    return int(block.length - block.logged)


@inline
def _link(arena: Arena, block: Record, place: int) -> None:
    item = arena.entries[block.start + place].item
    bucket = arena.links[_bucket(block, item)]
    bucket.signature |= _bit(item) if item >= 0 else 0
    arena.links[block.start + place].next = bucket.first
    bucket.first = place


@inline
def reindex(arena: Arena, block: Record) -> None:
    """The table's size follows from the number of items alone, so `may_hold` answers alike in every process."""
    block.logged = 0
    for entry in arena.entries[block.start : block.start + block.length]:
        block.logged += entry.item < 0
    block.buckets = min(block.length, 1)
    while block.buckets < item_count(block):
        block.buckets *= 2
    for link in arena.links[block.start : block.start + block.buckets]:
        link.first, link.signature = NONE, 0
    for place in range(block.length):
        _link(arena, block, place)


@inline
def append(arena: Arena, user: int, item: int, time: float) -> int:
    """Add an entry with no events yet, and return its place in the arena."""
    block = arena.blocks[user]
    entry = arena.entries[block.start + block.length]
    entry.item, entry.count, entry.time, entry.item_events = item, 0, time, 0
    entry.rating, entry.weight, entry.hide_seconds = np.nan, 0.0, 0.0
    entry.types, entry.visits, entry.habit = 0, 0, 0.0
    block.length += 1
    block.logged += item < 0
    if item_count(block) > block.buckets:
        reindex(arena, block)
    else:
        _link(arena, block, block.length - 1)
    return int(block.start + block.length - 1)


@inline
def mark_changed(arena: Arena, user: int, place: int) -> None:
    start = arena.blocks[user].start
    arena.links[start + (place - start) // PAGE_ENTRIES].page_changed = True


@kernel
def _index_all(arena: Arena, users: Indices) -> None:
    for user in users:
        reindex(arena, arena.blocks[user])


@inline
def grow_block(arena: Arena, block: Record, wanted: int) -> int:
    """Move a block that cannot hold `wanted` entries to the arena's free part. Returns the room that was lacking."""
    if wanted <= block.size:
        return 0
    size, start = 2, arena.used[0]
    while size < wanted:
        size *= 2
    if start + size > len(arena.entries):
        return size
    for place in range(block.length):
        arena.entries[start + place] = arena.entries[block.start + place]
        arena.links[start + place].page_changed = arena.links[block.start + place].page_changed
    block.start, block.size = start, size
    arena.used[0] += size
    reindex(arena, block)
    return 0


@kernel
def _grow_blocks(arena: Arena, users: Indices, counts: Indices) -> int:
    """Let each user's block take `counts` more entries. Returns the room that was lacking."""
    for at in range(len(users)):
        arena.blocks[users[at]].incoming += counts[at]
    lacking = 0
    for user in users:
        block = arena.blocks[user]
        wanted = min(block.length + block.incoming, max(arena.limit, block.incoming if not block.length else 0))
        block.incoming = 0
        lacking += grow_block(arena, block, wanted)
    return lacking


def runs(starts: Records, lengths: Records) -> NDArray[np.int64]:
    """The ranges [start, start + length), end to end."""
    ends = np.cumsum(lengths, dtype=np.int64)
    return np.repeat(starts - (ends - lengths), lengths) + np.arange(ends[-1] if len(ends) else 0)


def extended(array: Records, length: int) -> Records:
    longer = np.zeros(length, array.dtype)
    as_bytes(longer)[: len(array)] = as_bytes(array)
    return longer


def item_entries(entries: Records) -> Records:
    """A stored history without its event log."""
    return entries.compress(entries["item"] >= 0)


def events_in(entries: Records, lengths: Indices) -> tuple[Indices, Records]:
    """The events in stored histories that are given end to end: each one's user, and records of `STORED_EVENT`."""
    owners, events = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), np.empty(len(entries), STORED_EVENT)
    as_bytes(events)[:] = as_bytes(np.ascontiguousarray(entries))[:, : STORED_EVENT.itemsize]
    logged = events["item"] < 0
    events["item"][logged] = ~events["item"][logged]
    events["lead"][~logged] = 0
    if not logged.any():
        return owners, events
    pairs = owners.astype(np.int64) << 32 | events["item"]
    kept = logged | np.isin(pairs, pairs[logged], invert=True)
    return owners[kept], events.compress(kept)


class Histories:
    def __init__(self, keep: int) -> None:
        self._keep = keep
        blocks, entries, links = (np.zeros(0, kind) for kind in (_BLOCK, ENTRY, _LINK))
        self.arena = Arena(blocks, entries, links, np.zeros(1, np.int64), keep + keep // 4)

    @property
    def bytes_used(self) -> int:
        return int(self.arena.used[0]) * (ENTRY.itemsize + _LINK.itemsize) + self.arena.blocks.nbytes

    def reserve(self, users: int) -> None:
        self.arena = self.arena._replace(blocks=extended(self.arena.blocks, users))

    def make_room(self, users: Indices, counts: Indices) -> None:
        """Let each user take that many more entries, up to the limit. A user may be named more than once."""
        if lacking := _grow_blocks(self.arena, users, counts):
            self._enlarge(lacking)
            self.make_room(users, counts)

    def unblock(self, user: int) -> bool:
        """Make room for a user at whose event the learner stopped. Returns whether their history was cut back."""
        block = self.arena.blocks[user]
        if block["length"] - block["logged"] < self.arena.limit:
            self._enlarge(2 * int(block["size"]))
            return False
        entries = self.of(user)
        items = item_entries(entries)
        latest = items["item"][np.argsort(items["time"], kind="stable")[-self._keep :]]
        self.replace(user, entries[np.isin(entries["item"], [latest, ~latest])])
        return True

    def _enlarge(self, lacking: int) -> None:
        used = int(self.arena.used[0])
        size = max(2 * len(self.arena.entries), used + 2 * lacking)
        entries, links = (extended(array[:used], size) for array in (self.arena.entries, self.arena.links))
        self.arena = self.arena._replace(entries=entries, links=links)

    def of(self, user: int) -> Records:
        """A view, which holds until the next change."""
        block = self.arena.blocks[user]
        return self.arena.entries[block["start"] : block["start"] + block["length"]]

    def end_to_end(self, users: int) -> tuple[Records, Indices]:
        blocks = self.arena.blocks[:users]
        return self.arena.entries.take(runs(blocks["start"], blocks["length"])), blocks["length"].copy()

    def load(self, users: Indices, entries: Records, lengths: Indices) -> None:
        """Take stored histories, given end to end."""
        self.arena.blocks["length"][users] = 0
        self.make_room(users, lengths)
        blocks = self.arena.blocks
        blocks["length"][users] = blocks["stored_length"][users] = lengths
        places = runs(blocks["start"][users], lengths)
        as_bytes(self.arena.entries)[places] = as_bytes(np.ascontiguousarray(entries))
        self.arena.links["page_changed"][places] = False
        _index_all(self.arena, users)

    def replace(self, user: int, entries: Records) -> None:
        """Give the user another history, all of whose pages count as changed."""
        block = self.arena.blocks[user]
        stored_length = block["stored_length"]
        self.load(np.array([user], np.int32), entries.copy(), np.array([len(entries)], np.int32))
        block["stored_length"] = stored_length
        self.arena.links["page_changed"][block["start"] : block["start"] + len(entries)] = True

    def take_changes(self, users: Indices) -> tuple[Indices, Indices, Records, Indices]:
        """The full pages of these users that changed or went since the last call: users, pages, entries, lengths."""
        users = np.unique(users)
        blocks = self.arena.blocks[users]
        page_counts = np.maximum(blocks["length"], blocks["stored_length"]) // PAGE_ENTRIES
        owners = np.repeat(np.arange(len(users)), page_counts)
        pages = runs(np.zeros_like(page_counts), page_counts)
        starts = blocks["start"][owners]
        lengths = np.where(pages < blocks["length"][owners] // PAGE_ENTRIES, PAGE_ENTRIES, 0)
        flags = self.arena.links["page_changed"]
        changed = (lengths == 0) | flags[starts + pages]
        flags[(starts + pages)[lengths > 0]] = False
        self.arena.blocks["stored_length"][users] = blocks["length"]
        entries = self.arena.entries.take(runs((starts + pages * PAGE_ENTRIES)[changed], lengths[changed]))
        return users[owners[changed]], pages[changed].astype(np.int32), entries, lengths[changed].astype(np.int32)
