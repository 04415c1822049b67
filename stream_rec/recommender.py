"""The consumers' learner and the service's scorer in one object, with no servers."""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self, SupportsIndex, TypeVar, overload

import numpy as np
from pydantic import TypeAdapter, ValidationError

from stream_rec.config.model import ModelSettings
from stream_rec.contracts.answers import Recommendations
from stream_rec.contracts.event_rules import EventRules, trains
from stream_rec.contracts.events import EVENT, ItemUpdate, Time, UserUpdate
from stream_rec.contracts.list_options import Scenario, StrategyName
from stream_rec.contracts.requests import Audience, ListRequest, ListSpec, PageRequest
from stream_rec.contracts.times import epoch_seconds
from stream_rec.contracts.type_bits import IMPRESSION
from stream_rec.errors import Rejected, StreamRecError, describe
from stream_rec.logs.frames import Frame, is_frame, read_frame, read_items, read_pairs
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch, Floats, Indices, Records
from stream_rec.model.item_names import attribute_tags
from stream_rec.model.model import Model
from stream_rec.model.named_items import NamedItems
from stream_rec.model.state.rows import NONE
from stream_rec.model.top import nearest
from stream_rec.query.controls import check_scenario
from stream_rec.query.lists import Visit
from stream_rec.query.planning import ListPlan, implied_strategy, plan_list
from stream_rec.query.snapshot import Snapshots
from stream_rec.query.variants import Arm
from stream_rec.store.admin.saved_model import SavedModel, read_model, write_model

Id = str | SupportsIndex | float
Checked = TypeVar("Checked")
_PAIRS_AT_ONCE = 100_000
_ID_FIELDS = {"user_id", "item_id", "group_id", "candidates", "exclude"}
_ITEM_UPDATES, _USER_UPDATES = TypeAdapter(list[ItemUpdate]), TypeAdapter(list[UserUpdate])
_LIST, _PAGE, _SCENARIOS = TypeAdapter(ListRequest), TypeAdapter(PageRequest), TypeAdapter(list[Scenario])
_NOW = TypeAdapter(dict[str, Time])


class _IdAndScore(NamedTuple):
    id: str
    score: float


class Scored(_IdAndScore):
    """`(id, score)`. For an item, `details` holds all that the service would say of it."""

    details: Mapping[str, Any] = MappingProxyType({})

    @property
    def properties(self) -> Mapping[str, Any]:
        """Those that `fields` asked for."""
        return dict(self.details.get("properties", {}))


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
        self._attributes: dict[str, dict[str, Any]] = {}
        self._scenarios: dict[str, Scenario] = {}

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
        self._items.put(_checked(_ITEM_UPDATES, _many(read_items(items) if is_frame(items) else items)))

    def put_users(self, users: Iterable[Mapping[str, Any]]) -> None:
        """Set attributes, with the fields of `PUT /v1/users`."""
        for update in _checked(_USER_UPDATES, _many(users)):
            user_id = str(update["user_id"])
            merged = self._attributes.get(user_id, {}) | update["attributes"]
            self._attributes[user_id] = kept = {name: value for name, value in merged.items() if value is not None}
            self._items.admit([], tags := attribute_tags(b"", kept))
            self._model.catalog.describe_user(int(self._users.admit([user_id])[0]), self._items.names.tags(tags))

    def put_scenarios(self, scenarios: Iterable[Mapping[str, Any]]) -> None:
        """Store sets of list parameters by `name`, as `PUT /v1/scenarios` does."""
        checked = _checked(_SCENARIOS, _many(scenarios))
        for scenario in checked:
            check_scenario(self._snapshots.current().catalog.columns, scenario)
        self._scenarios |= {scenario.name: scenario for scenario in checked}

    def delete_scenario(self, name: str) -> None:
        self._scenarios.pop(name, None)

    def scenarios(self) -> list[dict[str, Any]]:
        return [scenario.as_given() for _, scenario in sorted(self._scenarios.items())]

    def recommend(
        self, user_id: Id | None = None, n: int | None = None, *, now: Any = None, **parameters: Any
    ) -> list[Scored]:
        """The items that the user is likeliest to want next, best first. An unknown user gets what is popular now.

        This and the other lists take the service's list parameters, and `now`, the time of the request.
        """
        return self._list(None, n, now, user_id=user_id, **parameters)

    def similar_items(
        self, item_id: Id, n: int | None = None, *, threshold: float = -1.0, **parameters: Any
    ) -> list[Scored]:
        """For an item's page, with scores from 0 to 1 and none below `threshold`. Empty for an unknown item."""
        if self._find_item(item_id) == NONE:
            return []
        return [item for item in self._list("similar", n, item_id=item_id, **parameters) if item.score >= threshold]

    def bought_together(self, item_id: Id | Iterable[Id], n: int | None = None, **parameters: Any) -> list[Scored]:
        """What is bought in one basket with an item, or with those of a cart. Empty if nothing was."""
        cart = list(item_id) if isinstance(item_id, Iterable) and not isinstance(item_id, str) else [item_id]
        return self._list("bought_together", n, item_id=cart, **parameters) if cart else []

    def trending(self, n: int | None = None, **parameters: Any) -> list[Scored]:
        """Items by their share of recent events. With `type="purchase"`, the bestsellers."""
        return self._list("trending", n, **parameters)

    def page(
        self, user_id: Id | None, lists: Iterable[Mapping[str, Any]], *, history: Any = (), now: Any = None
    ) -> list[list[Scored]]:
        """Several lists, with no item twice. Each is a dict of list parameters."""
        request = _checked(_PAGE, _plain({"user_id": user_id, "lists": list(lists), "history": history}))
        routes = (implied_strategy(spec, self._scenarios) for spec in request.lists)
        plans = map(partial(self._plan, request), request.lists, routes)
        return list(map(_scored, self._visit(request, now).make_lists(plans)))

    def similar_users(self, user_id: Id, n: int = 10, *, threshold: float = -1.0) -> list[Scored]:
        """The nearest users by cosine, none below `threshold`. Empty for an unknown user."""
        if (own := self._users.find(user_id)) == NONE:
            return []
        vectors = scoring.user_vectors(self._model, self._model.users)
        slots, cosines = nearest(vectors, vectors[own], _length(n), threshold, np.arange(len(vectors)) != own)
        return [Scored(self._users.ids[slot], cosine) for slot, cosine in zip(slots, cosines.tolist(), strict=True)]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state to one file, which only its owner can read."""
        write_model(
            Path(path), SavedModel(self._items, self._rules, self._users.ids, self._attributes, self.scenarios())
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A recommender that answers and goes on learning exactly as the saved one would."""
        loaded, saved = cls(), read_model(Path(path))
        loaded._model, loaded._items, loaded._rules = saved.items.model, saved.items, saved.rules
        loaded._snapshots = Snapshots(saved.items)
        loaded._users.admit(saved.user_ids)
        loaded._attributes = saved.attributes
        loaded._scenarios = {given["name"]: Scenario(**given) for given in saved.scenarios}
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
        fields: dict[str, Any] = {"user_id": user_id, "item_id": item_id, "rating": rating, "weight": weight}
        fields |= {"type": "click" if type is None and rating is None else type, "dwell_seconds": dwell_seconds}
        fields["timestamp"] = timestamp
        event = _checked(EVENT, _plain(fields))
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

    def _list(
        self, route: StrategyName | None, n: int | None, now: Any = None, exclude: Iterable[Id] = (), **parameters: Any
    ) -> list[Scored]:
        if isinstance(exclude, str):
            raise TypeError("exclude takes a list of ids")
        request = _checked(_LIST, _plain(parameters))
        # The service's limits on these two do not apply in memory.
        if excluded := [str(_whole(item_id)) for item_id in exclude]:
            request.exclude = excluded
        if n is not None:
            request.n = max(min(_length(n), len(self._model.items) + len(request.candidates or ())), 1)
        return _scored(self._visit(request, now).make_list(self._plan(request, request, route)))[:n]

    def _plan(self, audience: Audience, spec: ListSpec, route: StrategyName | None) -> ListPlan:
        if spec.cursor:
            raise Rejected("cursor: lists in memory are not paged. Ask for a longer one")
        return plan_list(spec, audience, self._scenarios, Arm(), route)

    def _visit(self, audience: Audience, now: Any) -> Visit:
        user_id, slot = audience.user_id, self._users.find(audience.user_id)
        user = None if slot == NONE else self._model.user(slot)
        attributes, neighbours = self._attributes.get(user_id or "", {}), partial(self._neighbours, slot)
        visit = Visit(self._snapshots.current(), user_id, user, attributes.copy, neighbours)
        if now is not None:
            visit.now = epoch_seconds(_checked(_NOW, _plain({"now": now}))["now"])
        if audience.history:
            visit.add_history(self._rules, audience.history)
        return visit

    def _neighbours(self, own: int, vector: Floats, n: int) -> list[tuple[float, Records]]:
        vectors = scoring.user_vectors(self._model, self._model.users)
        slots, cosines = nearest(vectors, vector, n, allowed=np.arange(len(vectors)) != own)
        return [(cosine, self._model.user(slot).history) for slot, cosine in zip(slots, cosines.tolist(), strict=True)]


def _scored(answer: Recommendations) -> list[Scored]:
    items = [Scored(item["item_id"], item["score"]) for item in answer["items"]]
    for item, details in zip(items, answer["items"], strict=True):
        item.details = details
    return items


def _checked(contract: TypeAdapter[Checked], given: Any) -> Checked:
    try:
        return contract.validate_python(given)
    except ValidationError as error:
        raise Rejected(describe(error)) from None


def _many(given: Iterable[Mapping[str, Any]]) -> Any:
    return _plain([given] if isinstance(given, Mapping) else list(given))


def _length(n: int) -> int:
    if n < 0:
        raise StreamRecError("n cannot be negative")
    return n


def _whole(value: Any) -> Any:
    """pandas turns the ids in a row of numbers into floats. One so large that it may have lost digits is no id."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and np.spacing(np.abs(value)) <= 1:
        return int(value)
    return value


def _plain(value: Any, is_id: bool = False) -> Any:
    """The contracts are strict, and NumPy's scalars are not Python's."""
    if value is None or type(value) in (str, int):
        return value
    if isinstance(value, Mapping):
        return {name: _plain(member, name in _ID_FIELDS) for name, member in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_plain(member, is_id) for member in value]
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    value = _whole(value) if is_id else value
    return value.item() if isinstance(value, np.generic) else value
