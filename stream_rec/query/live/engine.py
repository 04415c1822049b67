"""Every query on a live model. Nothing here writes."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_rec.contracts import list_limits
from stream_rec.contracts.answers import ItemRecord, Lists, Prediction, Recommendations, SimilarUsers, UserRecord
from stream_rec.contracts.batches import BadEntry, BadParameter
from stream_rec.contracts.list_ids import ServedList, make_list_id
from stream_rec.contracts.list_options import Scenario, StrategyName
from stream_rec.contracts.requests import Audience, ListRequest, ListSpec, PageRequest, Pair
from stream_rec.model import scoring
from stream_rec.model.state.rows import NONE
from stream_rec.model.state.users import User
from stream_rec.query.controls import check_scenario
from stream_rec.query.lists import Visit
from stream_rec.query.live.model import LiveModel, LiveSnapshot
from stream_rec.query.live.nearest_users import NearestUsers
from stream_rec.query.live.user_record import user_record
from stream_rec.query.planning import ListPlan, implied_strategy, plan_list
from stream_rec.query.variants import VariantSplit
from stream_rec.settings import Settings
from stream_rec.store.connection import Store
from stream_rec.store.users.reads import attributes_of, unpack_users, user_ids
from stream_rec.store.users.records import StoredUser


class Asked(NamedTuple):
    request: ListRequest
    route: StrategyName | None = None
    """The strategy of a route that has only one. Such a list is in no A/B test."""


class Engine:
    """Safe to share between threads. Every answer takes in all that was stored before it was asked for."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.live = LiveModel(store)
        self._store = store
        self.split = VariantSplit(settings)
        self._nearest_users = NearestUsers(self.live)

    def plan(self, spec: ListSpec, audience: Audience, route: StrategyName | None = None) -> ListPlan:
        """By the scenarios as last read."""
        scenarios = self.live.item_cache.scenarios
        arm = self.split.outside if route else self.split.arm(audience.user_id, spec, scenarios)
        return plan_list(spec, audience, scenarios, arm, route)

    def recommend(self, request: ListRequest, route: StrategyName | None = None) -> Recommendations:
        (answer,) = self.recommend_each([Asked(request, route)])
        if isinstance(answer, BadEntry):
            raise answer
        return answer

    def recommend_each(self, batch: Sequence[Asked]) -> list[Recommendations | BadEntry]:
        """The users are read in one trip. A request that is refused does not affect the others."""
        answers: list[Recommendations | BadEntry] = []
        with self.live.with_stored_users([asked.request.user_id for asked in batch]) as (snapshot, stored):
            users = unpack_users(self.live.item_cache, stored)
            for (request, route), user, own in zip(batch, users, stored, strict=True):
                try:
                    visit = self._visit(snapshot, request, user, own)
                    answers.append(self._signed(snapshot, visit.make_list(self.plan(request, request, route))))
                except BadEntry as error:
                    answers.append(error)
        return answers

    def page(self, request: PageRequest) -> Lists:
        with self.live.with_stored_users([request.user_id]) as (snapshot, (stored,)):
            (user,), scenarios = unpack_users(self.live.item_cache, [stored]), self.live.item_cache.scenarios
            plans = (self.plan(spec, request, implied_strategy(spec, scenarios)) for spec in request.lists)
            answers = self._visit(snapshot, request, user, stored).make_lists(plans)
            return {"lists": [self._signed(snapshot, answer) for answer in answers]}

    def scenarios(self) -> Mapping[str, Scenario]:
        self.live.refresh()
        return self.live.item_cache.scenarios

    def check_scenarios(self, scenarios: Sequence[Scenario]) -> None:
        """Raise `BadParameter` unless they may be stored."""
        with self.live.with_users([]) as (snapshot, _):
            if len({*self.live.item_cache.scenarios, *(each.name for each in scenarios)}) > list_limits.SCENARIOS:
                raise BadParameter(f"a model holds at most {list_limits.SCENARIOS:,} scenarios", "name")
            for place, scenario in enumerate(scenarios):
                try:
                    check_scenario(snapshot.catalog.columns, scenario)
                except BadParameter as error:
                    raise BadParameter(error.args[0], place, *error.location) from None

    def predict(self, pairs: Sequence[Pair]) -> list[Prediction]:
        if not pairs:
            return []
        asked = [str(pair["user_id"]) for pair in pairs]
        keys: dict[str, bytes] = {}

        def keys_for(snapshot: LiveSnapshot) -> list[bytes]:
            keys.update({user_id: snapshot.key(user_id) for user_id in set(asked)})
            return list(keys.values())

        with self.live.with_user_rows(keys_for) as (snapshot, (found, rows)):
            place_of = {key: place for place, key in enumerate(found)}
            places = [place_of.get(keys[user_id], NONE) for user_id in asked]
            items = [snapshot.catalog.known(str(pair["item_id"])) for pair in pairs]
            users = np.concatenate([rows, scoring.new_user(snapshot.model).row])[places]  # NONE picks the new user.
            ratings = scoring.predict(
                snapshot.model, users, np.array([NONE if item is None else item for item in items])
            )
        return [
            {"rating": rating, "known_user": place != NONE, "known_item": item is not None}
            for rating, place, item in zip(ratings.tolist(), places, items, strict=True)
        ]

    def similar_users(self, user_id: str, n: int, threshold: float) -> SimilarUsers:
        with self.live.with_users([user_id]) as (snapshot, (user,)):
            if user is None:
                return {"users": [], "known_user": False}
            vector = scoring.user_vectors(snapshot.model, user.row)[0]
        near = self._nearest_users.nearest(snapshot, vector, user_id, n)
        near = [(cosine, key) for cosine, key in near if cosine >= threshold]
        named = zip(near, user_ids(self._store, [key for _, key in near]), strict=True)
        return {
            "users": [{"user_id": other, "score": cosine} for (cosine, _), other in named if other is not None],
            "known_user": True,
        }

    def item(self, item_id: str) -> ItemRecord:
        with self.live.with_users([]) as (snapshot, _):
            return snapshot.catalog.record(item_id)

    def user(self, user_id: str) -> UserRecord:
        with self.live.with_stored_users([user_id]) as (snapshot, (stored,)):
            record = user_record(snapshot, user_id, *unpack_users(self.live.item_cache, [stored]))
        record["attributes"] = attributes_of(stored)
        return record

    def _visit(self, snapshot: LiveSnapshot, audience: Audience, user: User | None, stored: StoredUser | None) -> Visit:
        neighbours = partial(self._nearest_users.histories, snapshot, audience.user_id)
        visit = Visit(snapshot, audience.user_id, user, partial(attributes_of, stored), neighbours)
        if audience.history:
            visit.add_history(snapshot.manifest.settings, audience.history)
        return visit

    def _signed(self, snapshot: LiveSnapshot, answer: Recommendations) -> Recommendations:
        if variant := answer["variant"]:
            served = ServedList(self.split.test_id(self.live.item_cache.scenarios), variant, time.time())
            answer["list_id"] = make_list_id(snapshot.manifest.list_keys[0], served)
        return answer
