"""Every question that can be put to a live model. Nothing here writes."""

from collections.abc import Sequence

import numpy as np

from stream_rec.config.settings import Settings
from stream_rec.contracts.answers import (
    ItemRecord,
    Page,
    Prediction,
    Recommendations,
    SimilarItems,
    SimilarUsers,
    UserRecord,
)
from stream_rec.contracts.requests import ListRequest, PageRequest, Pair, SimilarItemsRequest, SimilarUsersRequest
from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices, Records
from stream_rec.model.state.users import User
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.lists import Asker, asker_of, best_rated, best_trending, make_list, selection_for
from stream_rec.query.live.model import LiveModel, Snapshot
from stream_rec.query.live.user_index import Neighbours
from stream_rec.query.live.user_record import user_record
from stream_rec.query.live.variants import Plan, VariantSplit
from stream_rec.query.selection import Selection
from stream_rec.store.connection import Store
from stream_rec.store.users.reads import read_attributes, user_ids


class Engine:
    """Safe to share between threads. Every answer takes in all that was committed before it was asked for."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.live = LiveModel(store)
        self._store = store
        self._split = VariantSplit(settings)
        self._neighbours = Neighbours(self.live)

    def plan(self, request: ListRequest) -> Plan:
        return self._split.plan(request)

    def recommend(self, request: ListRequest) -> Recommendations:
        plan = self.plan(request)
        named = [] if request.user_id is None else [request.user_id]

        def ask(snapshot: Snapshot, users: list[User | None]) -> Asker:
            return asker_of(snapshot, users[0] if users else None, request.history)

        def at_once(snapshot: Snapshot, users: list[User | None]) -> Recommendations:
            return make_list(snapshot, request, plan, ask(snapshot, users))

        def prepare(snapshot: Snapshot, users: list[User | None]) -> tuple[Snapshot, Asker, Floats, Selection]:
            asker = ask(snapshot, users)
            probe = scoring.user_vectors(snapshot.model, asker.user.row)[0]
            return snapshot, asker, probe, selection_for(snapshot, request, asker.user)

        def scan(_: Snapshot) -> tuple[bytes | None, tuple[Asker, Ranked]]:
            snapshot, asker, probe, selection = self.live.with_users(named, prepare)
            if plan.strategy == "rating":
                return self.live.item_cache.head, (asker, best_rated(snapshot, request, selection, asker.user))
            head, liked = self._neighbours.liked(snapshot, probe, request.user_id)
            return head, (asker, liked)

        if not plan.scans:
            return self.live.with_users(named, at_once)
        return self.live.answer(scan, lambda snapshot, scanned: make_list(snapshot, request, plan, *scanned))

    def predict(self, pairs: Sequence[Pair]) -> list[Prediction]:
        def fetch(snapshot: Snapshot) -> tuple[bytes | None, tuple[Indices, Records]]:
            asked = [str(pair["user_id"]) for pair in pairs]
            keys = {user_id: snapshot.key(user_id) for user_id in set(asked)}
            head, (found, rows) = self.live.read_rows(list(keys.values()))
            places = {key: place for place, key in enumerate(found)}
            return head, (np.array([places.get(keys[user_id], -1) for user_id in asked], np.int32), rows)

        def compute(snapshot: Snapshot, fetched: tuple[Indices, Records]) -> list[Prediction]:
            places, rows = fetched
            items = [snapshot.catalog_index.known(str(pair["item_id"])) for pair in pairs]
            users = np.concatenate([rows, scoring.new_user(snapshot.model).row])[places]
            ratings = scoring.predict(snapshot.model, users, np.array([-1 if item is None else item for item in items]))
            return [
                {"rating": rating, "known_user": place >= 0, "known_item": item is not None}
                for rating, place, item in zip(ratings.tolist(), places.tolist(), items, strict=True)
            ]

        return self.live.answer(fetch, compute) if pairs else []

    def trending(self, request: PageRequest) -> Page:
        def compute(snapshot: Snapshot, _: object) -> Page:
            selection = Selection(snapshot, request)
            return selection.page_of(best_trending(snapshot, selection, request.n), request.n)

        return self.live.with_users([], compute)

    def similar_items(self, request: SimilarItemsRequest) -> SimilarItems:
        """By cosine. An unknown item gets what is trending."""

        def compute(snapshot: Snapshot, _: object) -> SimilarItems:
            item = snapshot.catalog_index.known(request.item_id)
            own = np.array([] if item is None else [item], np.int32)
            selection, vectors = Selection(snapshot, request, own), scoring.similarity_vectors(snapshot.model, own)
            if vectors.any():
                ranked = selection.best(
                    request.n,
                    lambda items: snapshot.similarity.cosines(vectors[0], items),
                    lambda item_filter, n: snapshot.similarity.nearest(vectors[0], item_filter, n),
                )
            else:
                ranked = best_trending(snapshot, selection, request.n)
            return {**selection.page_of(ranked, request.n), "known_item": item is not None}

        return self.live.with_users([], compute)

    def similar_users(self, request: SimilarUsersRequest) -> SimilarUsers:
        def prepare(snapshot: Snapshot, users: list[User | None]) -> tuple[Snapshot, Floats | None]:
            return snapshot, scoring.user_vectors(snapshot.model, users[0].row)[0] if users[0] else None

        snapshot, vector = self.live.with_users([request.user_id], prepare)
        near = [] if vector is None else self._neighbours.nearest(snapshot, vector, request.user_id, request.n)
        near = [(cosine, key) for cosine, key in near if cosine >= request.threshold]
        named = zip(near, user_ids(self._store, [key for _, key in near]), strict=True)
        return {
            "users": [{"user_id": user_id, "score": cosine} for (cosine, _), user_id in named if user_id is not None],
            "known_user": vector is not None,
        }

    def item(self, item_id: str) -> ItemRecord:
        return self.live.with_users([], lambda snapshot, _: snapshot.catalog_index.record(item_id))

    def user(self, user_id: str) -> UserRecord:
        record = self.live.with_users([user_id], lambda snapshot, users: user_record(snapshot, user_id, users[0]))
        record["attributes"] = read_attributes(self._store, self.live.item_cache, user_id)
        return record
