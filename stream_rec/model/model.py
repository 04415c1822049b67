"""The model: its two tables, and learning events into them. It knows users and items by number only."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.model.batch import EventBatch, EventDetails, Indices, Mask, Outcome, Records, canonical, from_stored
from stream_rec.model.content.index import ContentIndex
from stream_rec.model.kernel_args import ModelArrays, new_params, new_scratch
from stream_rec.model.learner import LearningRun, learn_events
from stream_rec.model.ranking.baskets import learning_order
from stream_rec.model.ranking.negatives import new_pool
from stream_rec.model.reranking.ranks import new_score_buffers
from stream_rec.model.reranking.workspace import Workspace, new_workspace
from stream_rec.model.state.catalog import ModelCatalog
from stream_rec.model.state.changes import ItemChanges
from stream_rec.model.state.history import Histories, item_entries
from stream_rec.model.state.items import ItemTable
from stream_rec.model.state.rows import user_views
from stream_rec.model.state.users import User, UserTable


class Model:
    """One thread at a time may change a model."""

    def __init__(self, settings: ModelSettings, rating_scale: tuple[float, float]) -> None:
        self.settings, self.rating_scale = settings, rating_scale
        self.params = new_params(settings, rating_scale)
        self.user_table, self.item_table = UserTable(settings), ItemTable(settings)
        self.catalog = ModelCatalog(self.user_table, self.item_table)
        self.changes = ItemChanges(self.item_table)
        self.content = ContentIndex()
        self._pool = new_pool()
        self._scratch = new_scratch(settings)
        self._workspace = new_workspace(0)
        self._stand_in = user_views(np.repeat(self.user_table.blank, 2))

    @property
    def users(self) -> Records:
        return self.user_table.rows

    @property
    def items(self) -> Records:
        return self.item_table.rows

    @property
    def shared(self) -> Records:
        return self.item_table.shared

    def user(self, slot: int) -> User:
        return self.user_table.get(slot)

    def workspace(self) -> Workspace:
        if len(self._workspace.notes) < len(self.items):
            self._workspace = new_workspace(len(self.items) * 3 // 2, self._workspace)
        return self._workspace

    def reserve(self, users: int, items: int) -> None:
        """Have at least this many rows."""
        self.user_table.reserve(users)
        self.item_table.reserve(items)

    def load_users(self, slots: Indices, user_rows: Records, entries: Records, lengths: Indices) -> None:
        """`UserTable.load`, with a row for every item that these users name."""
        named = (entries["item"], user_rows["recent"], user_rows["basket"], user_rows["tags"])
        self.item_table.reserve(max(int(items.max(initial=-1)) for items in named) + 1)
        self.user_table.load(slots, user_rows, entries, lengths)

    def learn(
        self,
        batch: EventBatch,
        ranked: Mask | None = None,
        details: EventDetails | None = None,
        ranks_met: bool = False,
        updates_items: bool = True,
    ) -> Outcome:
        """Predict each event and then learn it. Those marked in `ranked` are also looked up in their user's list.

        With `ranks_met` that is the default list, and otherwise the list of the items that the user has not met.
        """
        batch = canonical(batch)
        if len(batch.users):
            if min(batch.users.min(), batch.items.min()) < 0:
                raise IndexError("users and items are numbered from 0")
            self.reserve(int(batch.users.max()) + 1, int(batch.items.max()) + 1)
        run = self._new_run(batch, details, ranked, updates_items)._replace(ranks_met=ranks_met)
        self._learn(self._arrays(), self.user_table.histories, run)
        return run.outcome

    def folded(self, user: User, batch: EventBatch) -> User:
        """A copy of the user after these events, whose user column is ignored.

        The model is unchanged, and unknown items are skipped.
        """
        batch = canonical(batch)
        known = (batch.items >= 0) & (batch.items < len(self.items))
        batch = EventBatch._make(column[known] for column in batch._replace(users=np.zeros_like(batch.users)))
        table = np.repeat(np.atleast_1d(user.row), 2)
        histories = Histories(self.settings.history_length)
        histories.reserve(1)
        histories.replace(0, user.history)
        arrays = self._arrays()._replace(users=user_views(table), pool=new_pool(), scratch=new_scratch(self.settings))
        self._learn(arrays, histories, self._new_run(batch, None, None, updates_items=False))
        return User(table[:1], item_entries(histories.of(0)))

    def absorb(self, user: int, events: Records) -> None:
        """Add stored events to a user's. The items have learned from them already, and stay as they are."""
        self.reserve(user + 1, 0)
        in_order = events[np.argsort(events["time"], kind="stable")]
        batch, details = from_stored(np.full(len(events), user, np.int32), in_order)
        self.learn(batch, details=details, updates_items=False)

    def replace_events(self, user: int, events: Records) -> None:
        """Learn the user afresh from these events alone, so that the others leave no trace in their row."""
        kept = self.users[["tags", "partition_id", "signed_in_at"]][user : user + 1].copy()
        self.user_table.forget(user)
        self.users[["tags", "partition_id", "signed_in_at"]][user : user + 1] = kept
        if len(events):
            self.absorb(user, events)

    def roll_back(self) -> None:
        """Undo the changes to the items since they were last stored."""
        self.changes.roll_back()
        self._pool = new_pool()  # It may name items that were never stored.

    def to_arrays(self) -> dict[str, Records]:
        """All that `load_arrays` needs to go on exactly as this model would."""
        entries, lengths = self.user_table.stored_histories()
        tables = {"users": self.users, "items": self.items, "shared": self.shared, "pool": self._pool}
        return tables | {"entries": entries, "lengths": lengths} | self.content.to_arrays()

    def load_arrays(self, arrays: Mapping[str, Records]) -> None:
        """Fill a new model."""
        if any(arrays[name].dtype != own.dtype for name, own in self.to_arrays().items()):
            raise ValueError("the arrays are not those of a model with these settings")
        users, items = arrays["users"], arrays["items"]
        self.changes.rebase(np.arange(len(items), dtype=np.int32), items)
        self.changes.rebase_shared(arrays["shared"])
        self.load_users(np.arange(len(users), dtype=np.int32), users, arrays["entries"], arrays["lengths"])
        self._pool[:] = arrays["pool"]
        self.content.load_arrays(arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        # Kernels work on views of the tables, which a plain copy would turn into separate arrays.
        return Model, (self.settings, self.rating_scale), self.to_arrays()

    __setstate__ = load_arrays

    def _arrays(self) -> ModelArrays:
        users, items = self.user_table, self.item_table
        return ModelArrays(
            users.views,
            items.views,
            users.histories.arena,
            items.journal,
            items.shared,
            self.params,
            self._pool,
            self._scratch,
            self.content.arrays(),
            self.workspace(),
            self._stand_in,
            len(items.rows),
        )

    def _new_run(
        self, batch: EventBatch, details: EventDetails | None, ranked: Mask | None, updates_items: bool
    ) -> LearningRun:
        count = len(batch.users)
        buffers = new_score_buffers(self.settings.ranking_factors, 0 if ranked is None else len(self.items))
        ranked = np.zeros(count, bool) if ranked is None else np.require(ranked, bool, ("C", "A", "W"))
        details = details or EventDetails(np.ones(count, np.uint32), np.zeros(count, np.uint16))
        if any(column.shape != (count,) for column in (ranked, *details)):
            raise ValueError("`ranked` and `details` must have one value for each event")
        predicted, ranks = np.full((2, count), np.nan, np.float32), np.zeros((2, count), np.int32)
        return LearningRun(
            batch,
            details,
            learning_order(batch),
            ranked,
            False,
            Outcome(predicted[0], predicted[1], ranks[0], ranks[1]),
            buffers,
            updates_items,
        )

    def _learn(self, arrays: ModelArrays, histories: Histories, run: LearningRun) -> None:
        """Kernels cannot allocate, so the learner stops whenever a history needs more room."""
        users, done = run.batch.users, 0
        histories.make_room(users, np.ones(len(users), np.int32))
        while (done := learn_events(arrays._replace(arena=histories.arena), run, done)) < len(users):
            if histories.unblock(user := int(users[run.order[done]])):
                arrays.users.head["stale_events"][user] = self.settings.history_length
