"""Storing a model that was trained offline, in place of the live one's rows."""

import json
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.model.item_names import ItemNames, attribute_tags, category_tags
from stream_rec.model.model import Model
from stream_rec.model.named_items import apply_entry
from stream_rec.model.state.rows import USER_HEAD
from stream_rec.store.admin.staging import Staging
from stream_rec.store.admin.stored_events import StoredEvents
from stream_rec.store.commit.lease import CommitLease
from stream_rec.store.connection import CHUNK, RedisClient, Store
from stream_rec.store.figures import totals
from stream_rec.store.items import field_groups
from stream_rec.store.manifest import Manifest
from stream_rec.store.packing import set_fields, unpack
from stream_rec.store.reading import read_fields
from stream_rec.store.users.cache import write_users


class Installer:
    """Use it while holding the lease. `live` must be as of the last commit. The model gains rows for the catalogue."""

    def __init__(self, store: Store, staging: Staging, live: StoredEvents, model: Model, manifest: Manifest) -> None:
        self._store = store
        self._staging = staging
        self._live = live
        self._model = model
        self._manifest = manifest
        self._table = ItemNames()
        self._listed = 0

    def stage(self, item_ids: Sequence[str], user_keys: Sequence[bytes], new_ids: Mapping[bytes, str]) -> None:
        """The model's items and users, in its order, and the ids of any users that Redis may not know."""
        keys = self._staging.keys
        self._add_names(item_ids, ())
        # Visitors' held events refer to items by the live model's row numbers, so those items need rows too.
        held = (item for visitor in self._live.visitors.values() for item in visitor.held["item"].tolist())
        self._add_names(list(map(self._live.items.id, held)), ())
        self._carry_catalog()
        self._write_users(user_keys, new_ids)
        everything = np.arange(len(self._table), dtype=np.int32)
        for numbers, values in field_groups.to_write(self._model, everything, only_changed=False):
            with self._staging.step() as step:
                set_fields(step, keys.items, numbers.tolist(), values)
        with self._staging.step() as step:
            step.set(keys.manifest, self._manifest.model_dump_json()).set(keys.shared, self._model.shared.tobytes())

    def swap_in(self, lease: CommitLease, transaction: RedisClient, added_events: int) -> None:
        """Replace the rows and the rolling errors. All else stays, offsets included."""
        keys = self._store.keys
        for key, visitor in self._live.visitors.items():
            if len(visitor.held):
                visitor.held["item"] = [self._table.by_id[self._live.items.id(item)] for item in visitor.held["item"]]
                transaction.hset(keys.visitors, key, visitor.encode())
        transaction.hincrby(keys.counts, "learned", added_events).hset(keys.counts, "items", self._listed)
        totals.clear_rings(transaction, keys)
        replaced = {keys.manifest, keys.shared, keys.names, *keys.by_item, keys.users, keys.user_ids}
        kept = {*keys.state, *keys.all_event_ids(self._manifest.settings)} - replaced
        self._staging.swap_in(lease, transaction, keep=kept)

    def _add_names(self, item_ids: Iterable[str], tags: Iterable[str]) -> None:
        new_items, new_tags = self._table.unknown(item_ids, tags)
        names = new_items + new_tags
        self._table.extend(names)
        self._model.reserve(0, len(self._table))
        self._listed += len(new_items)
        for start in range(0, len(names), CHUNK):
            with self._staging.step() as step:
                step.rpush(self._staging.keys.names, *names[start : start + CHUNK])

    def _carry_catalog(self) -> None:
        """The live catalogue goes by the live model's row numbers, which are not ours."""
        live, keys, table = self._store.keys, self._staging.keys, self._table
        deleted: set[str] = set()
        for chunk in self._store.scan(live.catalog):
            entries = {self._live.items.id(int(index)): CatalogEntry.parse(text) for index, text in chunk.items()}
            self._add_names(entries, category_tags(name for entry in entries.values() for name in entry.categories))
            for item_id, entry in entries.items():
                apply_entry(self._model, table, table.by_id[item_id], entry)
            deleted |= {item_id for item_id, entry in entries.items() if entry.deleted}
            rows, stamps = (
                [table.by_id[item_id] for item_id in entries],
                read_fields(self._store, live.catalog_stamps, list(chunk)),
            )
            with self._staging.step() as step:
                set_fields(step, keys.catalog, rows, list(chunk.values()))
                set_fields(step, keys.catalog_stamps, rows, stamps)
        self._listed -= len(deleted)

    def _write_users(self, user_keys: Sequence[bytes], new_ids: Mapping[bytes, str]) -> None:
        live, keys, model = self._store.keys, self._staging.keys, self._model
        slots = {key: slot for slot, key in enumerate(user_keys)}
        ids = {key: user_id for chunk in self._store.scan(live.user_ids) for key, user_id in chunk.items()}
        known = {slots.setdefault(key, len(slots)) for key in ids}  # Some have attributes or a sign-in, and no event.
        model.reserve(len(slots), 0)
        for chunk in self._store.scan(live.attributes):
            tags = {key: attribute_tags(self._manifest.secret, json.loads(text)) for key, text in chunk.items()}
            self._add_names((), [tag for own in tags.values() for tag in own])
            for key, own in tags.items():
                model.catalog.describe_user(slots[key], self._table.tags(own))
        # Only a row's head is read, since the live model may have other dimensions.
        for chunk in self._store.scan(live.users):
            heads = {slots[key]: row[: USER_HEAD.itemsize] for key, row in chunk.items() if key in slots}
            for name in ("partition_id", "is_account"):
                model.users[name][list(heads)] = unpack(heads.values(), USER_HEAD)[name]
        ids |= {key: user_id.encode() for key, user_id in new_ids.items()}
        by_slot = list(slots)
        written = np.union1d(np.flatnonzero(model.users["events"]), list(known)).astype(np.int32)
        for start in range(0, len(written), CHUNK):
            some = written[start : start + CHUNK]
            fields = [by_slot[slot] for slot in some.tolist()]
            with self._staging.step() as step:
                set_fields(step, keys.user_ids, fields, list(map(ids.get, fields)))
                write_users(step, keys, model, some, by_slot)
