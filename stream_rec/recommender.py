"""The consumers' learner and the service's scorer in one object, with no servers."""

import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, SupportsIndex, overload

import numpy as np
from pydantic import TypeAdapter, ValidationError

from stream_rec.config.model import ModelSettings
from stream_rec.contracts.event_rules import EventRules, trains
from stream_rec.contracts.events import EVENT, ItemUpdate, Time
from stream_rec.contracts.times import epoch_seconds
from stream_rec.contracts.type_bits import IMPRESSION
from stream_rec.errors import Rejected, StreamRecError, describe
from stream_rec.logs.frames import Frame, is_frame, read_frame, read_items, read_pairs
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch, Floats, Indices
from stream_rec.model.model import Model
from stream_rec.model.named_items import NamedItems
from stream_rec.model.state.rows import NONE
from stream_rec.model.state.users import User
from stream_rec.model.top import nearest
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshots
from stream_rec.query.strategies.base import Strategy
from stream_rec.query.strategies.bought_together import BoughtTogether
from stream_rec.query.strategies.ranking import Ranking
from stream_rec.query.strategies.similar import Similar
from stream_rec.store.admin.saved_model import SavedModel, read_model, write_model

Id = str | SupportsIndex | float
_PAIRS_AT_ONCE = 100_000
_ITEM_UPDATES, _TIME = TypeAdapter(list[ItemUpdate]), TypeAdapter(Time)


class Scored(NamedTuple):
    id: str
    score: float


class _UserIds:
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
        self._users, self._items = _UserIds(), NamedItems(self._model)
        self._snapshots = Snapshots(self._items)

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

    def put_items(self, items: Iterable[Mapping[str, Any]] | Frame) -> None:
        """Describe items, with the fields of `PUT /v1/items`. A bad one raises `Rejected`, and nothing changes."""
        given = read_items(items) if is_frame(items) else [items] if isinstance(items, Mapping) else items
        plain = [
            {name: _plain(_whole(value) if name == "item_id" else value) for name, value in item.items()}
            for item in given
        ]
        try:
            updates = _ITEM_UPDATES.validate_python(plain)
        except ValidationError as error:
            raise Rejected(describe(error)) from None
        self._items.put(updates)

    def recommend(
        self, user_id: Id, n: int = 10, *, exclude: Iterable[Id] = (), include_seen: bool | None = None, now: Any = None
    ) -> list[Scored]:
        """The items that the user is likeliest to want next, best first. An unknown user gets what is popular now.

        The model decides which met items come back, unless `include_seen` is given. `now` is the request's time.
        """
        if isinstance(exclude, str):
            raise TypeError("exclude takes a list of ids")
        query = self._query(self._user(user_id), n, include_seen=include_seen)
        query.excluded = np.array(self._find_items(exclude), np.int32)
        if now is not None:
            try:
                query.now = epoch_seconds(_TIME.validate_python(_plain(now)))
            except ValidationError as error:
                raise Rejected(f"now: {describe(error)}") from None
        return self._list(Ranking(query))

    def similar_items(self, item_id: Id, n: int = 10, *, threshold: float = -1.0) -> list[Scored]:
        """For an item's page, with scores from 0 to 1 and none below `threshold`. Empty for an unknown item."""
        return [item for item in self._list_for_anchors(Similar, [item_id], n) if item.score >= threshold]

    def bought_together(self, item_id: Id | Iterable[Id], n: int = 10) -> list[Scored]:
        """What is bought in one basket with an item, or with those of a cart. Empty if nothing was."""
        cart = list(item_id) if isinstance(item_id, Iterable) and not isinstance(item_id, str) else [item_id]
        return self._list_for_anchors(BoughtTogether, cart[::-1], n)

    def similar_users(self, user_id: Id, n: int = 10, *, threshold: float = -1.0) -> list[Scored]:
        """The nearest users by cosine, none below `threshold`. Empty for an unknown user."""
        if (own := self._users.find(user_id)) == NONE:
            return []
        vectors = scoring.user_vectors(self._model, self._model.users)
        return _named(
            self._users.ids, *nearest(vectors, vectors[own], _length(n), threshold, np.arange(len(vectors)) != own)
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state to one file, which only its owner can read."""
        write_model(Path(path), SavedModel(self._items, self._rules, self._users.ids))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A recommender that answers and goes on learning exactly as the saved one would."""
        loaded, saved = cls(), read_model(Path(path))
        loaded._model, loaded._items, loaded._rules = saved.items.model, saved.items, saved.rules
        loaded._snapshots = Snapshots(saved.items)
        loaded._users.admit(saved.user_ids)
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
        user_id, item_id = str(event["user_id"]), str(event["item_id"])
        if trains(kind) or NONE not in (self._users.find(user_id), self._find_item(item_id)):
            users, items = self._users.admit([user_id]), self._items.admit([item_id])
            self._model.learn(EventBatch(users, items, *np.array(meaning)[:, None]))

    def _learn_frame(self, frame: Frame, columns: Mapping[str, str] | None = None) -> None:
        log = read_frame(frame, columns or {}, self._rules)
        if not log.events:
            return
        events, user_ids, item_ids = log.arrays(with_impressions=True)
        if not log.time_range:
            # Rows with no times come after all that has been learned.
            events = events._replace(times=np.maximum(events.times, self._model.shared["last_time"]))
        # An impression alone makes neither its user nor its item known.
        trained = events.types & IMPRESSION == 0
        self._users.admit(list(compress(user_ids, np.bincount(events.users[trained]))))
        self._items.admit(list(compress(item_ids, np.bincount(events.items[trained]))))
        users = np.fromiter(map(self._users.find, user_ids), np.int32)[events.users]
        items = np.fromiter(map(self._find_item, item_ids), np.int32)[events.items]
        known = (users != NONE) & (items != NONE)
        self._model.learn(EventBatch._make(column[known] for column in events._replace(users=users, items=items)))

    def _predict(self, pairs: Iterable[tuple[Id | None, Id | None]]) -> Floats:
        model = self._model
        found = np.fromiter(((self._users.find(user), self._find_item(item)) for user, item in pairs), (np.int32, 2))
        predicted = np.empty(len(found), np.float32)
        for start in range(0, len(found), _PAIRS_AT_ONCE):
            users, items = found[start : start + _PAIRS_AT_ONCE].T
            rows = np.repeat(model.user_table.blank, len(users))
            rows[users != NONE] = model.users[users[users != NONE]]
            predicted[start : start + len(users)] = scoring.predict(model, rows, items)
        return predicted

    def _find_item(self, item_id: Id | None) -> int:
        return NONE if item_id is None else self._items.names.by_id.get(str(_whole(item_id)), NONE)

    def _find_items(self, item_ids: Iterable[Id]) -> list[int]:
        return [item for item in dict.fromkeys(map(self._find_item, item_ids)) if item != NONE]

    def _query(self, user: User, n: int, **parameters: Any) -> ListQuery:
        return ListQuery(self._snapshots.current(), user, _length(n), **parameters)

    def _list(self, strategy: Strategy) -> list[Scored]:
        return _named(self._items.names.names, *choose_items(strategy)[:2])

    def _list_for_anchors(self, strategy: type[Strategy], item_ids: Iterable[Id], n: int) -> list[Scored]:
        query = self._query(scoring.new_user(self._model), n, anchors=self._find_items(item_ids))
        return self._list(strategy(query)) if query.anchors else []

    def _user(self, user_id: Id) -> User:
        index = self._users.find(user_id)
        return scoring.new_user(self._model) if index == NONE else self._model.user(index)


def _named(ids: Sequence[str], rows: Indices, scores: Floats) -> list[Scored]:
    return [Scored(ids[row], score) for row, score in zip(rows.tolist(), scores.tolist(), strict=True)]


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
    if isinstance(value, np.ndarray | list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {name: _plain(member) for name, member in value.items()}
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    return value.item() if isinstance(value, np.generic) else value
