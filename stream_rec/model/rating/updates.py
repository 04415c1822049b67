"""What a rating teaches: the Kalman step, Koren's step, and the step of the biases-only predictor."""

import math

from stream_rec.model.batch import Floats
from stream_rec.model.cold_start import inherit, inherit_bias, is_milestone, report_ratings
from stream_rec.model.kernel_args import EventContext, Scratch
from stream_rec.model.rating.corrector import learn_correction, note_habits
from stream_rec.model.rating.estimate import Estimate, implicit_scale
from stream_rec.model.rating.scale import count_rating, standardise
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, load, spread, store, total
from stream_rec.model.simd.vectors import bounded, clip, dot, move
from stream_rec.model.state.initial import USER_FACTOR_VARIANCE
from stream_rec.model.state.journal import Journal, touch
from stream_rec.model.state.rows import ItemArrays, Record, UserArrays

NOISE = 0.5
EXCESS_NOISE_WEIGHT = 0.15
"""How far the noise follows the size of the user's own errors."""
BIAS_MEMORY = 400.0
"""An item's bias rests on about this many of its last ratings."""
FACTOR_MEMORY = 1600.0
IMPLICIT_ITEMS = 8
"""How many of a user's last items have their y moved."""
IMPLICIT_RATE = 0.03
_VISIT_DRIFT = 0.001
_MOST_COUNTED = 1_000
"""How many of one user's ratings count towards the mean and spread of all."""
_SURPRISE_RATE = 0.05
_ALARMED_VARIANCE = 0.02
_ALARM = 0.6
"""Errors that keep to one side by this much, nearly four deviations of their mean, say that an item has changed."""


@inline
def begin_visit(user: Record) -> None:
    user.recent_error = user.visit_ratings = 0.0
    user.bias_variance += _VISIT_DRIFT * (1 - user.bias_variance)


@inline
def _uncertainty(variances: Floats, gradient: Floats) -> float:
    """Σ v·x²"""
    terms = spread(0)
    for at in range(0, len(variances), WIDTH):
        terms += load(variances, at) * load(gradient, at) * load(gradient, at)
    return float(total(terms))


@inline
def _correct(factors: Floats, variances: Floats, gradient: Floats, pull: float, shrink: float, drift: float) -> None:
    """θ += v·x·e/S and v −= v²x²/S, where `pull` is e/S and `shrink` is 1/S."""
    for at in range(0, len(factors), WIDTH):
        variance = load(variances, at)
        gain = variance * load(gradient, at)
        store(factors, at, bounded(load(factors, at) + gain * pull))
        store(variances, at, (variance - gain * gain * shrink) * (1 + drift * (1 - variance)))


@inline
def _correct_one(
    value: float, variance: float, gradient: float, pull: float, shrink: float, drift: float
) -> tuple[float, float]:
    gain = variance * gradient
    return value + gain * pull, (variance - gain * gain * shrink) * (1 + drift * (1 - variance))


@inline
def _step_implicit(
    users: UserArrays, items: ItemArrays, journal: Journal, event: EventContext, pull: float, decay: float
) -> None:
    """Move y for the user's last items, and s with them."""
    user = users.head[event.user]
    factors, implicit_sum = items.factors[event.item], users.implicit_sum[event.user]
    pull *= implicit_scale(user, event.tuning)
    for place in range(IMPLICIT_ITEMS):
        other, weight = user.recent[place], user.recent_weights[place]
        if weight != 0:
            weight *= abs(weight)  # The list holds the weights' roots.
            touch(journal, other)
            implicit = items.implicit[other]
            for at in range(0, len(factors), WIDTH):
                old = load(implicit, at)
                new = bounded(old + pull * weight * load(factors, at) - decay * old)
                store(implicit, at, new)
                store(implicit_sum, at, load(implicit_sum, at) + weight * (new - old))


@inline
def _watch_for_change(item: Record, deviations: float, update_weight: float) -> None:
    item.surprise += update_weight * _SURPRISE_RATE * (clip(deviations, -2.0, 2.0) - item.surprise)
    if abs(item.surprise) > _ALARM:
        item.bias_variance = max(item.bias_variance, _ALARMED_VARIANCE)


@inline
def _kalman_step(
    users: UserArrays,
    items: ItemArrays,
    journal: Journal,
    event: EventContext,
    scratch: Scratch,
    error: float,
    news: float,
    update_weight: float,
) -> None:
    """`news` is how much of the rating is new evidence, and `update_weight` how far it may move the item."""
    user, item, tuning = users.head[event.user], items.head[event.item], event.tuning
    factors = items.factors[event.item]
    innovation_variance = NOISE + user.bias_variance + item.bias_variance
    innovation_variance += user.contrast_variance * item.bias**2 * tuning.contrast
    length_squared = dot(factors, factors)
    innovation_variance += user.factor_variance * length_squared
    innovation_variance += _uncertainty(items.variances[event.item], scratch.profile)
    user.excess_noise += (min(error * error / innovation_variance, 10.0) - 1 - user.excess_noise) / min(
        user.ratings + 11, 100
    )
    innovation_variance += EXCESS_NOISE_WEIGHT * user.excess_noise
    pull, shrink = error / innovation_variance, news / innovation_variance

    user.bias, user.bias_variance = _correct_one(user.bias, user.bias_variance, 1.0, pull, shrink, 1 / FACTOR_MEMORY)
    if tuning.contrast:
        contrast, user.contrast_variance = _correct_one(
            user.contrast, user.contrast_variance, item.bias, pull, shrink, 0.0
        )
        user.contrast = clip(contrast, -0.8, 1.0)
    # A user's factors share one variance, which keeps the row small. It stops shrinking where an item's would.
    move(users.factors[event.user], user.factor_variance * pull, factors)
    shrinkage = user.factor_variance * length_squared * shrink / max(tuning.factors, 1)
    user.factor_variance *= 1 - shrinkage + (1 - user.factor_variance / USER_FACTOR_VARIANCE) / FACTOR_MEMORY
    if event.updates_items:
        pull, shrink = update_weight * pull, update_weight * shrink
        if tuning.implicit_term:
            _step_implicit(users, items, journal, event, IMPLICIT_RATE * pull, 0.0)
        item.bias, item.bias_variance = _correct_one(
            item.bias, item.bias_variance, 1.0, pull, shrink, update_weight / BIAS_MEMORY
        )
        _correct(factors, items.variances[event.item], scratch.profile, pull, shrink, update_weight / FACTOR_MEMORY)
        _watch_for_change(item, error / math.sqrt(innovation_variance), update_weight)


@inline
def _descend(factors: Floats, gradient: Floats, pull: float, decay: float) -> None:
    for at in range(0, len(factors), WIDTH):
        store(factors, at, bounded(load(factors, at) * (1 - decay) + pull * load(gradient, at)))


@inline
def _koren_step(
    users: UserArrays,
    items: ItemArrays,
    journal: Journal,
    event: EventContext,
    scratch: Scratch,
    error: float,
    update_weight: float,
) -> None:
    user, item, tuning = users.head[event.user], items.head[event.item], event.tuning
    pull, decay = tuning.factor_rate * error, tuning.factor_rate * tuning.factor_penalty
    user.bias += tuning.bias_rate * (error - tuning.bias_penalty * user.bias)
    if event.updates_items and tuning.implicit_term:
        _step_implicit(users, items, journal, event, update_weight * pull, update_weight * decay)
    _descend(users.factors[event.user], items.factors[event.item], pull, decay)
    if event.updates_items:
        item.bias += update_weight * tuning.bias_rate * (error - tuning.bias_penalty * item.bias)
        _descend(items.factors[event.item], scratch.profile, update_weight * pull, update_weight * decay)


@inline
def _plain_step(user: Record, item: Record, rating: float, update_weight: float) -> None:
    """The Kalman step of the biases-only predictor that the model is compared with."""
    shrink = 1 / (NOISE + user.plain_variance + item.plain_variance)
    pull = (rating - user.plain_bias - item.plain_bias) * shrink
    user.plain_bias, user.plain_variance = _correct_one(
        user.plain_bias, user.plain_variance, 1.0, pull, shrink, 1 / BIAS_MEMORY
    )
    if update_weight > 0:
        item.plain_bias, item.plain_variance = _correct_one(
            item.plain_bias,
            item.plain_variance,
            1.0,
            update_weight * pull,
            update_weight * shrink,
            update_weight / BIAS_MEMORY,
        )


@inline
def _count(users: UserArrays, items: ItemArrays, event: EventContext, rating: float, update_weight: float) -> None:
    """At its first rating, a user or item takes what its tags have learned."""
    user, item = users.head[event.user], items.head[event.item]
    if user.ratings == 0:
        user.bias += inherit_bias(items, user.tags)
        inherit(users.factors[event.user], items.factors, user.tags)
    user.ratings += 1
    if event.updates_items and (update_weight > 0.5 or item.ratings == 0):
        if user.ratings <= _MOST_COUNTED:
            count_rating(event.shared, rating)
        if item.ratings == 0:
            event.shared.rated_items += 1
            item.bias += inherit_bias(items, item.tags)
            inherit(items.factors[event.item], items.factors, item.tags)
        item.ratings += 1


@inline
def learn_rating(
    users: UserArrays,
    items: ItemArrays,
    journal: Journal,
    event: EventContext,
    scratch: Scratch,
    estimate: Estimate,
    rating: float,
    replaced: float,
    since: int,
    update_weight: float,
) -> None:
    """`replaced` is the user's earlier rating of the item, or NaN, and `since` counts the item's events after it."""
    user, item, shared, tuning = users.head[event.user], items.head[event.item], event.shared, event.tuning
    _count(users, items, event, rating, update_weight)
    standard = standardise(shared, tuning, rating)
    error, news = clip(standard - estimate.value, -10.0, 10.0), 1.0
    if tuning.corrector:
        note_habits(user, item, scratch, standard, error, rating >= shared.highest)
        if event.updates_items:
            learn_correction(shared, scratch, update_weight * (error - estimate.correction))
    if not math.isnan(replaced):
        # Take back as much of the old rating as the model still holds, but never move away from the new one.
        held = math.exp(-since / BIAS_MEMORY)
        change = error - held * (standardise(shared, tuning, replaced) - estimate.value)
        error, news = clip(change, -10.0, 10.0) if change * error > 0 else 0.0, 1 - held

    _plain_step(user, item, standard, update_weight if event.updates_items else 0.0)
    if tuning.kalman:
        _kalman_step(users, items, journal, event, scratch, error, news, update_weight)
    else:
        _koren_step(users, items, journal, event, scratch, error, update_weight)
    if event.updates_items and is_milestone(user.ratings):
        report_ratings(items, journal, user.tags, user.bias, users.factors[event.user])
    if event.updates_items and update_weight > 0.5 and is_milestone(item.ratings):
        report_ratings(items, journal, item.tags, item.bias, items.factors[event.item])
