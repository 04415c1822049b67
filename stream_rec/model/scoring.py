"""Predicted ratings, and the scores of a list's first stage. Nothing here changes the model."""

from functools import lru_cache
from threading import get_ident
from typing import NamedTuple

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.contracts.type_bits import BUILT_IN, DEFAULT_HIDING
from stream_rec.model.batch import EventBatch, Floats, Indices, Mask, Records
from stream_rec.model.kernel_args import EventContext, Scratch, new_scratch
from stream_rec.model.model import Model
from stream_rec.model.ranking import features
from stream_rec.model.ranking.features import UserQuery as UserQuery
from stream_rec.model.ranking.popularity import least_share, share_weights, trend
from stream_rec.model.ranking.recents import drop_unknown
from stream_rec.model.ranking.returns import is_hidden
from stream_rec.model.ranking.type_counts import type_share, type_weights
from stream_rec.model.rating.estimate import estimate
from stream_rec.model.rating.scale import mean_and_spread, on_scale
from stream_rec.model.simd.compiling import kernel
from stream_rec.model.simd.vectors import dot
from stream_rec.model.state import rows
from stream_rec.model.state.rows import ENTRY, NONE, ItemArrays, UserArrays
from stream_rec.model.state.users import User


@kernel
def _predict(
    users: UserArrays,
    items: ItemArrays,
    shared: Records,
    params: Records,
    pairs: Indices,
    blank: Records,
    scratch: Scratch,
    out: Floats,
) -> None:
    now = shared[0].clock
    for at in range(len(out)):
        event = EventContext(int(pairs[0, at]), int(pairs[1, at]), now, now, False, shared[0], params[0])
        drop_unknown(users.head[event.user], len(items.head))
        head = blank[0] if event.item == NONE else items.head[event.item]
        value, correction = estimate(users, items, event, head, scratch)
        out[at] = on_scale(shared[0], params[0], value + correction)


@kernel
def _prepare(
    users: UserArrays,
    items: ItemArrays,
    item_count: int,
    shared: Records,
    params: Records,
    now: float,
    out: UserQuery,
    scratch: Scratch,
) -> int:
    drop_unknown(users.head[0], len(items.head))
    weights = share_weights(shared[0], scratch.sizes)
    event = EventContext(0, NONE, now, now, False, shared[0], params[0])
    kept = 0
    for place in range(features.prepare(users, items, event, weights, out, scratch)):
        out.boosted[kept], out.boosts[kept] = out.boosted[place], out.boosts[place]
        kept += out.boosted[place] < item_count
    return kept


@kernel
def _shares(heads: Records, shared: Records, chosen: Indices, as_priors: bool, out: Floats) -> None:
    weights = share_weights(shared[0], out)
    for at in range(len(chosen)):
        head = heads[chosen[at]]
        out[at] = trend(head, shared[0], weights) + (least_share(shared[0]) if as_priors else 0.0)
    if as_priors:
        features.take_logs(out, len(chosen))


@kernel
def _add_matches(targets: Floats, vector: Floats, chosen: Indices, out: Floats) -> None:
    for at in range(len(chosen)):
        out[at] += dot(targets[chosen[at]], vector)


@kernel
def _type_shares(heads: Records, shared: Records, chosen: Indices, lane: int, out: Floats) -> None:
    weights = type_weights(shared[0], out)
    for at in range(len(chosen)):
        out[at] = type_share(heads[chosen[at]], shared[0], weights, lane)


class _ThreadSpace(NamedTuple):
    scratch: Scratch
    user_bytes: memoryview
    user_views: UserArrays
    """Of the one row in `user_bytes`."""


@lru_cache(maxsize=64)
def _space_of(factors: int, ranking_factors: int, _thread: int) -> _ThreadSpace:
    """Kept for each thread, since making it takes longer than a query does."""
    settings = ModelSettings(factors=factors, ranking_factors=ranking_factors)
    table = rows.allocate(2, rows.row_types(settings)[0])
    return _ThreadSpace(new_scratch(settings), rows.as_bytes(table)[0].data, rows.user_views(table))


def _space(model: Model) -> _ThreadSpace:
    return _space_of(model.settings.factors, model.settings.ranking_factors, get_ident())


@kernel
def _interests(users: UserArrays, items: ItemArrays, out: Floats) -> None:
    for user in range(len(out)):
        drop_unknown(users.head[user], len(items.head))
        features.interest(users, items, user, out[user])


def views_of(model: Model, user_rows: Records) -> UserArrays:
    """Of a copy. Those of a single row hold until this thread's next call."""
    if user_rows.size == 1:
        space = _space(model)
        space.user_bytes[:] = user_rows.tobytes()
        return space.user_views
    # Joined as bytes, since NumPy takes longer to compare the record types than a whole query takes.
    joined = bytearray().join([user_rows.tobytes(), model.user_table.blank.tobytes() * 2])
    return rows.user_views(np.frombuffer(joined, model.user_table.dtype))


def _chosen(model: Model, items: Indices | None) -> Indices:
    if items is None:
        return np.arange(len(model.items), dtype=np.int32)
    chosen = np.array(items, np.int32)
    if len(chosen) and not 0 <= chosen.min() <= chosen.max() < len(model.items):
        raise IndexError("no such item")
    return chosen


def new_user(model: Model) -> User:
    return User(rows.copied(model.user_table.blank), np.zeros(0, ENTRY))


def fold_in(model: Model, user: User, batch: EventBatch) -> User:
    """The user after these events, from which the items learn nothing."""
    return model.folded(user, batch)


def predict(model: Model, user_rows: Records, items: Indices) -> Floats:
    """The rating of each item by the user beside it, or by the only user given. An unknown item is -1."""
    items = np.asarray(items, np.int32)
    pairs = np.empty((2, len(items)), np.int32)
    pairs[0] = np.arange(np.size(user_rows))
    pairs[1] = np.where((items >= 0) & (items < len(model.items)), items, NONE)
    out, scratch = (np.empty(len(items), np.float32), _space(model).scratch)
    _predict(
        views_of(model, user_rows),
        model.item_table.views,
        model.shared,
        model.params,
        pairs,
        model.item_table.blank_head,
        scratch,
        out,
    )
    return out


def standard_errors(model: Model, items: Indices) -> Floats:
    """Of each item's mean rating. One that has none is as unsure as a single rating."""
    _, spread = rating_mean_and_spread(model.shared, model.params)
    return np.asarray(spread / np.sqrt(np.maximum(model.items["ratings"][items], 1)), np.float32)


@kernel
def rating_mean_and_spread(shared: Records, params: Records) -> tuple[float, float]:
    return mean_and_spread(shared[0], params[0])


def predict_all(model: Model, user: User) -> Floats:
    return predict(model, user.row, _chosen(model, None))


@kernel
def _listed(heads: Records, params: Records, chosen: Indices, out: Mask) -> None:
    for at in range(len(chosen)):
        out[at] = features.is_listed(heads[chosen[at]], params[0])


def listed(model: Model, items: Indices | None = None) -> Mask:
    """Which rows are items that may be recommended."""
    chosen = _chosen(model, items)
    out = np.empty(len(chosen), bool)
    _listed(model.item_table.views.head, model.params, chosen, out)
    return out


@kernel
def _hidden(heads: Records, history: Records, now: float, returns: bool, out: Indices) -> int:
    count = 0
    for entry in history:
        if is_hidden(heads[0], entry, now) or (entry.types & DEFAULT_HIDING != 0 and not returns):
            out[count] = entry.item
            count += 1
    return count


def hidden_items(model: Model, user: User, now: float, returns: bool = True) -> Indices:
    """Unless `returns`, an event for whose type `hide_seconds` says nothing hides its item for good."""
    out = np.empty(len(user.history), np.int32)
    return out[: _hidden(views_of(model, user.row).head, user.history, now, returns, out)]


def query(model: Model, user: User, now: float) -> UserQuery:
    out, users = features.new_query(model.settings.ranking_factors), views_of(model, user.row)
    count = _prepare(
        users, model.item_table.views, len(model.items), model.shared, model.params, now, out, _space(model).scratch
    )
    return UserQuery(out.vector, out.boosted[:count], out.boosts[:count])


def item_vectors(model: Model) -> Floats:
    return model.items["target"]


def _popularity(model: Model, items: Indices | None, as_priors: bool) -> Floats:
    chosen = _chosen(model, items)
    out = np.ones(rows.padded(len(chosen)), np.float32)
    _shares(model.item_table.views.head, model.shared, chosen, as_priors, out)
    return out[: len(chosen)]


def priors(model: Model, items: Indices | None = None) -> Floats:
    """The part of the score that is the same for every user: log₂ of the item's expected share of events."""
    return _popularity(model, items, as_priors=True)


def trending(model: Model, items: Indices | None = None) -> Floats:
    """Each item's share of recent events."""
    return _popularity(model, items, as_priors=False)


def type_shares(model: Model, items: Indices | None, event_type: str) -> Floats:
    """Like `trending`, but counting only the events of one built-in type."""
    chosen = _chosen(model, items)
    out = np.empty(rows.padded(len(chosen)), np.float32)
    _type_shares(model.item_table.views.head, model.shared, chosen, BUILT_IN.index(event_type), out)
    return out[: len(chosen)]


def score(model: Model, query: UserQuery, items: Indices | None = None) -> Floats:
    """priors + item_vectors @ query.vector + boosts."""
    chosen = _chosen(model, items)
    scores = priors(model, chosen)
    _add_matches(model.item_table.views.target, query.vector, chosen, scores)
    if items is None:
        scores[query.boosted] += query.boosts
    elif len(query.boosted):
        order = np.argsort(query.boosted)
        nearest = order[np.searchsorted(query.boosted, chosen, sorter=order) % len(order)]
        scores += np.where(query.boosted[nearest] == chosen, query.boosts[nearest], 0)
    return scores


def user_vectors(model: Model, user_rows: Records) -> Floats:
    """Vectors whose cosine says how alike two users are, in what they choose and in how they rate."""
    user_rows = np.atleast_1d(user_rows)
    interests = np.empty(user_rows["taste"].shape, np.float32)
    _interests(views_of(model, user_rows), model.item_table.views, interests)
    return np.hstack([_without_bias(interests), user_rows["factors"]])


def lasting_user_vectors(user_rows: Records) -> Floats:
    """The part of `user_vectors` that is in the users' own rows, and so does not move as the items learn."""
    return np.hstack([_without_bias(user_rows["taste"].copy()), user_rows["factors"]])


def similarity_vectors(model: Model, items: Indices | None = None) -> Floats:
    """Vectors whose cosine says how alike two items are."""
    chosen = slice(None) if items is None else items
    return _without_bias(model.items["target"][chosen] + model.items["context"][chosen])


def _without_bias(vectors: Floats) -> Floats:
    vectors[..., 0] = 0
    return vectors
