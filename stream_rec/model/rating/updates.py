"""How a rating updates the model. docs/model.md gives the equations."""

import math
from typing import NamedTuple

from stream_rec.model.cold_start import inherit, inherit_bias, is_milestone, report_ratings
from stream_rec.model.kernel_args import EventContext, ModelArrays
from stream_rec.model.rating.corrector import learn_correction, note_habits
from stream_rec.model.rating.estimate import Estimate
from stream_rec.model.rating.kalman import BIAS_MEMORY, kalman_step, plain_step
from stream_rec.model.rating.scale import count_rating, standardise
from stream_rec.model.rating.sgd import sgd_step
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.vectors import clip

_MOST_COUNTED = 1_000
"""How many of one user's ratings count towards the mean and spread of all."""
_LARGEST_ERROR = 10.0
_LEAST_COUNTED_WEIGHT = 0.5
"""A rating with a smaller update weight is part of a flood, and does not count as one of the item's ratings."""


class Rating(NamedTuple):
    value: float
    replaced: float
    """The user's earlier rating of the item, or NaN."""
    events_since: int
    """The item's events after the user's last one on it."""
    update_weight: float
    """How far the rating may move the item, from 0 to 1."""


@inline
def _count(model: ModelArrays, event: EventContext, rating: Rating) -> None:
    """At its first rating, a user or item takes what its tags have learned."""
    users, items = model.users, model.items
    user, item = users.head[event.user], items.head[event.item]
    if user.ratings == 0:
        user.bias += inherit_bias(items, user.tags)
        inherit(users.factors[event.user], items.factors, user.tags)
    user.ratings += 1
    if event.updates_items and (rating.update_weight > _LEAST_COUNTED_WEIGHT or item.ratings == 0):
        if user.ratings <= _MOST_COUNTED:
            count_rating(event.shared, rating.value)
        if item.ratings == 0:
            event.shared.rated_items += 1
            item.bias += inherit_bias(items, item.tags)
            inherit(items.factors[event.item], items.factors, item.tags)
        item.ratings += 1


@inline
def learn_rating(model: ModelArrays, event: EventContext, estimate: Estimate, rating: Rating) -> None:
    users, items, shared, params = model.users, model.items, event.shared, event.params
    user, item, update_weight = users.head[event.user], items.head[event.item], rating.update_weight
    _count(model, event, rating)
    standard = standardise(shared, params, rating.value)
    error, new_share = clip(standard - estimate.value, -_LARGEST_ERROR, _LARGEST_ERROR), 1.0
    if params.corrector:
        note_habits(model, event, standard, error, rating.value >= shared.highest)
        if event.updates_items:
            learn_correction(shared, model.scratch, update_weight * (error - estimate.correction))
    if not math.isnan(rating.replaced):
        # Take back as much of the old rating as the model still holds, but never move away from the new one.
        held = math.exp(-rating.events_since / BIAS_MEMORY)
        change = error - held * (standardise(shared, params, rating.replaced) - estimate.value)
        error, new_share = clip(change, -_LARGEST_ERROR, _LARGEST_ERROR) if change * error > 0 else 0.0, 1 - held

    plain_step(user, item, standard, update_weight if event.updates_items else 0.0)
    if params.kalman:
        kalman_step(model, event, error, new_share, update_weight)
    else:
        sgd_step(model, event, error, update_weight)
    if event.updates_items and is_milestone(user.ratings):
        report_ratings(items, model.journal, user.tags, user.bias, users.factors[event.user])
    if event.updates_items and update_weight > _LEAST_COUNTED_WEIGHT and is_milestone(item.ratings):
        report_ratings(items, model.journal, item.tags, item.bias, items.factors[event.item])
