"""Storing a model that was trained offline, in place of the live one's rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.model.item_names import ItemKeys, ItemNames, attribute_tags, item_keys
from stream_rec.model.model import Model
from stream_rec.model.named_items import apply_entry, tags_of
from stream_rec.model.state.rows import NONE, ROW_TAGS
from stream_rec.store.admin.staged_rows import stage_items, stage_users
from stream_rec.store.admin.staging import Staging
from stream_rec.store.admin.stored_events import StoredEvents
from stream_rec.store.items.parts import are_deleted
from stream_rec.store.keys import HOME, SHARDS, ShardKeys
from stream_rec.store.users.records import UsersToWrite


class Trained(NamedTuple):
    """A model, the keys of its items and users in its order, and the ids of those that Redis may not know."""

    model: Model
    item_keys: ItemKeys
    user_keys: Sequence[bytes]
    new_item_ids: Sequence[str]
    new_user_ids: Mapping[bytes, str]


class Installer:
    """Use it while holding the lease. `live` must be as of the last commit. The model gains rows for the catalogue."""

    def __init__(self, staging: Staging, live: StoredEvents, trained: Trained) -> None:
        self._staging = staging
        self._live = live
        self._trained = trained
        self._model = trained.model
        self._names = ItemNames()
        self._names.admit(trained.item_keys)

    def stage(self) -> None:
        """All but the rows and the rolling errors stays as it is, offsets included."""
        self._staging.keep(self._kept)
        added = int(self._model.users["events"].sum() - self._live.events["count"].sum())
        with self._staging.step() as scripts:
            for script in map(scripts.__getitem__, range(SHARDS)):
                rings = map(script.keys.name_of, (script.keys.errors, script.keys.hits))
                script.call("HDEL", script.keys.counts, "users", "items", *rings)
            scripts[HOME].call("HINCRBY", scripts[HOME].keys.counts, "learned", added)
        order = self._carry_items()
        self._write_users()
        named = dict.fromkeys([*order, *np.flatnonzero(self._names.table.is_named).tolist()])
        stage_items(self._staging, self._model.item_table, self._names, np.fromiter(named, np.int32))

    def _kept(self, keys: ShardKeys) -> set[str]:
        replaced = {*keys.by_user, keys.names, keys.items, keys.errors, keys.hits}
        return set(keys.state(self._staging.manifest.settings)) - replaced

    def _carry_items(self) -> list[int]:
        """Returns the rows of the live items, in their order."""
        live, names, model, new_ids = self._live.item_cache, self._names, self._model, self._trained.new_item_ids
        stored = np.fromiter(sorted(live.items.by_id.values()), np.int32)
        rows = names.extend(live.items.stored_names(stored.tolist()))
        is_deleted = are_deleted(live.store, item_keys(new_ids))
        self._add_names((item_id for item_id, gone in zip(new_ids, is_deleted, strict=True) if not gone), ())
        # An item keeps its live count, which goes with its shard's offsets, and gains the events that the log added.
        in_histories = np.bincount(self._live.events["item"], self._live.events["count"], len(live.items))
        ours = names.find(live.items.table.keys[: len(live.items)])
        model.items["events"][ours[ours != NONE]] += (live.model.items["events"] - in_histories.astype(int))[
            ours != NONE
        ]
        self._add_names((), (tag for entry in live.catalog.values() for tag in tags_of(entry)))
        for row, entry in live.catalog.items():
            apply_entry(model, names, names.by_id[live.items.id(row)], entry)
        return list(rows.tolist())

    def _write_users(self) -> None:
        live, model, secret = self._live, self._model, self._staging.manifest.secret
        slots = {key: slot for slot, key in enumerate(self._trained.user_keys)}
        known = np.array([slots.setdefault(key, len(slots)) for key in live.user_keys], np.int32)
        model.reserve(len(slots), 0)
        for key, details in live.details.items():
            if details.attributes:
                self._add_names((), tags := attribute_tags(secret, details.attributes[0])[:ROW_TAGS])
                model.catalog.describe_user(slots[key], self._names.tags(tags))
        had_row, has_row = live.has_row, model.users["events"] > 0
        has_row[known[had_row]] = True  # Some have attributes or a sign-in, and no event.
        for name in ("partition_id", "signed_in_at"):
            model.users[name][known[had_row]] = live.rows[name][had_row]
        ids = dict(zip(live.user_keys, live.ids, strict=True))
        ids |= {key: user_id.encode() for key, user_id in self._trained.new_user_ids.items()}
        packed = {key: details.encode() for key, details in live.details.items()}
        own_ids, own_details = ([column.get(key, b"") for key in slots] for column in (ids, packed))
        users = UsersToWrite(np.arange(len(slots), dtype=np.int32), list(slots), own_ids, has_row, own_details)
        stage_users(self._staging, model.user_table, self._names, users)

    def _add_names(self, item_ids: Iterable[str], tags: Iterable[str]) -> None:
        self._names.extend(self._names.unknown(item_ids, tags))
        self._model.reserve(0, len(self._names))
