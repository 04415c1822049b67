"""Rows as Redis stores them: a bitmap of the 32-bit words that differ from a blank row's, and then those words.

A word that names an item by its row number is stored as the item's 64-bit key, which every process can resolve.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_rec.errors import Unavailable
from stream_rec.model.batch import Indices, Mask, Records
from stream_rec.model.item_names import ItemKeys, ItemNames, KeyTable, bucket_of
from stream_rec.model.simd.compiling import inline, kernel
from stream_rec.model.state.history import PAGE_ENTRIES
from stream_rec.model.state.rows import ENTRY, NONE, as_bytes

Words = NDArray[np.int32]
Admit = Callable[[ItemKeys], object] | None
"""Gives rows to the keys that have none. Without it, an item with no name is left out of what is read."""

_ITEM_FIELDS = {
    **dict.fromkeys(("item", "tags", "basket", "sample")),
    **{"recent": "recent_weights", "shown": "shown_counts"},
    **{"successors": "successor_counts", "companions": "companion_counts"},
}
"""The fields that name items, each with the field that holds their weights."""
HEADER_WORDS = 3
"""Of a user's record: its version; its full pages and its further entries; its id's bytes and its details' place."""
_UNREADABLE = -1


class Layout(NamedTuple):
    """Which words of a row are stored together."""

    columns: Indices
    blank: Words
    names_item: Mask


class _Resolver(NamedTuple):
    table: KeyTable
    takes_unnamed: bool
    missing: ItemKeys
    """Its first number counts the keys that follow."""


def layout_of(blank: Records, fields: Collection[str] | None = None) -> Layout:
    """For these fields of rows like `blank`, or for all."""
    chosen, names_item = np.zeros((2, blank.itemsize // 4), bool)
    for name, (kind, start, *_) in (blank.dtype.fields or {}).items():
        span = slice(start // 4, (start + kind.itemsize + 3) // 4)
        chosen[span], names_item[span] = fields is None or name in fields, name in _ITEM_FIELDS
    return Layout(np.flatnonzero(chosen).astype(np.int32), as_words(blank)[0, chosen], names_item[chosen])


def as_words(rows: Records) -> Words:
    return as_bytes(rows).view(np.int32)


def _blank_entry() -> Records:
    """What most entries hold. No entry has its item, since a negative one stands for an event of the log."""
    entry = np.zeros(1, ENTRY)
    entry[["item", "count", "rating", "hide_seconds", "habit"]] = 2**31 - 1, 1, np.nan, np.inf, 1
    return entry


ENTRY_LAYOUT = layout_of(_blank_entry())


@inline
def _write_row(layout: Layout, row: Words, keys: ItemKeys, out: Words, at: int) -> int:
    bitmap, count = at, len(layout.columns)
    at += (count + 31) >> 5
    for first in range(0, count, 32):
        bits = 0
        for place in range(first, min(first + 32, count)):
            word = row[layout.columns[place]]
            differs = word != layout.blank[place]
            if differs and layout.names_item[place]:
                key = keys[word] if word >= 0 else ~keys[~word]
                out[at], word = key, key >> 32
                at += 1
            out[at] = word
            at += differs
            bits |= differs << (place - first)
        out[bitmap + (first >> 5)] = bits
    return at


@inline
def _resolve(resolver: _Resolver, stored: int) -> int:
    key = stored if stored >= 0 else ~stored
    row = resolver.table.buckets[bucket_of(resolver.table, key)]
    if row != NONE and (resolver.takes_unnamed or resolver.table.is_named[row]):
        return int(row if stored >= 0 else ~row)
    resolver.missing[0] += 1
    resolver.missing[resolver.missing[0]] = key
    return NONE


@inline
def _read_row(layout: Layout, data: Words, at: int, end: int, resolver: _Resolver, row: Words) -> int:
    """Returns where the row ends, which is past `end` if the data is not of this layout."""
    bitmap, count = at, len(layout.columns)
    at += (count + 31) >> 5
    for place in range(count if at <= end else 0):
        word = layout.blank[place]
        if data[bitmap + (place >> 5)] >> (place & 31) & 1:
            at += 1 + layout.names_item[place]
            if at > end:
                break
            word = data[at - 1]
            if layout.names_item[place]:
                word = _resolve(resolver, (1 * word << 32) | (data[at - 2] & 0xFFFFFFFF))
        row[layout.columns[place]] = word
    return at


@kernel
def _pack(layout: Layout, rows: Words, chosen: Indices, keys: ItemKeys, out: Words, ends: ItemKeys) -> None:
    at, run = 0, len(chosen) // len(ends)
    for place, row in enumerate(chosen):
        ends[place // run] = at = _write_row(layout, rows[row], keys, out, at)


@kernel
def _unpack(layout: Layout, data: Words, resolver: _Resolver, rows: Words, chosen: Indices) -> int:
    at = 0
    for row in chosen:
        at = _read_row(layout, data, at, len(data), resolver, rows[row])
    return at if at == len(data) else _UNREADABLE


def pack(layout: Layout, rows: Records, chosen: Indices, names: ItemNames, run: int = 1) -> list[bytes]:
    """One value for each `run` of the chosen rows."""
    if not len(chosen):
        return []
    out, ends = np.empty(len(chosen) * _most_words(layout), np.int32), np.empty(len(chosen) // run, np.int64)
    _pack(layout, as_words(rows), np.asarray(chosen, np.int32), names.table.keys, out, ends)
    return _split(out, ends)


def unpack(
    layout: Layout, values: Sequence[bytes], rows: Records, chosen: Indices, names: ItemNames, admit: Admit
) -> None:
    """Read each value into its chosen row."""
    data, chosen = _joined(values), np.asarray(chosen, np.int32)
    _resolving(lambda resolver: _unpack(layout, data, resolver, as_words(rows), chosen), data, rows, names, admit)


class UserSource(NamedTuple):
    """Users in memory, and those of them to store. One with no row gets a bare header."""

    rows: Words
    blocks: Records
    entries: Words
    slots: Indices
    has_row: Mask
    ids: NDArray[np.uint8]
    id_lengths: Indices


@kernel
def _pack_users(
    layouts: tuple[Layout, Layout],
    users: UserSource,
    version: int,
    keys: ItemKeys,
    out: Words,
    out_bytes: NDArray[np.uint8],
    ends: ItemKeys,
) -> None:
    at = id_start = 0
    for place, slot in enumerate(users.slots):
        start, block, id_length = at, users.blocks[slot], users.id_lengths[place] * users.has_row[place]
        pages, further = divmod(block.length * users.has_row[place], PAGE_ENTRIES)
        at += HEADER_WORDS + (id_length + 3) // 4
        out[at - 1] = 0
        for byte in range(id_length):
            out_bytes[4 * (start + HEADER_WORDS) + byte] = users.ids[id_start + byte]
        id_start += users.id_lengths[place]
        if users.has_row[place]:
            at = _write_row(layouts[0], users.rows[slot], keys, out, at)
        for entry in range(further):
            at = _write_row(layouts[1], users.entries[block.start + pages * PAGE_ENTRIES + entry], keys, out, at)
        out[start], out[start + 1], out[start + 2] = version, pages | further << 16, id_length | (at - start) << 16
        ends[place] = at


def pack_users(layout: Layout, users: UserSource, version: int, names: ItemNames) -> list[bytes]:
    """Each user's record but for its details: a header, the id, the row, and the entries after the last full page."""
    further = int((users.blocks["length"][users.slots] % PAGE_ENTRIES).sum())
    size = len(users.slots) * (HEADER_WORDS + 1 + _most_words(layout)) + further * _most_words(ENTRY_LAYOUT)
    out, ends = np.empty(size + len(users.ids), np.int32), np.empty(len(users.slots), np.int64)
    _pack_users((layout, ENTRY_LAYOUT), users, version, names.table.keys, out, out.view(np.uint8), ends)
    return _split(out, ends)


class UnpackedUsers(NamedTuple):
    """For each record in turn. A row with no record's words in it is undefined."""

    rows: Records
    has_row: Mask
    entries: Records
    lengths: Indices


@kernel
def _unpack_users(
    layouts: tuple[Layout, Layout],
    data: Words,
    sizes: Indices,
    resolver: _Resolver,
    reads_entries: bool,
    out: UnpackedUsers,
) -> int:
    value = start = count = 0
    for user in range(len(out.lengths)):
        if value >= len(sizes) or sizes[value] < HEADER_WORDS:
            return _UNREADABLE
        pages, further = data[start + 1] & 0xFFFF, data[start + 1] >> 16
        at, end = start + HEADER_WORDS + ((data[start + 2] & 0xFFFF) + 3) // 4, start + (data[start + 2] >> 16)
        out.has_row[user], first = at < end, count
        if end > start + sizes[value] or value + pages * reads_entries >= len(sizes):
            return _UNREADABLE
        if at < end:
            at = _read_row(layouts[0], data, at, end, resolver, out.rows[user])
        start, value = start + sizes[value], value + 1
        for entry in range((pages * PAGE_ENTRIES + further) * reads_entries):
            if count == len(out.entries):
                return _UNREADABLE
            if entry < pages * PAGE_ENTRIES:
                start = _read_row(layouts[1], data, start, len(data), resolver, out.entries[count])
            else:
                at = _read_row(layouts[1], data, at, end, resolver, out.entries[count])
            # Those who admit no items have no use for the event log either, whose items are negative.
            count += resolver.takes_unnamed or out.entries[count, 0] >= 0
        value += pages * reads_entries
        out.lengths[user] = count - first
        if start > len(data) or at > end or (reads_entries and at < end):
            return _UNREADABLE
    return count


def unpack_users(
    layout: Layout, rows: Records, values: Sequence[bytes], names: ItemNames, admit: Admit, reads_entries: bool
) -> UnpackedUsers:
    """Fill `rows` from as many records. If it `reads_entries`, each record is followed by its pages."""
    data, sizes = _joined(values), np.array([len(value) >> 2 for value in values], np.int32)
    entries = np.empty(len(data) // 3 * reads_entries, ENTRY)
    out = UnpackedUsers(as_words(rows), np.empty(len(rows), bool), as_words(entries), np.empty(len(rows), np.int32))

    def read(resolver: _Resolver) -> int:
        return _unpack_users((layout, ENTRY_LAYOUT), data, sizes, resolver, reads_entries, out)

    return UnpackedUsers(rows, out.has_row, entries[: _resolving(read, data, rows, names, admit)], out.lengths)


class Unreadable(Unavailable):
    """Stored rows do not fit the model in memory."""


def _resolving(read: Callable[[_Resolver], int], data: Words, rows: Records, names: ItemNames, admit: Admit) -> int:
    missing = np.empty(len(data) // 2 + 1, np.int64)
    while True:
        missing[0] = 0
        if (result := read(_Resolver(names.table, admit is not None, missing))) == _UNREADABLE:
            raise Unreadable("The stored model was replaced while it was read. Try again.")
        if not (admit and missing[0]):
            break
        admit(np.unique(missing[1 : missing[0] + 1]))
    for name in _ITEM_FIELDS.keys() & (rows.dtype.names or ()) if missing[0] else ():
        if weights := _ITEM_FIELDS[name]:
            rows[weights][rows[name] == NONE] = 0
    return result


def _most_words(layout: Layout) -> int:
    return 2 * len(layout.columns) + 2


def _joined(values: Sequence[bytes]) -> Words:
    """Writable, since Numba compiles again for read-only arrays."""
    return np.frombuffer(bytearray().join(values), np.int32)


def _split(words: Words, ends: ItemKeys) -> list[bytes]:
    bounds = (4 * ends).tolist()
    data = words[: ends[-1] if bounds else 0].tobytes()
    return [data[start:end] for start, end in zip([0, *bounds], bounds, strict=False)]
