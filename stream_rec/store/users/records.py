"""A user in Redis: one record, and the full pages of a long history beside it."""

import secrets
import struct
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from stream_rec.model.batch import Indices, Mask, Records
from stream_rec.model.item_names import ItemNames
from stream_rec.model.state.history import PAGE_ENTRIES
from stream_rec.model.state.initial import blank_user
from stream_rec.model.state.rows import row_types
from stream_rec.model.state.users import UserTable
from stream_rec.settings import StoredSettings
from stream_rec.store import codec
from stream_rec.store.codec import Admit, UnpackedUsers
from stream_rec.store.commit.scripts import Scripts
from stream_rec.store.keys import shard_of

StoredUser = list[bytes]
"""The record, and then the pages."""

_HEADER = struct.Struct("<IHHHH")
ID_START = _HEADER.size


class Header(NamedTuple):
    version: int
    """Random, and new with each write."""
    pages: int
    further_entries: int
    id_bytes: int
    details_word: int


def header_of(record: bytes) -> Header:
    return Header._make(_HEADER.unpack_from(record))


def id_of(record: bytes) -> bytes:
    return record[ID_START : ID_START + header_of(record).id_bytes]


def details_of(record: bytes) -> bytes:
    return record[4 * header_of(record).details_word :]


def has_row(record: bytes) -> bool:
    return header_of(record).details_word > codec.HEADER_WORDS


def headers_of(records: Sequence[bytes]) -> Records:
    """`header_of` for many at once."""
    kind = np.dtype([(name, "<u4" if name == "version" else "<u2") for name in Header._fields])
    return np.frombuffer(b"".join([record[: _HEADER.size] for record in records]), kind)


def record_of_details(details: bytes) -> bytes:
    """For a user with no row. Empty if there is nothing to store."""
    return details and _HEADER.pack(new_version(), 0, 0, 0, codec.HEADER_WORDS) + details


def page_field(key: bytes, page: int) -> bytes:
    return b"%b%d" % (key, page)


def new_version() -> int:
    """Never 0, which stands for no record."""
    return secrets.randbelow(2**31 - 1) + 1


class UsersToWrite(NamedTuple):
    """Columns of equal length."""

    slots: Indices
    keys: Sequence[bytes]
    ids: Sequence[bytes]
    has_row: Mask
    details: Sequence[bytes]


class UserCodec:
    def __init__(self, settings: StoredSettings) -> None:
        self._dtype = row_types(settings)[0]
        self._layout = codec.layout_of(blank_user(self._dtype, settings))

    def unpack(self, users: Sequence[StoredUser], names: ItemNames, admit: Admit) -> UnpackedUsers:
        """Without `admit`, the histories lack their event logs, and any item that `names` does not know."""
        values = [value for user in users for value in user]
        return codec.unpack_users(self._layout, np.empty(len(users), self._dtype), values, names, admit, True)

    def unpack_rows(self, records: Sequence[bytes], names: ItemNames) -> Records:
        """For records that have a row."""
        return codec.unpack_users(self._layout, np.empty(len(records), self._dtype), records, names, None, False).rows

    def write(self, scripts: Scripts, table: UserTable, names: ItemNames, users: UsersToWrite, version: int) -> Mask:
        """Queue the records and the pages that changed. Returns who still has a record."""
        arena = table.histories.arena
        ids = np.frombuffer(bytearray().join(users.ids), np.uint8), np.fromiter(map(len, users.ids), np.int32)
        words = codec.as_words(table.rows), arena.blocks, codec.as_words(arena.entries)
        records = codec.pack_users(
            self._layout, codec.UserSource(*words, users.slots, users.has_row, *ids), version, names
        )
        exists = users.has_row.copy()
        for place in compress(range(len(records)), users.details):
            records[place] += users.details[place]
            exists[place] = True
        for place in np.flatnonzero(~exists).tolist():
            records[place] = b""
        _set_by_user(scripts, "users", users.keys, records)
        slots, numbers, entries, lengths = table.changed_pages(users.slots)
        if len(slots):
            key_of = dict(zip(users.slots.tolist(), users.keys, strict=True))
            fields = [
                page_field(key_of[slot], page) for slot, page in zip(slots.tolist(), numbers.tolist(), strict=True)
            ]
            everything = np.arange(len(entries), dtype=np.int32)
            full = iter(codec.pack(codec.ENTRY_LAYOUT, entries, everything, names, PAGE_ENTRIES))
            _set_by_user(scripts, "pages", fields, [next(full) if length else b"" for length in lengths.tolist()])
        return exists


def _set_by_user(scripts: Scripts, name: str, fields: Sequence[bytes], values: Sequence[bytes]) -> None:
    """Each field begins with its user's key."""
    shards = np.fromiter(map(shard_of, fields), np.uint8, len(fields))
    for shard in np.unique(shards).tolist():
        places, script = np.flatnonzero(shards == shard).tolist(), scripts[shard]
        script.set_fields(script.keys.named(name), [fields[at] for at in places], [values[at] for at in places])
