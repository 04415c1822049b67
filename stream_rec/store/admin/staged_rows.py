"""Writing whole tables of items and users into a staged state."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from stream_rec.model.batch import Indices
from stream_rec.model.item_names import ItemNames
from stream_rec.model.state.items import ItemTable
from stream_rec.model.state.users import UserTable
from stream_rec.store.admin.staging import Staging
from stream_rec.store.commit.scripts import Scripts
from stream_rec.store.connection import CHUNK
from stream_rec.store.items import parts
from stream_rec.store.keys import shard_of
from stream_rec.store.users.records import UserCodec, UsersToWrite, new_version


def stage_items(staging: Staging, table: ItemTable, names: ItemNames, rows: Indices) -> None:
    """These named rows, in the order in which their items came, and the shared record."""
    codec = parts.ItemCodec(staging.manifest.settings)
    for start in range(0, len(rows), CHUNK):
        some = rows[start : start + CHUNK]
        keys, named = names.table.keys[some], enumerate(names.stored_names(some.tolist()), start)
        with staging.step() as scripts:
            groups = codec.pack(table.rows, some, np.ones((len(some), parts.GROUPS), bool), names)
            parts.write(scripts, attrgetter("items"), *groups)
            ordered = [parts.ordered_name(*each) for each in named]
            parts.write(scripts, attrgetter("names"), parts.numbers_of(keys, parts.NAME), ordered)
            _count(scripts, "items", parts.shards_of(keys).tolist(), list(map(names.is_item, some.tolist())))
    with staging.step() as scripts:
        shared = codec.pack_shared(table.shared, names)
        parts.write(scripts, attrgetter("items"), np.array([parts.SHARED_RECORD]), [shared])


def stage_users(staging: Staging, table: UserTable, names: ItemNames, users: UsersToWrite) -> None:
    codec = UserCodec(staging.manifest.settings)
    table.histories.arena.links["page_changed"] = True  # None of them is stored yet.
    for start in range(0, len(users.slots), CHUNK):
        some = UsersToWrite._make(column[start : start + CHUNK] for column in users)
        with staging.step() as scripts:
            codec.write(scripts, table, names, some, new_version())
            _count(scripts, "users", list(map(shard_of, some.keys)), some.has_row.tolist())


def _count(scripts: Scripts, name: str, shards: Sequence[int], counted: Sequence[bool]) -> None:
    for shard, count in enumerate(np.bincount(shards, counted).tolist()):
        if count:
            scripts[shard].call("HINCRBY", scripts[shard].keys.counts, name, int(count))
