"""The consumers' learner and the service's scorer in one object, with no servers."""

import time
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, SupportsIndex, overload

import numpy as np
from pydantic import ValidationError

from stream_rec.config.model import ModelSettings
from stream_rec.contracts.event_rules import EventRules, trains
from stream_rec.contracts.events import EVENT
from stream_rec.errors import Rejected, StreamRecError, describe
from stream_rec.logs.frames import Frame, is_frame, read_frame, read_pairs
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch, Floats, Indices
from stream_rec.model.model import Model
from stream_rec.model.state.rows import NONE
from stream_rec.model.state.users import User
from stream_rec.model.top import nearest
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies.ranking import Ranking
from stream_rec.query.strategies.similar import Similar
from stream_rec.store.admin.saved_model import SavedModel, read_model, write_model

Id = str | SupportsIndex | float
_PAIRS_AT_ONCE = 100_000


class Scored(NamedTuple):
    id: str
    score: float


class _Ids:
    """Ids are text, numbered in the order in which they come."""

    def __init__(self) -> None:
        self._indices: dict[str, int] = {}
        self.ids: list[str] = []

    def find(self, wanted: Id | None) -> int:
        return NONE if wanted is None else self._indices.get(str(_whole(wanted)), NONE)

    def admit(self, ids: Sequence[str]) -> Indices:
        for new in ids:
            if self._indices.setdefault(new, len(self.ids)) == len(self.ids):
                self.ids.append(new)
        return np.array([self._indices[known] for known in ids], np.int32)

    def named(self, indices: Indices, scores: Floats) -> list[Scored]:
        return [Scored(self.ids[index], score) for index, score in zip(indices.tolist(), scores.tolist(), strict=True)]


class Recommender:
    """Learns from one event or one data frame at a time, and answers at once. For one thread at a time.

    Keywords are the settings of the model and of events, such as `factors`, `rating_scale` and `weights`.

    >>> shop = Recommender()
    >>> shop.learn("ana", "tea", type="purchase")
    >>> shop.learn("ana", "teapot", rating=5)
    >>> shop.learn("ben", "tea", type="click")
    >>> [item.id for item in shop.recommend("ben")]
    ['teapot']
    """

    def __init__(self, **settings: Any) -> None:
        for_rules = {name: settings.pop(name) for name in EventRules.model_fields if name in settings}
        try:
            # Mark the default scale as given, since a frame's ratings are checked only against a given scale.
            self._rules = EventRules(**EventRules(**for_rules).model_dump())
            self._model = Model(ModelSettings(**settings), self._rules.rating_scale)
        except ValidationError as error:
            raise StreamRecError(f"Bad setting: {describe(error)}") from None
        self._users, self._items = _Ids(), _Ids()

    @overload
    def learn(self, user_id: Id, item_id: Id, rating: float | None = None, **fields: Any) -> None: ...
    @overload
    def learn(self, frame: Frame, /, *, columns: Mapping[str, str] | None = None) -> None: ...
    def learn(self, user_id: Any, item_id: Id | None = None, rating: float | None = None, **fields: Any) -> None:
        """Learn one event, with any of `type`, `weight`, `dwell_seconds` and `timestamp`, or a frame in time order.

        With neither a rating nor a type, an event is a click. A bad one raises `Rejected`, and nothing is learned.
        """
        if is_frame(user_id) and item_id is None and rating is None:
            self._learn_frame(user_id, **fields)
        else:
            self._learn_event(user_id, item_id, rating, **fields)

    @overload
    def predict(self, user_id: Id, item_id: Id) -> float: ...
    @overload
    def predict(self, frame: Frame, /, *, columns: Mapping[str, str] | None = None) -> Floats: ...
    def predict(
        self, user_id: Any, item_id: Id | None = None, *, columns: Mapping[str, str] | None = None
    ) -> float | Floats:
        """The expected rating, or one for each row of a frame. An unknown id gets the best estimate there is."""
        if item_id is not None:
            return float(self._predict([(user_id, item_id)])[0])
        if not is_frame(user_id):
            raise TypeError("predict takes a user id and an item id, or a data frame")
        return self._predict(read_pairs(user_id, columns or {}))

    def recommend(
        self, user_id: Id, n: int = 10, *, exclude: Iterable[Id] = (), include_seen: bool = False
    ) -> list[Scored]:
        """The items that the user is likeliest to want next, best first. An unknown user gets what is popular now."""
        if isinstance(exclude, str):
            raise TypeError("exclude takes a list of ids")
        excluded = np.array([item for item in map(self._items.find, exclude) if item != NONE], np.int32)
        query = ListQuery(
            Snapshot(self._model), self._user(user_id), _length(n), excluded=excluded, include_seen=include_seen
        )
        items, scores, _ = choose_items(Ranking(query))
        return self._items.named(items, scores)

    def similar_items(self, item_id: Id, n: int = 10, *, threshold: float = -1.0) -> list[Scored]:
        """The nearest items by cosine, none below `threshold`. Empty for an unknown item."""
        if (anchor := self._items.find(item_id)) == NONE:
            return []
        similar = Similar(ListQuery(Snapshot(self._model), scoring.new_user(self._model), _length(n), anchor=anchor))
        items, cosines, _ = choose_items(similar)
        near = (cosines >= threshold) & similar.is_possible
        return self._items.named(items[near], cosines[near])

    def similar_users(self, user_id: Id, n: int = 10, *, threshold: float = -1.0) -> list[Scored]:
        """The nearest users by cosine, none below `threshold`. Empty for an unknown user."""
        if (own := self._users.find(user_id)) == NONE:
            return []
        vectors = scoring.user_vectors(self._model, self._model.users)
        return self._users.named(*nearest(vectors, vectors[own], _length(n), threshold, np.arange(len(vectors)) != own))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state to one file, which only its owner can read."""
        write_model(Path(path), SavedModel(self._model, self._rules, self._users.ids, self._items.ids))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A recommender that answers and goes on learning exactly as the saved one would."""
        loaded, saved = cls(), read_model(Path(path))
        loaded._model, loaded._rules = saved.model, saved.rules
        loaded._users.admit(saved.user_ids)
        loaded._items.admit(saved.item_ids)
        return loaded

    def _learn_event(
        self,
        user_id: Id,
        item_id: Id | None,
        rating: float | None,
        type: str | None = None,
        weight: float | None = None,
        dwell_seconds: float | None = None,
        timestamp: Any = None,
    ) -> None:
        fields = {"user_id": _whole(user_id), "item_id": _whole(item_id), "rating": rating, "weight": weight}
        fields |= {"type": "click" if type is None and rating is None else type, "dwell_seconds": dwell_seconds}
        fields["timestamp"] = timestamp
        try:
            event = EVENT.validate_python({name: _plain(value) for name, value in fields.items()})
        except ValidationError as error:
            raise Rejected(describe(error)) from None
        kind, *meaning = self._rules.interpret(event, time.time())
        if trains(kind):
            users, items = self._users.admit([str(event["user_id"])]), self._items.admit([str(event["item_id"])])
            self._model.learn(EventBatch(users, items, *np.array(meaning)[:, None]))

    def _learn_frame(self, frame: Frame, columns: Mapping[str, str] | None = None) -> None:
        log = read_frame(frame, columns or {}, self._rules)
        if log.has_training_events:
            events, user_ids, item_ids = log.arrays()
            if not log.time_range:
                # Rows with no times come after all that has been learned.
                events = events._replace(times=np.maximum(events.times, self._model.shared["last_time"]))
            users, items = self._users.admit(user_ids), self._items.admit(item_ids)
            self._model.learn(events._replace(users=users[events.users], items=items[events.items]))

    def _predict(self, pairs: Iterable[tuple[Id | None, Id | None]]) -> Floats:
        model = self._model
        found = np.fromiter(((self._users.find(user), self._items.find(item)) for user, item in pairs), (np.int32, 2))
        predicted = np.empty(len(found), np.float32)
        for start in range(0, len(found), _PAIRS_AT_ONCE):
            users, items = found[start : start + _PAIRS_AT_ONCE].T
            rows = np.repeat(model.user_table.blank, len(users))
            rows[users != NONE] = model.users[users[users != NONE]]
            predicted[start : start + len(users)] = scoring.predict(model, rows, items)
        return predicted

    def _user(self, user_id: Id) -> User:
        index = self._users.find(user_id)
        return scoring.new_user(self._model) if index == NONE else self._model.user(index)


def _length(n: int) -> int:
    if n < 0:
        raise StreamRecError("n cannot be negative")
    return n


def _whole(value: Any) -> Any:
    """pandas turns the ids in a row of numbers into floats. One so large that it may have lost digits is no id."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and np.spacing(np.abs(value)) <= 1:
        return int(value)
    return value


def _plain(value: Any) -> Any:
    """The contracts are strict, and NumPy's scalars are not Python's."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    return value.item() if isinstance(value, np.generic) else value
