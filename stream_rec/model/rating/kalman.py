"""The Kalman step, which keeps a variance v beside each parameter θ.

With e the error and g the gradient of the estimate for θ:

    S = noise + Σ v·g²        θ += v·g·e / S        v −= v²·g² / S

Each variance then grows by a small drift, so that old ratings are forgotten.
"""

import math
from typing import NamedTuple

from stream_rec.model.batch import Floats
from stream_rec.model.kernel_args import EventContext, ModelArrays
from stream_rec.model.rating.implicit import step_implicit
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, broadcast, load, store, total
from stream_rec.model.simd.vectors import bounded, clip, dot, move
from stream_rec.model.state.initial import USER_FACTOR_VARIANCE
from stream_rec.model.state.rows import Record

NOISE = 0.5
EXCESS_NOISE_WEIGHT = 0.15
"""How far the noise follows the size of the user's own errors."""
BIAS_MEMORY = 400.0
"""An item's bias rests on about this many of its last ratings."""
FACTOR_MEMORY = 1600.0
IMPLICIT_RATE = 0.03
_LARGEST_SQUARED_SCORE = 10.0
_NOISE_PRIOR_COUNT, _NOISE_MEMORY = 11, 100
"""A user's excess noise is a running mean. It starts as if over the first count, and covers at most the second."""
_LEAST_CONTRAST, _MOST_CONTRAST = -0.8, 1.0
_VISIT_DRIFT = 0.001
_SURPRISE_RATE = 0.05
_LARGEST_SURPRISE = 2.0
_CHANGE_THRESHOLD = 0.6
"""A mean error this large, nearly four standard errors, shows that an item's quality has changed."""
_CHANGED_VARIANCE = 0.02


class Innovation(NamedTuple):
    scaled_error: float
    """e / S"""
    precision: float
    """1 / S, times the share of the rating that is new evidence."""


@inline
def _weighted(innovation: Innovation, update_weight: float) -> Innovation:
    return Innovation(update_weight * innovation.scaled_error, update_weight * innovation.precision)


@inline
def begin_sitting(user: Record) -> None:
    user.recent_error = user.visit_ratings = 0.0
    user.bias_variance += _VISIT_DRIFT * (1 - user.bias_variance)


@inline
def _projected_variance(variances: Floats, gradient: Floats) -> float:
    """Σ v·g²"""
    terms = broadcast(0)
    for at in range(0, len(variances), WIDTH):
        terms += load(variances, at) * load(gradient, at) * load(gradient, at)
    return float(total(terms))


@inline
def _updated(
    value: float, variance: float, gradient: float, innovation: Innovation, drift: float
) -> tuple[float, float]:
    """The new θ and v, for numbers or for lanes."""
    gain = variance * gradient
    shrunk = variance - gain * gain * innovation.precision
    return value + gain * innovation.scaled_error, shrunk * (1 + drift * (1 - variance))


@inline
def _update_vector(factors: Floats, variances: Floats, gradient: Floats, innovation: Innovation, drift: float) -> None:
    for at in range(0, len(factors), WIDTH):
        values, new_variances = _updated(load(factors, at), load(variances, at), load(gradient, at), innovation, drift)
        store(factors, at, bounded(values))
        store(variances, at, new_variances)


@inline
def _detect_change(item: Record, deviations: float, update_weight: float) -> None:
    surprise = clip(deviations, -_LARGEST_SURPRISE, _LARGEST_SURPRISE)
    item.surprise += update_weight * _SURPRISE_RATE * (surprise - item.surprise)
    if abs(item.surprise) > _CHANGE_THRESHOLD:
        item.bias_variance = max(item.bias_variance, _CHANGED_VARIANCE)


@inline
def kalman_step(model: ModelArrays, event: EventContext, error: float, new_share: float, update_weight: float) -> None:
    """`new_share` is how much of the rating is new evidence, and `update_weight` how far it may move the item."""
    user, item, params = model.users.head[event.user], model.items.head[event.item], event.params
    factors, variances, profile = (
        model.items.factors[event.item],
        model.items.variances[event.item],
        model.scratch.profile,
    )
    length_squared = dot(factors, factors)
    innovation_variance = NOISE + user.bias_variance + item.bias_variance
    innovation_variance += user.contrast_variance * item.bias**2 * params.contrast
    innovation_variance += user.factor_variance * length_squared
    innovation_variance += _projected_variance(variances, profile)
    excess = min(error * error / innovation_variance, _LARGEST_SQUARED_SCORE) - 1
    user.excess_noise += (excess - user.excess_noise) / min(user.ratings + _NOISE_PRIOR_COUNT, _NOISE_MEMORY)
    innovation_variance += EXCESS_NOISE_WEIGHT * user.excess_noise
    innovation = Innovation(error / innovation_variance, new_share / innovation_variance)

    user.bias, user.bias_variance = _updated(user.bias, user.bias_variance, 1.0, innovation, 1 / FACTOR_MEMORY)
    if params.contrast:
        contrast, user.contrast_variance = _updated(user.contrast, user.contrast_variance, item.bias, innovation, 0.0)
        user.contrast = clip(contrast, _LEAST_CONTRAST, _MOST_CONTRAST)
    # A user's factors share one variance, which keeps the row small. It stops shrinking where an item's would.
    move(model.users.factors[event.user], user.factor_variance * innovation.scaled_error, factors)
    shrinkage = user.factor_variance * length_squared * innovation.precision / max(params.factors, 1)
    user.factor_variance *= 1 - shrinkage + (1 - user.factor_variance / USER_FACTOR_VARIANCE) / FACTOR_MEMORY

    if event.updates_items:
        for_item = _weighted(innovation, update_weight)
        if params.implicit_term:
            step_implicit(model, event, IMPLICIT_RATE * for_item.scaled_error, 0.0)
        item.bias, item.bias_variance = _updated(
            item.bias, item.bias_variance, 1.0, for_item, update_weight / BIAS_MEMORY
        )
        _update_vector(factors, variances, profile, for_item, update_weight / FACTOR_MEMORY)
        _detect_change(item, error / math.sqrt(innovation_variance), update_weight)


@inline
def plain_step(user: Record, item: Record, rating: float, update_weight: float) -> None:
    """The same step for the biases-only predictor that the model is compared with."""
    precision = 1 / (NOISE + user.plain_variance + item.plain_variance)
    innovation = Innovation((rating - user.plain_bias - item.plain_bias) * precision, precision)
    user.plain_bias, user.plain_variance = _updated(
        user.plain_bias, user.plain_variance, 1.0, innovation, 1 / BIAS_MEMORY
    )
    if update_weight > 0:
        for_item, drift = _weighted(innovation, update_weight), update_weight / BIAS_MEMORY
        item.plain_bias, item.plain_variance = _updated(item.plain_bias, item.plain_variance, 1.0, for_item, drift)
