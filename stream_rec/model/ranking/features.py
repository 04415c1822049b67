"""The first stage's score: log₂ of the item's share, plus a dot product, plus boosts for likely successors."""

from typing import NamedTuple

import numpy as np

from stream_rec.contracts.type_bits import VISIT_SECONDS
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.cold_start import inherit
from stream_rec.model.kernel_args import EventContext, Scratch
from stream_rec.model.ranking.popularity import ALL_TIME, ShareWeights, expected_share
from stream_rec.model.ranking.successors import VOTE_TABLE_SIZE, VOTERS, cast_votes, take_votes
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, Lanes, greater, load, store
from stream_rec.model.simd.vectors import log2, set_scaled
from stream_rec.model.state.rows import (
    CATALOGUED,
    RANKING_FEATURES,
    RECENT,
    UNSEEN,
    ItemArrays,
    Record,
    UserArrays,
    padded,
)

RECENCY = (np.arange(1, padded(RECENT) + 1) ** -0.7).astype(np.float32)
"""The weight of each place in a user's last items."""
TIE = 0.5
"""How much of an item's q′ adds to its y′. Items that are met together then attract each other from the start."""
_MATCH_SHRINKAGE = 0.7
"""Scales down the dot product's learned weight when serving, since its errors gather at the top of a list."""
_BIAS_INPUT = 1.5
"""Added to every user's first factor, which makes an item's first factor its bias."""
SHARE, MATCH, LIFT, VOTE = range(RANKING_FEATURES)
"""The features of the score, which are the columns of the blend.

SHARE: log₂ of the item's share of recent events. MATCH: the dot product of the user's interest and the item's target.
VOTE: how often the item followed the user's last ones. LIFT: log₂ of how far those votes raise it above its share.
"""
_DAY, _FORTNIGHT = 86_400, 14 * 86_400


class UserQuery(NamedTuple):
    """A user, ready for scoring: score = prior + item vector · `vector`, plus `boosts` for the items in `boosted`."""

    vector: Floats
    boosted: Indices
    boosts: Floats


def new_query(ranking_factors: int) -> UserQuery:
    vector = np.zeros(padded(ranking_factors), np.float32)
    return UserQuery(vector, np.empty(VOTE_TABLE_SIZE, np.int32), np.empty(VOTE_TABLE_SIZE, np.float32))


@inline
def is_listed(item: Record, params: Record) -> bool:
    """An id that only events name needs some interest or a rating, or a dislike of a stray id would list it."""
    if item.kind == UNSEEN:
        return bool((item.popularity[ALL_TIME] > 0 or item.ratings > 0) and not params.catalogued_only)
    return bool(item.kind == CATALOGUED)


@inline
def pause_kind(user: Record, now: float) -> int:
    """Which blend applies. The weights of the score's features depend on how long the user has been away."""
    pause = now - user.last_time
    return int(pause > VISIT_SECONDS) + int(pause > _DAY) + int(pause > _FORTNIGHT)


@inline
def interest(users: UserArrays, items: ItemArrays, user_index: int, vector: Floats) -> None:
    """p′ + Σ w·(y′ + q′/2) over the user's last items."""
    user = users.head[user_index]
    for at in range(0, len(vector), WIDTH):
        lanes = load(users.taste[user_index], at)
        for place in range(RECENT):
            item = max(user.recent[place], 0)  # An empty place has no weight.
            met = load(items.context[item], at) + TIE * load(items.target[item], at)
            lanes += RECENCY[place] * user.recent_weights[place] * met
        store(vector, at, lanes)
    if user.events == 0:
        inherit(vector, items.target, user.tags)
    vector[0] += _BIAS_INPUT


@inline
def lift(votes: Lanes, shares: Lanes) -> Lanes:
    """log₂ of how far the votes raise an item above its share, or sink it."""
    up, down = greater(votes, 0), greater(0 - votes, 0)
    return log2((shares + up * up) / (shares + down * down))


@inline
def prepare(
    users: UserArrays, items: ItemArrays, event: EventContext, weights: ShareWeights, query: UserQuery, scratch: Scratch
) -> int:
    """Fill `query`, and return how many items it boosts. The blend is scaled so that the prior's weight is 1."""
    user, vote_table, shares = users.head[event.user], scratch.vote_table, scratch.shares
    blend = event.shared.blend[pause_kind(user, event.time)]
    interest(users, items, event.user, query.vector)
    set_scaled(query.vector, _MATCH_SHRINKAGE * blend[MATCH] / blend[SHARE], query.vector)
    cast_votes(user, items, VOTERS, vote_table)
    count = 0
    for place in range(VOTE_TABLE_SIZE if event.params.transitions else 0):
        item = vote_table.items[place]
        if vote_table.votes[place] != 0 and 0 <= item < len(items.head):
            query.boosted[count], query.boosts[count] = item, take_votes(vote_table, place)
            shares[count] = expected_share(items.head[item], event.shared, weights)
            count += 1
    for at in range(0, count, WIDTH):
        votes = load(query.boosts, at)
        boosts = blend[LIFT] * lift(votes, load(shares, at)) + blend[VOTE] * votes
        store(query.boosts, at, boosts / blend[SHARE])
    return count


@inline
def take_logs(shares: Floats, count: int) -> None:
    """Turn shares into priors. The array is padded to whole lanes."""
    for at in range(0, count, WIDTH):
        store(shares, at, log2(greater(load(shares, at), 1e-30)))
