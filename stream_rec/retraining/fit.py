"""Training while consumers run, then catching up with them and taking the live model's place."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from stream_rec.config.model import ModelSettings
from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.logs.reader import Log
from stream_rec.logs.replay.segments import split_log
from stream_rec.model.batch import Indices, from_stored
from stream_rec.model.model import Model
from stream_rec.model.offline.batch_fit import Fitted, fit_model
from stream_rec.model.state.rows import STORED_EVENT
from stream_rec.retraining.event_frames import from_frame, to_frame, union, without
from stream_rec.store.admin.install import Installer
from stream_rec.store.admin.staging import staged
from stream_rec.store.admin.stored_events import StoredEvents, read_events
from stream_rec.store.commit.lease import CommitLease
from stream_rec.store.commit.log_segments import known_segments, queue_fitted
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.keys import user_key
from stream_rec.store.manifest import FORMAT, Manifest
from stream_rec.store.users.visitors import Hop, trace

Name = TypeVar("Name", bound=Hashable)


class Retrained(NamedTuple):
    events: int
    users: int
    items: int
    losses: list[float]


def check_replaceable(store: Store) -> None:
    if learned := read_figures(store).events_learned:
        raise StreamRecError(
            f"Redis at {store.address} holds a live model that has learned {learned:,} events. "
            "Pass --overwrite to replace it with one that is trained on those and on the log."
        )


class Retraining:
    """`manifest` is the one to store. Call `train`, and then `install`."""

    def __init__(self, store: Store, manifest: Manifest, log: Log | None) -> None:
        self._store = store
        self._manifest = manifest.model_copy(update={"format": FORMAT})
        self._replaced = store.manifest()
        self._log = log
        self._users: dict[bytes, int] = {}
        self._items: dict[str, int] = {}
        self._log_ids: dict[bytes, str] = {}
        self._log_users, self._log_events = np.zeros(0, np.int32), np.zeros(0, STORED_EVENT)
        if log:
            self._take_log(log)

    def train(self, epochs: int) -> Fitted:
        self._live = read_events(self._store)
        self._events = self._all_events()
        if self._events.is_empty():
            raise StreamRecError(
                f"Redis at {self._store.address} holds no events to train on. Give a log that has some."
            )
        settings = self._manifest.settings
        model_settings = ModelSettings(**settings.model_dump(include=set(ModelSettings.model_fields)))
        batch, details = from_stored(*from_frame(self._events))
        return fit_model(model_settings, settings.rating_scale, batch, epochs, details)

    def install(self, fitted: Fitted) -> Retrained:
        """Replace the live model with the fitted one. Consumers wait meanwhile."""
        store, lease, model = self._store, CommitLease(self._store), fitted.model
        with staged(store) as staging, lease.watching() as transaction:
            if _identity(store.manifest()) != _identity(self._replaced):
                raise Unavailable(
                    "The model or its settings were replaced during the fit. Nothing was changed. Try again."
                )
            with store.client() as client:
                if client.get(store.keys.head) != self._live.head:
                    self._catch_up(model)
            installer = Installer(store, staging, self._live, model, self._manifest)
            met = np.flatnonzero(model.items["events"])
            installer.stage(list(self._items), list(self._users), self._log_ids)
            if self._log:
                # So that a replay of this log sends nothing, and one of a longer log only the rest.
                split = split_log(self._log.row_hashes, known_segments(store), timed=bool(self._log.time_range))
                queue_fitted(transaction, store.keys, split.segments)
            events = int(self._events["count"].sum())
            installer.swap_in(lease, transaction, events - int(self._live.events["count"].sum()))
        return Retrained(events, int(np.count_nonzero(model.users["events"])), len(met), fitted.losses)

    def _catch_up(self, model: Model) -> None:
        """Learn the events that came during the training, and unlearn those that were erased or moved."""
        trained, self._live = self._events, read_events(self._store)
        self._events = self._all_events()
        batch, details = from_stored(*from_frame(without(self._events, trained)))
        model.learn(batch, details=details)
        losers = without(trained, self._events).select("user").unique()
        left = self._events.join(losers, on="user").partition_by("user", as_dict=True)
        for user in losers["user"]:
            model.replace_events(user, from_frame(left.get((user,), self._events.clear()))[1])
        # An event that was moved has now been learned twice.
        counts = np.bincount(self._events["item"], self._events["count"], len(model.items))
        model.items["events"], model.shared["events"] = counts, counts.sum()

    def _take_log(self, log: Log) -> None:
        batch, user_ids, item_ids = log.arrays()
        self._log_ids = {user_key(self._manifest.secret, user_id): user_id for user_id in user_ids}
        self._log_users = _numbered(self._users, self._log_ids)[batch.users]
        self._log_events = events = np.zeros(len(batch.users), STORED_EVENT)
        events["item"], events["count"], events["time"] = _numbered(self._items, item_ids)[batch.items], 1, batch.times
        events["rating"], events["weight"], events["hide_seconds"] = batch.ratings, batch.weights, batch.hide_seconds

    def _all_events(self) -> pl.DataFrame:
        live, stored = self._live, self._live.events.copy()
        rows, places = np.unique(stored["item"], return_inverse=True)
        stored["item"] = _numbered(self._items, map(live.items.id, rows.tolist()))[places]
        owners = self._log_owners(live)
        log = to_frame(owners[owners >= 0], self._log_events[owners >= 0])
        log_end = self._log_events["time"].max(initial=0)
        return union(log, to_frame(_numbered(self._users, live.user_keys)[live.owners], stored), log_end)

    def _log_owners(self, live: StoredEvents) -> Indices:
        """Each row's user after sign-ins, as consumers would find them, or -1 for an erased row."""
        owners, times = self._log_users.copy(), self._log_events["time"]
        affected = self._log_ids.keys() & (live.visitors.keys() | live.erased_at.keys())
        if not affected:
            return owners
        happened = times if self._log and self._log.time_range else np.zeros_like(times)
        by_user = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[by_user], np.arange(len(self._log_ids) + 1))
        for key in affected:
            places = by_user[starts[self._users[key]] : starts[self._users[key] + 1]]
            owners[places] = -1
            for hop in trace(live.visitors.get, times, Hop(key, places, None, None)):
                if not hop.leaves_by:
                    kept = hop.indices[happened[hop.indices] >= live.erased_at.get(hop.user, 0)]
                    owners[kept] = _numbered(self._users, [hop.user])
        return owners


def _identity(manifest: Manifest | None) -> object:
    return manifest and (manifest.secret, manifest.settings.model_dump())


def _numbered(numbers: dict[Name, int], names: Iterable[Name]) -> Indices:
    """Each name's number. A new name gets the next one."""
    return np.fromiter((numbers.setdefault(name, len(numbers)) for name in names), np.int32)
