"""The update of SVD++'s implicit vectors y, which both kinds of step share."""

from stream_rec.model.kernel_args import EventContext, ModelArrays
from stream_rec.model.rating.estimate import implicit_scale
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, load, store
from stream_rec.model.simd.vectors import bounded
from stream_rec.model.state.journal import touch

IMPLICIT_ITEMS = 8
"""How many of a user's last items have their y moved."""


@inline
def step_implicit(model: ModelArrays, event: EventContext, rate: float, decay: float) -> None:
    """y_j += rate·w_j·q/√n − decay·y_j for the user's last items. The user's sum s follows."""
    user = model.users.head[event.user]
    factors, implicit_sum = model.items.factors[event.item], model.users.implicit_sum[event.user]
    rate *= implicit_scale(user, event.params)
    for place in range(IMPLICIT_ITEMS):
        other, weight = user.recent[place], user.recent_weights[place]
        if weight != 0:
            weight *= abs(weight)  # `recent_weights` holds the weights' square roots.
            touch(model.journal, other)
            implicit = model.items.implicit[other]
            for at in range(0, len(factors), WIDTH):
                old = load(implicit, at)
                new = bounded(old + rate * weight * load(factors, at) - decay * old)
                store(implicit, at, new)
                store(implicit_sum, at, load(implicit_sum, at) + weight * (new - old))
