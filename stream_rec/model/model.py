"""The model: its rows, and all that changes them. It knows users and items by index only."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.model.batch import EventBatch, EventDetails, Indices, Mask, Outcome, Records, canonical, from_stored
from stream_rec.model.kernel_args import new_scratch, new_tuning
from stream_rec.model.learner import State, learn_events
from stream_rec.model.ranking.negatives import new_pool
from stream_rec.model.ranking.ranks import new_score_buffers
from stream_rec.model.state import rows
from stream_rec.model.state.history import PAGE_ENTRIES as PAGE_ENTRIES
from stream_rec.model.state.history import Histories, events_in, item_entries
from stream_rec.model.state.initial import blank_item, blank_shared, blank_user, start_items
from stream_rec.model.state.journal import new_journal, touch_item
from stream_rec.model.state.merge import merge_items, merge_shared
from stream_rec.model.state.rows import as_bytes


class User(NamedTuple):
    row: Records
    """An array of one record."""
    history: Records
    """One entry for each item met, in the order of first meeting."""


def _grown(table: Records, used: int, wanted: int) -> Records:
    longer = rows.allocate(max(wanted, len(table) * 3 // 2), table.dtype)
    as_bytes(longer)[:used] = as_bytes(table)[:used]
    return longer


class Model:
    """One thread at a time may change a model. `users`, `items` and `shared` are the stored rows, byte for byte."""

    entry_dtype = rows.ENTRY
    users: Records
    _user_table: Records
    _histories: Histories

    def __init__(self, settings: ModelSettings, rating_scale: tuple[float, float]) -> None:
        self.settings, self.rating_scale = settings, rating_scale
        self.user_dtype, self.item_dtype = rows.row_types(settings)
        self.blank_user = blank_user(self.user_dtype, settings)
        self.blank_item_head = (
            blank_item(self.item_dtype, settings).view(np.uint8)[: rows.ITEM_HEAD.itemsize].view(rows.ITEM_HEAD)
        )
        self.tuning = new_tuning(settings, rating_scale)
        self.shared = blank_shared()
        self._stored_shared = self.shared.copy()
        self._pool = new_pool()
        self._scratch = new_scratch(settings)
        self._item_table = rows.allocate(2, self.item_dtype)
        start_items(self._item_table, 0, settings)
        self.items = self._item_table[:0]
        self.item_views = rows.item_views(self._item_table)
        self._journal = new_journal(self._item_table, None)
        self.drop_users()

    def reserve(self, users: int, items: int) -> None:
        """Have at least this many rows. `self.users` and `self.items` may be replaced."""
        if users > len(self._user_table):
            self._user_table = _grown(self._user_table, len(self.users), users)
            self._user_views = rows.user_views(self._user_table)
            self._histories.reserve(len(self._user_table))
        if users > len(self.users):
            as_bytes(self._user_table)[len(self.users) : users] = as_bytes(self.blank_user)
            self.users = self._user_table[:users]
        if items > len(self._item_table):
            self._item_table = _grown(self._item_table, max(len(self.items), 2), items)
            self.item_views = rows.item_views(self._item_table)
            self._journal = new_journal(self._item_table, self._journal)
        if items > len(self.items):
            if items > 2:
                start_items(self._item_table[:items], max(len(self.items), 2), self.settings)
            self.items = self._item_table[:items]

    def learn(self, batch: EventBatch, ranked: Mask | None = None, details: EventDetails | None = None) -> Outcome:
        """Predict each event and then learn it. Those marked in `ranked` are also ranked against every other item."""
        batch = canonical(batch)
        if len(batch.users):
            if min(batch.users.min(), batch.items.min()) < 0:
                raise IndexError("users and items are numbered from 0")
            self.reserve(int(batch.users.max()) + 1, int(batch.items.max()) + 1)
        return self._run(self._state(), self._histories, batch, details, ranked, updates_items=True)

    def folded(self, user: User, batch: EventBatch) -> User:
        """The user after these events, whoever they name. The model stays as it is, and unknown items are skipped."""
        batch = canonical(batch)
        known = (batch.items >= 0) & (batch.items < len(self.items))
        batch = EventBatch(*(column[known] for column in batch))  # type: ignore[arg-type]
        table = np.repeat(np.atleast_1d(user.row), 2)
        histories = Histories(self.settings.history_length)
        histories.reserve(1)
        histories.replace(0, user.history)
        state = self._state()._replace(
            users=rows.user_views(table), pool=new_pool(), scratch=new_scratch(self.settings)
        )
        self._run(state, histories, batch._replace(users=np.zeros_like(batch.users)), None, None, updates_items=False)
        return User(table[:1], item_entries(histories.of(0)))

    def _state(self) -> State:
        return State(
            self._user_views,
            self.item_views,
            self._histories.arena,
            self._journal,
            self.shared,
            self.tuning,
            self._pool,
            self._scratch,
            len(self.items),
        )

    def _run(
        self,
        state: State,
        histories: Histories,
        batch: EventBatch,
        details: EventDetails | None,
        ranked: Mask | None,
        updates_items: bool,
    ) -> Outcome:
        count = len(batch.users)
        buffers = new_score_buffers(self.settings.ranking_factors, 0 if ranked is None else len(self.items))
        ranked = np.zeros(count, bool) if ranked is None else np.require(ranked, bool, ("C", "A", "W"))
        details = details or EventDetails(np.ones(count, np.uint32), np.zeros(count, np.uint16))
        if any(column.shape != (count,) for column in (ranked, *details)):
            raise ValueError("`ranked` and `details` must have one value for each event")
        predicted, ranks = np.full((2, count), np.nan, np.float32), np.zeros((2, count), np.int32)
        outcome = Outcome(predicted[0], predicted[1], ranks[0], ranks[1])
        histories.make_room(batch.users, np.ones(count, np.int32))
        done = 0
        while True:
            state = state._replace(arena=histories.arena)
            done = learn_events(state, batch, details, ranked, outcome, done, updates_items, buffers)
            if done == count:
                return outcome
            if histories.unblock(user := int(batch.users[done])):
                state.users.head["stale_events"][user] = self.settings.history_length

    # Copies

    def to_arrays(self) -> dict[str, Records]:
        """All that `load_arrays` needs to go on exactly as this model would."""
        entries, lengths = self.stored_histories()
        tables = {"users": self.users, "items": self.items, "shared": self.shared, "pool": self._pool}
        return tables | {"entries": entries, "lengths": lengths}

    def load_arrays(self, arrays: Mapping[str, Records]) -> None:
        """Fill a new model."""
        if any(arrays[name].dtype != own.dtype for name, own in self.to_arrays().items()):
            raise ValueError("the arrays are not those of a model with these settings")
        users, items = arrays["users"], arrays["items"]
        self.rebase(np.arange(len(items), dtype=np.int32), items)
        self.rebase_shared(arrays["shared"])
        self.load_users(np.arange(len(users), dtype=np.int32), users, arrays["entries"], arrays["lengths"])
        self._pool[:] = arrays["pool"]

    def __reduce__(self) -> tuple[Any, ...]:
        # Kernels work on views of the tables, which a plain copy would turn into separate arrays.
        return Model, (self.settings, self.rating_scale), self.to_arrays()

    __setstate__ = load_arrays

    # The catalogue

    def describe_item(self, item: int, tags: Sequence[int]) -> None:
        """List the item, even if it was forgotten, and let it start from its tags."""
        chosen = self._admit_tags(tags)
        row = self._change(item)
        if row["events"] == 0:
            self.shared["waiting"] += int(row["kind"] != rows.CATALOGUED)
            if len(tags):
                row["target"] = self.items["target"][chosen[chosen != rows.NONE]].mean(axis=0)
        row["kind"], row["tags"] = rows.CATALOGUED, chosen

    def describe_user(self, user: int, tags: Sequence[int]) -> None:
        self.reserve(user + 1, 0)
        self.users["tags"][user] = self._admit_tags(tags)

    def forget_item(self, item: int) -> None:
        """Keep the item out of every list until it is described again."""
        row = self._change(item)
        self.shared["waiting"] -= int(row["events"] == 0 and row["kind"] == rows.CATALOGUED)
        row["kind"] = rows.FORGOTTEN

    def _admit_tags(self, tags: Sequence[int]) -> Indices:
        self.reserve(0, max(tags, default=-1) + 1)
        for tag in tags:
            if self.items["kind"][tag] != rows.TAG:
                row = self._change(tag)
                row["kind"], row["factors"] = rows.TAG, 0
        return np.array([*tags, *[rows.NONE] * rows.ROW_TAGS][: rows.ROW_TAGS], np.int32)

    def _change(self, item: int) -> rows.Record:
        self.reserve(0, item + 1)
        touch_item(self._journal, int(item))
        return self.items[item]

    # Users

    def user(self, slot: int) -> User:
        """A copy."""
        return User(self.users[slot : slot + 1].copy(), item_entries(self._histories.of(slot)))

    def stored_histories(self) -> tuple[Records, Indices]:
        """A copy of every user's history with its event log, end to end, and their lengths."""
        return self._histories.end_to_end(len(self.users))

    def histories(self) -> tuple[Records, Indices]:
        """The same with one entry for each item."""
        entries, lengths = self.stored_histories()
        return item_entries(entries), lengths - self._histories.arena.blocks["logged"][: len(lengths)]

    def events_of(self, user: int) -> Records:
        """The events behind the user's history, as records of `STORED_EVENT`."""
        entries = self._histories.of(user)
        return events_in(entries, np.array([len(entries)], np.int32))[1]

    def absorb(self, user: int, events: Records) -> None:
        """Add stored events to a user's. The items have learned from them already, and stay as they are."""
        self.reserve(user + 1, int(events["item"].max(initial=-1)) + 1)
        in_order = events[np.argsort(events["time"], kind="stable")]
        batch, details = from_stored(np.full(len(events), user, np.int32), in_order)
        self._run(self._state(), self._histories, canonical(batch), details, None, updates_items=False)

    def replace_events(self, user: int, events: Records) -> None:
        """Learn the user afresh from these events alone, so that the others leave no trace in their row."""
        kept = self.users[["tags", "source"]][user : user + 1].copy()
        self.forget_user(user)
        self.users[["tags", "source"]][user : user + 1] = kept
        if len(events):
            self.absorb(user, events)

    def forget_user(self, user: int) -> None:
        self.reserve(user + 1, 0)
        self.users[user] = self.blank_user[0]
        self._histories.replace(user, np.zeros(0, rows.ENTRY))

    def load_users(self, slots: Indices, user_rows: Records, entries: Records, lengths: Indices) -> None:
        """Put stored users in these slots. `entries` holds all their histories end to end."""
        slots, lengths = np.array(slots, np.int32), np.array(lengths, np.int32)
        named = (entries["item"], user_rows["recent"], user_rows["tags"])
        self.reserve(int(slots.max(initial=-1)) + 1, max(int(items.max(initial=-1)) for items in named) + 1)
        as_bytes(self.users)[slots] = as_bytes(np.ascontiguousarray(user_rows))
        self._histories.load(slots, entries, lengths)

    def drop_users(self) -> None:
        """Empty the user cache and free its memory."""
        self._user_table = rows.allocate(2, self.user_dtype)
        self.users = self._user_table[:0]
        self._user_views = rows.user_views(self._user_table)
        self._histories = Histories(self.settings.history_length)
        self._histories.reserve(2)

    @property
    def user_bytes(self) -> int:
        """The memory that cached users hold."""
        return self.users.nbytes + self._histories.bytes_used

    def changed_histories(self, slots: Indices) -> tuple[Indices, Indices, Records, Indices]:
        """Slots, page numbers, entries and lengths of the pages changed since the last call. An empty page is gone."""
        return self._histories.take_changes(np.asarray(slots, np.int32))

    # The journal

    def keep_journal(self) -> None:
        """From now on, save each item's row before its first change."""
        self._journal.length[0] = max(self._journal.length[0], 0)
        self.settle()

    def changed_items(self) -> Indices:
        return self._journal.items[: max(self._journal.length[0], 0)].copy()

    def stored_rows(self, items: Indices) -> Records:
        """A copy of these rows without our changes since `settle`."""
        stored, places = as_bytes(self.items)[items], self._journal.places[items]
        stored[places > 0] = self._journal.saved.view(np.uint8)[places[places > 0] - 1]
        return stored.view(self.item_dtype)[:, 0]

    def settle(self) -> None:
        """The changes are stored: empty the journal."""
        self._journal.places[self.changed_items()] = 0
        self._journal.length[0] = min(self._journal.length[0], 0)
        self._stored_shared = self.shared.copy()

    def roll_back(self) -> None:
        """Undo the changes to the items and the shared state since `settle`."""
        changed = self.changed_items()
        self._journal.rows[changed] = self._journal.saved[: len(changed)]
        self.shared[:] = self._stored_shared
        self._pool = new_pool()  # It may name items that were never stored.
        self.settle()

    def rebase(self, items: Indices, stored_rows: Records) -> None:
        """Take rows that another consumer stored, and keep our own changes on top of them."""
        items, stored = np.asarray(items, np.int32), as_bytes(np.ascontiguousarray(stored_rows))
        self.reserve(0, int(max(items.max(initial=-1), stored_rows["tags"].max(initial=-1))) + 1)
        table, saved = as_bytes(self.items), self._journal.saved.view(np.uint8)
        places = self._journal.places[items] - 1
        untouched = places < 0
        table[items[untouched]] = stored[untouched]
        if untouched.all():
            return
        items, places, stored = items[~untouched], places[~untouched], stored[~untouched]
        ours, base = table[items], saved[places]
        we_changed, they_changed = (ours != base).any(axis=1), (stored != base).any(axis=1)
        table[items[~we_changed]] = stored[~we_changed]
        if (both := we_changed & they_changed).any():
            versions = (version[both].view(self.item_dtype)[:, 0] for version in (ours, base, stored))
            table[items[both]] = as_bytes(merge_items(*versions))
        saved[places] = stored

    def rebase_shared(self, stored: Records) -> None:
        stored, base = np.atleast_1d(stored).copy(), self._stored_shared
        if self._journal.length[0] < 0 or self.shared.tobytes() == base.tobytes():
            self.shared[:] = stored
        elif stored.tobytes() != base.tobytes():
            self.shared[:] = merge_shared(self.shared, base, stored)
        self._stored_shared = stored
