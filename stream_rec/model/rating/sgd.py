"""Koren's step for SVD++: gradient descent with fixed rates and penalties."""

from stream_rec.model.batch import Floats
from stream_rec.model.kernel_args import EventContext, ModelArrays
from stream_rec.model.rating.implicit import step_implicit
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, load, store
from stream_rec.model.simd.vectors import bounded


@inline
def _descend(factors: Floats, gradient: Floats, rate: float, decay: float) -> None:
    for at in range(0, len(factors), WIDTH):
        store(factors, at, bounded(load(factors, at) * (1 - decay) + rate * load(gradient, at)))


@inline
def sgd_step(model: ModelArrays, event: EventContext, error: float, update_weight: float) -> None:
    """b += rate·(e − penalty·b), p += rate·(e·q − penalty·p) and q += rate·(e·z − penalty·q)."""
    users, items, params = model.users, model.items, event.params
    user, item = users.head[event.user], items.head[event.item]
    rate, decay = params.factor_rate * error, params.factor_rate * params.factor_penalty
    user.bias += params.bias_rate * (error - params.bias_penalty * user.bias)
    if event.updates_items and params.implicit_term:
        step_implicit(model, event, update_weight * rate, update_weight * decay)
    _descend(users.factors[event.user], items.factors[event.item], rate, decay)
    if event.updates_items:
        item.bias += update_weight * params.bias_rate * (error - params.bias_penalty * item.bias)
        _descend(items.factors[event.item], model.scratch.profile, update_weight * rate, update_weight * decay)
