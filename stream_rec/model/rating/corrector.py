"""A small network that learns what SVD++ gets wrong, from a few facts on the user and the item.

It finds such things as a ceiling on the scale, harsh heavy raters and well-liked popular items, which differ from log
to log. It corrects the prediction only: SVD++ learns from its own error.
"""

import math

from stream_rec.model.kernel_args import Scratch, in_visit
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, greater, lesser, load, spread, store, total
from stream_rec.model.simd.vectors import bounded, clip, log2
from stream_rec.model.state.rows import CORRECTOR_INPUTS, Record

_HIDDEN_RATE = 0.3
_OUTPUT_RATE = 0.0005
_LEAST_PACE = 0.03
_POPULARITY = 0
"""The place of this fact."""


@inline
def _fill_inputs(
    user: Record, item: Record, shared: Record, now: float, estimate: float, product: float, scratch: Scratch
) -> None:
    """Each is scaled to about ±1."""
    inputs, known, visiting = scratch.inputs, user.ratings > 0, in_visit(user, now)
    inputs[0] = (item.ratings + 1) / (shared.ratings / (shared.rated_items + 1) + 1)
    inputs[1] = 1 + user.ratings
    inputs[2] = 1 + clip(now - user.last_time, 0.0, 1e7)
    inputs[3] = 1 + user.visit_ratings * visiting
    store(inputs, 0, log2(greater(load(inputs, 0), 1e-3)))
    inputs[0] *= 0.35
    inputs[1] = 0.2 * inputs[1] - 1
    inputs[2] = 0.1 * inputs[2] - 1
    inputs[3] *= 0.2
    inputs[4] = 1
    inputs[5] = estimate
    inputs[6] = 2 * user.bias
    inputs[7] = 2 * item.bias
    inputs[8] = 3 * item.surprise
    inputs[9] = 2 * product
    inputs[10] = 2 / math.sqrt(1 + user.ratings) - 0.5
    inputs[11] = 2 / math.sqrt(1 + item.ratings) - 0.5
    inputs[12] = user.recent_error * visiting
    inputs[13] = (user.recent_rating - estimate) * known
    inputs[14] = user.excess_noise
    inputs[15] = 2 * user.recent_quality
    inputs[16] = user.recent_popularity
    inputs[17] = 3 * user.top_share
    inputs[18] = 3 * (item.plain_bias - item.bias)
    inputs[19] = 3 * (user.plain_bias - user.bias)


@inline
def correction(
    user: Record, item: Record, shared: Record, now: float, estimate: float, product: float, scratch: Scratch
) -> float:
    """What to add to `estimate`, of which `product` is the factors' part. Leaves its working in `scratch`."""
    _fill_inputs(user, item, shared, now, estimate, product, scratch)
    hidden = spread(0)
    for feature in range(CORRECTOR_INPUTS):
        hidden += scratch.inputs[feature] * load(shared.hidden_weights, feature * WIDTH)
    store(scratch.hidden, 0, greater(hidden, 0))
    return clip(float(total(greater(hidden, 0) * load(shared.output_weights, 0))), -2.0, 2.0)


@inline
def learn_correction(shared: Record, scratch: Scratch, error: float) -> None:
    """One step of gradient descent, after `correction`."""
    pull = clip(error, -3.0, 3.0) * max(1 / math.sqrt(1 + shared.ratings / 2000), _LEAST_PACE)
    hidden, output = load(scratch.hidden, 0), load(shared.output_weights, 0)
    back = lesser(hidden * 1e30, 1) * output * (_HIDDEN_RATE * pull)
    for feature in range(CORRECTOR_INPUTS):
        weights = load(shared.hidden_weights, feature * WIDTH)
        store(shared.hidden_weights, feature * WIDTH, bounded(weights + scratch.inputs[feature] * back))
    store(shared.output_weights, 0, bounded(output + hidden * (_OUTPUT_RATE * pull)))


@inline
def note_habits(user: Record, item: Record, scratch: Scratch, rating: float, error: float, is_top: bool) -> None:
    """Keep the running means that the facts are made of. Counts include this rating."""
    user.visit_ratings += 1
    user.recent_error = error + 0.5 * user.recent_error
    user.recent_rating += (rating - user.recent_rating) / min(user.ratings, 5)
    user.recent_quality += 0.3 * (item.bias - user.recent_quality)
    user.recent_popularity += (scratch.inputs[_POPULARITY] - user.recent_popularity) / min(user.ratings, 10)
    user.top_share += (is_top - user.top_share) / min(user.ratings + 1, 100)
