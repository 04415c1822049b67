"""Training while consumers run, then catching up with them and taking the live model's place."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from stream_rec.config.model import ModelSettings
from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.logs.reader import Log
from stream_rec.logs.replay.segments import split_log
from stream_rec.model.batch import Indices, Records, from_stored, to_stored
from stream_rec.model.item_names import item_keys
from stream_rec.model.model import Model
from stream_rec.model.offline.batch_fit import Fitted, fit_model
from stream_rec.model.state.rows import STORED_EVENT
from stream_rec.retraining.event_frames import from_frame, not_among, to_frame, union, without
from stream_rec.retraining.unread import UnreadEvent, unread_events
from stream_rec.store.admin.install import Installer, Trained
from stream_rec.store.admin.staging import staged
from stream_rec.store.admin.stored_events import all_heads, read_events
from stream_rec.store.commit.log_segments import LogSegment, known_segments, queue_fitted
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.keys import HOME, user_key
from stream_rec.store.manifest import Manifest
from stream_rec.store.users.visitors import Hop, after_erasure, trace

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
        self._manifest = manifest
        self._replaced = store.manifest()
        self._log = log
        self._users: dict[bytes, int] = {}
        self._items: dict[int, int] = {}
        """Both by key."""
        self._log_items: dict[str, int] = {}
        self._log_ids: dict[bytes, str] = {}
        self._log_users, self._log_events = np.zeros(0, np.int32), np.zeros(0, STORED_EVENT)
        self._unread: list[UnreadEvent] = []
        if log:
            self._take_log(log)

    def train(self, epochs: int) -> Fitted:
        if self._log:
            self._unread = self._read_topic(self._log)
        self._live = read_events(self._store)
        self._events = self._all_events()
        if self._events.is_empty() and self._unread:
            raise StreamRecError("Every row of the log is waiting on the topic. Start a consumer, and then run `fit`.")
        if self._events.is_empty():
            raise StreamRecError(
                f"Redis at {self._store.address} holds no events to train on. Give a log that has some."
            )
        settings = self._manifest.settings
        model_settings = ModelSettings(**settings.model_dump(include=set(ModelSettings.model_fields)))
        batch, details = from_stored(*from_frame(self._events))
        return fit_model(model_settings, settings.rating_scale, batch, epochs, details, self._terms())

    def _terms(self) -> dict[int, bytes]:
        """Of the items that have events, so that the reranker learns what content is worth."""
        cache = self._live.item_cache
        keys = cache.items.table.keys[list(cache.catalog)].tolist()
        entries = zip(keys, cache.catalog.values(), strict=True)
        return {self._items[key]: entry.terms for key, entry in entries if key in self._items}

    def install(self, fitted: Fitted) -> Retrained:
        """Replace the live model with the fitted one. Consumers wait meanwhile."""
        store, model = self._store, fitted.model
        with staged(store, self._manifest) as staging, staging.lease.held():
            if _identity(store.manifest()) != _identity(self._replaced):
                raise Unavailable(
                    "The model or its settings were replaced during the fit. Nothing was changed. Try again."
                )
            if all_heads(store) != self._live.heads:
                self._catch_up(model)
            users, items = (int(np.count_nonzero(rows["events"])) for rows in (model.users, model.items))
            keys = np.fromiter(self._items, np.int64), list(self._users)
            Installer(staging, self._live, Trained(model, *keys, list(self._log_items), self._log_ids)).stage()
            if self._log:
                # So that a replay of this log sends nothing, and one of a longer log only the rest.
                with staging.step() as scripts:
                    queue_fitted(scripts[HOME], self._segments(self._log))
            staging.swap_in(self._live.heads)
        return Retrained(int(self._events["count"].sum()), users, items, fitted.losses)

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
        batch, user_ids, item_ids = log.arrays(signed_in=True)
        self._log_ids = {user_key(self._manifest.secret, user_id): user_id for user_id in user_ids}
        self._log_users = _numbered(self._users, self._log_ids)[batch.users]
        self._log_events = events = np.zeros(len(batch.users), STORED_EVENT)
        items = _numbered(self._items, item_keys(item_ids).tolist())
        self._log_items = dict(zip(item_ids, items.tolist(), strict=True))
        to_stored(batch._replace(items=items[batch.items]), events)

    def _segments(self, log: Log) -> list[LogSegment]:
        return split_log(log.row_hashes, known_segments(self._store), timed=bool(log.time_range)).segments

    def _read_topic(self, log: Log) -> list[UnreadEvent]:
        """Those unread events that name a user and an item of the log."""
        fitted, user_ids = {segment.digest for segment in self._segments(log)}, set(self._log_ids.values())
        found = unread_events(self._store.settings, self._manifest.settings, self._store.offsets(), fitted)
        return [event for event in found if event.user_id in user_ids and event.item_id in self._log_items]

    def _rows_to_fit(self, log_end: float) -> tuple[Indices, Records]:
        """The log's users and events, without those that consumers have yet to learn from the topic."""
        offsets = self._store.offsets()
        unread = [event for event in self._unread if event.offset >= offsets.get(event.partition, 0)]
        if not unread:
            return self._log_users, self._log_events
        users = _numbered(self._users, (user_key(self._manifest.secret, event.user_id) for event in unread))
        events = np.zeros(len(unread), STORED_EVENT)
        events["item"], events["count"] = [self._log_items[event.item_id] for event in unread], 1
        for name in ("rating", "weight", "time"):
            events[name] = [getattr(event, name) for event in unread]
        return from_frame(not_among(to_frame(self._log_users, self._log_events), to_frame(users, events), log_end))

    def _all_events(self) -> pl.DataFrame:
        live, stored = self._live, self._live.events.copy()
        items, places = np.unique(stored["item"], return_inverse=True)
        stored["item"] = _numbered(self._items, live.item_cache.items.table.keys[items].tolist())[places]
        log_end = self._log_events["time"].max(initial=0)
        users, rows = self._rows_to_fit(log_end)
        owners = self._owners(users, rows["time"])
        log = to_frame(owners[owners >= 0], rows[owners >= 0])
        return union(log, to_frame(_numbered(self._users, live.user_keys)[live.owners], stored), log_end)

    def _owners(self, users: Indices, times: Records) -> Indices:
        """Each row's user after sign-ins, as consumers would find them, or -1 for an erased row."""
        live, owners = self._live, users.copy()
        visitors = {key: details.visitor for key, details in live.details.items() if details.visitor}
        erased_at = {key: details.erased_at for key, details in live.details.items() if details.erased_at}
        affected = self._log_ids.keys() & (visitors.keys() | erased_at.keys())
        if not affected:
            return owners
        happened = times if self._log and self._log.time_range else np.zeros_like(times)
        by_user = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[by_user], np.arange(len(self._log_ids) + 1))
        for key in affected:
            places = by_user[starts[self._users[key]] : starts[self._users[key] + 1]]
            owners[places] = -1
            for hop in trace(visitors.get, times, Hop(key, places, None, None)):
                if not hop.leaves_by:
                    kept = after_erasure(hop, happened, erased_at.get(hop.user, 0)).indices
                    owners[kept] = _numbered(self._users, [hop.user])
        return owners


def _identity(manifest: Manifest | None) -> object:
    return manifest and (manifest.secret, manifest.settings.model_dump())


def _numbered(numbers: dict[Name, int], names: Iterable[Name]) -> Indices:
    """Each name's number. A new name gets the next one."""
    return np.fromiter((numbers.setdefault(name, len(numbers)) for name in names), np.int32)
