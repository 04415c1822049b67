"""What the map shows: the most met items, and a sample of users among the items that suit them."""

import time
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from stream_rec.contracts.answers import Item
from stream_rec.contracts.events import Name
from stream_rec.model import scoring
from stream_rec.model.batch import NO_INDICES, Floats, Indices
from stream_rec.model.state.rows import ENTRY
from stream_rec.model.state.users import User
from stream_rec.model.top import unit_rows
from stream_rec.query.live.model import LiveModel, LiveSnapshot
from stream_rec.service.dashboard.projection import among, arrange, nudges
from stream_rec.store.users.reads import user_ids
from stream_rec.store.users.samples import some_users

ITEMS, USERS, GUESTS = 400, 120, 50
_SEAT_BONUS = 1.25
"""An item stays on the map until another has this many times its events."""

Coordinate = Annotated[float, Field(ge=-1e4, le=1e4)]


class MapRequest(BaseModel):
    """The page sends its last map back, so the service keeps no state and any instance can draw the next."""

    earlier: list[tuple[Name, Coordinate, Coordinate]] = Field([], max_length=ITEMS, fail_fast=True)
    user_id: Name | None = None
    guests: list[Name] = Field([], max_length=GUESTS, fail_fast=True, description="Items to place, sampled or not.")


class MappedItem(Item):
    at: list[float]
    events: int


class MappedUser(TypedDict):
    user_id: str
    at: list[float]


class Map(TypedDict):
    items: list[MappedItem]
    guests: list[MappedItem]
    users: list[MappedUser]


class _Items(NamedTuple):
    described: list[MappedItem]
    vectors: Floats


class _Scene(NamedTuple):
    """Copied from the model, so that the layout can take its time without holding up queries."""

    seated: _Items
    guests: _Items
    user_keys: list[bytes]
    matches: Floats
    """[users, seated items]: how well each item suits each user, popularity aside."""


def draw_map(live: LiveModel, request: MapRequest) -> Map:
    earlier = {item_id: point for item_id, *point in request.earlier}
    seated, guests, keys, matches = _read_scene(live, request, list(earlier))
    if not seated.described:
        return {"items": [], "guests": [], "users": []}
    starts = np.array([earlier.get(item["item_id"], (np.nan, np.nan)) for item in seated.described], np.float32)
    points = arrange(seated.vectors, starts)
    guest_points = among(points, guests.vectors @ unit_rows(seated.vectors).T)
    users = zip(user_ids(live.store, keys), matches, _rounded(among(points, matches) + nudges(keys)), strict=True)
    return {
        "items": _placed(seated, points),
        "guests": _placed(guests, guest_points),
        "users": [{"user_id": user_id, "at": point} for user_id, match, point in users if user_id and match.any()],
    }


def _read_scene(live: LiveModel, request: MapRequest, earlier: list[str]) -> _Scene:
    loaded = live.refresh()
    candidates = _most_met(loaded, _rows_of(loaded, earlier))

    def sample(snapshot: LiveSnapshot) -> list[bytes]:
        own = [snapshot.key(request.user_id)] if request.user_id else []
        return list(dict.fromkeys(some_users(live.store, USERS) + own))

    with live.with_user_rows(sample) as (snapshot, (keys, rows)):
        model = snapshot.model
        seated = _mappable(snapshot, candidates if snapshot is loaded else NO_INDICES)[:ITEMS]
        guests = np.setdiff1d(_mappable(snapshot, _rows_of(snapshot, request.guests)), seated)
        targets, no_history = scoring.item_vectors(model)[seated], np.zeros(0, ENTRY)
        interests = np.empty((len(keys), targets.shape[1]), np.float32)
        for at in range(len(keys)):
            interests[at] = scoring.query(model, User(rows[at : at + 1], no_history), 0.0).vector
        return _Scene(_describe(snapshot, seated), _describe(snapshot, guests), keys, interests @ targets.T)


def _rows_of(snapshot: LiveSnapshot, item_ids: list[str]) -> Indices:
    return np.array([row for row in map(snapshot.names.index, item_ids) if row is not None], np.int32)


def _most_met(snapshot: LiveSnapshot, seated: Indices) -> Indices:
    """Best first, with spares for those that cannot be shown. It needs no lock: any recent count will do."""
    events = snapshot.model.items["events"].astype(np.float32)
    events[seated[seated < len(events)]] *= _SEAT_BONUS
    rows = np.flatnonzero(events)
    if len(rows) > 10 * ITEMS:
        rows = rows[np.argpartition(-events[rows], 10 * ITEMS)[: 10 * ITEMS]]
    return np.asarray(rows[np.lexsort((rows, -events[rows]))], np.int32)


def _mappable(snapshot: LiveSnapshot, rows: Indices) -> Indices:
    rows = rows[snapshot.catalog.listed(rows, time.time())]
    return np.asarray(rows[scoring.similarity_vectors(snapshot.model, rows).any(axis=1)])


def _describe(snapshot: LiveSnapshot, rows: Indices) -> _Items:
    counts = zip(rows.tolist(), snapshot.model.items["events"][rows].tolist(), strict=True)
    items: list[MappedItem] = [{**snapshot.catalog.describe(row), "events": events, "at": []} for row, events in counts]
    return _Items(items, scoring.similarity_vectors(snapshot.model, rows))


def _placed(items: _Items, points: Floats) -> list[MappedItem]:
    return [{**item, "at": point} for item, point in zip(items.described, _rounded(points), strict=True)]


def _rounded(points: Floats) -> list[list[float]]:
    return list(points.astype(float).round(3).tolist())
