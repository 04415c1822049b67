"""The predicted rating: SVD++ (Koren, 2008), in units of the ratings' spread about their mean."""

import math
from typing import NamedTuple

from stream_rec.model.cold_start import inherit, inherit_bias
from stream_rec.model.kernel_args import EventContext, Scratch
from stream_rec.model.rating.corrector import correction
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.vectors import add_scaled, clear, dot, set_scaled
from stream_rec.model.state.rows import ItemArrays, Record, UserArrays


class Estimate(NamedTuple):
    value: float
    correction: float


@inline
def implicit_scale(user: Record, params: Record) -> float:
    """1/√n. A few faint events count for less than one full one."""
    return float(params.implicit_term / math.sqrt(max(user.implicit_norm, 1.0)))


@inline
def estimate(users: UserArrays, items: ItemArrays, event: EventContext, item: Record, scratch: Scratch) -> Estimate:
    """b_u + (1 + contrast)·b_i + q·(p + s/√n), with the last bracket left in `scratch.profile`.

    `item` is the head of the event's item, or a blank one for an unknown item.
    """
    user = users.head[event.user]
    set_scaled(scratch.profile, implicit_scale(user, event.params), users.implicit_sum[event.user])
    add_scaled(scratch.profile, 1.0, users.factors[event.user])
    value = 1.0 * user.bias
    if user.ratings == 0:
        value += inherit_bias(items, user.tags)
        inherit(scratch.profile, items.factors, user.tags)
    if item.ratings > 0:
        bias, product = 1.0 * item.bias, dot(items.factors[event.item], scratch.profile)
    else:
        clear(scratch.inherited)
        inherit(scratch.inherited, items.factors, item.tags)
        bias, product = inherit_bias(items, item.tags), dot(scratch.inherited, scratch.profile)
    value += (1 + user.contrast) * bias + product
    if not event.params.corrector:
        return Estimate(value, 0.0)
    return Estimate(value, correction(user, item, event, value, product, scratch))
