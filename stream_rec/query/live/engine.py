"""Every query on a live model. Nothing here writes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from stream_rec.contracts.answers import (
    ItemRecord,
    Page,
    Prediction,
    Recommendations,
    SimilarItems,
    SimilarUsers,
    UserRecord,
)
from stream_rec.contracts.list_ids import ServedList, make_list_id
from stream_rec.contracts.requests import (
    CartRequest,
    ListRequest,
    PageRequest,
    Pair,
    SimilarItemsRequest,
    SimilarUsersRequest,
)
from stream_rec.model import scoring
from stream_rec.model.state.rows import NONE
from stream_rec.model.state.users import User
from stream_rec.query.live.model import LiveModel, LiveSnapshot
from stream_rec.query.live.nearest_users import NearestUsers
from stream_rec.query.live.queries import anchored_query, page_query, user_query
from stream_rec.query.live.user_record import user_record
from stream_rec.query.live.variants import ListPlan, VariantSplit
from stream_rec.query.pipeline import make_page
from stream_rec.query.strategies import STRATEGIES
from stream_rec.query.strategies.bought_together import BoughtTogether
from stream_rec.query.strategies.similar import Similar
from stream_rec.query.strategies.trending import Trending
from stream_rec.settings import Settings
from stream_rec.store.connection import Store
from stream_rec.store.users.reads import read_attributes, user_ids


class Engine:
    """Safe to share between threads. Every answer takes in all that was committed before it was asked for."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.live = LiveModel(store)
        self._store = store
        self._split = VariantSplit(settings)
        self._nearest_users = NearestUsers(self.live)

    def plan(self, request: ListRequest) -> ListPlan:
        return self._split.plan(request)

    def recommend(self, request: ListRequest) -> Recommendations:
        with self.live.with_users([] if request.user_id is None else [request.user_id]) as (snapshot, users):
            return self.recommend_to(snapshot, users[0] if users else None, request, self.plan(request))

    def recommend_to(
        self, snapshot: LiveSnapshot, user: User | None, request: ListRequest, plan: ListPlan
    ) -> Recommendations:
        """`recommend` for a user who has been read already. The caller holds the live model's lock."""
        query = user_query(snapshot, request, plan, user)
        query.find_neighbours = partial(self._nearest_users.histories, snapshot, request.user_id)
        list_key = snapshot.manifest.list_keys[0]
        return {
            **make_page(STRATEGIES[plan.strategy](query)),
            "known_user": user is not None,
            "strategy": plan.strategy,
            "variant": plan.variant,
            "list_id": plan.variant and make_list_id(list_key, ServedList(plan.test, plan.variant, query.now)),
        }

    def trending(self, request: PageRequest) -> Page:
        with self.live.with_users([]) as (snapshot, _):
            return make_page(Trending(page_query(snapshot, request)))

    def similar_items(self, request: SimilarItemsRequest) -> SimilarItems:
        """An unknown item gets what is trending."""
        with self.live.with_users([]) as (snapshot, _):
            query = anchored_query(snapshot, request, [request.item_id])
            return {
                **make_page(Similar(query) if query.anchors else Trending(query)),
                "known_item": bool(query.anchors),
            }

    def bought_together(self, request: CartRequest) -> SimilarItems:
        with self.live.with_users([]) as (snapshot, _):
            query = anchored_query(snapshot, request, request.item_id[::-1])
            return {**make_page(BoughtTogether(query)), "known_item": bool(query.anchors)}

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

    def similar_users(self, request: SimilarUsersRequest) -> SimilarUsers:
        with self.live.with_users([request.user_id]) as (snapshot, (user,)):
            if user is None:
                return {"users": [], "known_user": False}
            vector = scoring.user_vectors(snapshot.model, user.row)[0]
        near = self._nearest_users.nearest(snapshot, vector, request.user_id, request.n)
        near = [(cosine, key) for cosine, key in near if cosine >= request.threshold]
        named = zip(near, user_ids(self._store, [key for _, key in near]), strict=True)
        return {
            "users": [{"user_id": user_id, "score": cosine} for (cosine, _), user_id in named if user_id is not None],
            "known_user": True,
        }

    def item(self, item_id: str) -> ItemRecord:
        with self.live.with_users([]) as (snapshot, _):
            return snapshot.catalog.record(item_id)

    def user(self, user_id: str) -> UserRecord:
        with self.live.with_users([user_id]) as (snapshot, (user,)):
            record = user_record(snapshot, user_id, user)
        record["attributes"] = read_attributes(self._store, self.live.item_cache, user_id)
        return record
