"""A small network that learns what SVD++ gets wrong, from a few features of the user and the item.

It finds such things as a ceiling on the scale, harsh heavy raters and well-liked popular items, which differ from log
to log. It corrects the prediction only: SVD++ learns from its own error.
"""

import math
from enum import IntEnum, auto

from stream_rec.model.batch import Floats
from stream_rec.model.kernel_args import EventContext, ModelArrays, Scratch, in_sitting
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, broadcast, greater, lesser, load, store, total
from stream_rec.model.simd.vectors import bounded, clip, log2
from stream_rec.model.state.rows import CORRECTOR_INPUTS, Record

_HIDDEN_RATE = 0.3
_OUTPUT_RATE = 0.0005
_SETTLING_RATINGS = 2_000
"""The rates fall with the root of the ratings seen, in units of this many, down to `_LEAST_RATE_SHARE`."""
_LEAST_RATE_SHARE = 0.03
_LARGEST_CORRECTION, _LARGEST_ERROR = 2.0, 3.0
_LONGEST_PAUSE_SECONDS = 1e7
# How fast the running means of a user's habits forget. Memories are in ratings.
_ERROR_DECAY, _QUALITY_RATE = 0.5, 0.3
_RATING_MEMORY, _POPULARITY_MEMORY, _TOP_SHARE_MEMORY = 5, 10, 100


class Input(IntEnum):
    """The network's inputs. The first four are logarithms."""

    ITEM_POPULARITY = 0
    USER_RATINGS = auto()
    PAUSE = auto()
    VISIT_RATINGS = auto()
    CONSTANT = auto()
    ESTIMATE = auto()
    USER_BIAS = auto()
    ITEM_BIAS = auto()
    ITEM_SURPRISE = auto()
    FACTOR_PRODUCT = auto()
    USER_NEWNESS = auto()
    ITEM_NEWNESS = auto()
    RECENT_ERROR = auto()
    RECENT_RATING_GAP = auto()
    EXCESS_NOISE = auto()
    RECENT_QUALITY = auto()
    RECENT_POPULARITY = auto()
    TOP_RATING_SHARE = auto()
    ITEM_BIAS_GAP = auto()
    USER_BIAS_GAP = auto()


@inline
def _fill_inputs(
    user: Record, item: Record, event: EventContext, estimate: float, product: float, inputs: Floats
) -> None:
    """The numbers here only shift and scale each input to about ±1."""
    shared, has_rated, visiting = event.shared, user.ratings > 0, in_sitting(user, event.now)
    inputs[Input.ITEM_POPULARITY] = (item.ratings + 1) / (shared.ratings / (shared.rated_items + 1) + 1)
    inputs[Input.USER_RATINGS] = 1 + user.ratings
    inputs[Input.PAUSE] = 1 + clip(event.now - user.last_time, 0.0, _LONGEST_PAUSE_SECONDS)
    inputs[Input.VISIT_RATINGS] = 1 + user.visit_ratings * visiting
    store(inputs, 0, log2(greater(load(inputs, 0), 1e-3)))
    inputs[Input.ITEM_POPULARITY] *= 0.35
    inputs[Input.USER_RATINGS] = 0.2 * inputs[Input.USER_RATINGS] - 1
    inputs[Input.PAUSE] = 0.1 * inputs[Input.PAUSE] - 1
    inputs[Input.VISIT_RATINGS] *= 0.2

    inputs[Input.CONSTANT] = 1
    inputs[Input.ESTIMATE] = estimate
    inputs[Input.USER_BIAS] = 2 * user.bias
    inputs[Input.ITEM_BIAS] = 2 * item.bias
    inputs[Input.ITEM_SURPRISE] = 3 * item.surprise
    inputs[Input.FACTOR_PRODUCT] = 2 * product
    inputs[Input.USER_NEWNESS] = 2 / math.sqrt(1 + user.ratings) - 0.5
    inputs[Input.ITEM_NEWNESS] = 2 / math.sqrt(1 + item.ratings) - 0.5
    inputs[Input.RECENT_ERROR] = user.recent_error * visiting
    inputs[Input.RECENT_RATING_GAP] = (user.recent_rating - estimate) * has_rated
    inputs[Input.EXCESS_NOISE] = user.excess_noise
    inputs[Input.RECENT_QUALITY] = 2 * user.recent_quality
    inputs[Input.RECENT_POPULARITY] = user.recent_popularity
    inputs[Input.TOP_RATING_SHARE] = 3 * user.top_share
    inputs[Input.ITEM_BIAS_GAP] = 3 * (item.plain_bias - item.bias)
    inputs[Input.USER_BIAS_GAP] = 3 * (user.plain_bias - user.bias)


@inline
def correction(
    user: Record, item: Record, event: EventContext, estimate: float, product: float, scratch: Scratch
) -> float:
    """What to add to `estimate`, of which `product` is the factors' part. Leaves its activations in `scratch`."""
    shared = event.shared
    _fill_inputs(user, item, event, estimate, product, scratch.inputs)
    hidden = broadcast(0)
    for feature in range(CORRECTOR_INPUTS):
        hidden += scratch.inputs[feature] * load(shared.hidden_weights, feature * WIDTH)
    store(scratch.hidden, 0, greater(hidden, 0))
    return clip(
        float(total(greater(hidden, 0) * load(shared.output_weights, 0))), -_LARGEST_CORRECTION, _LARGEST_CORRECTION
    )


@inline
def learn_correction(shared: Record, scratch: Scratch, error: float) -> None:
    """One step of gradient descent, after `correction`."""
    rate_share = max(1 / math.sqrt(1 + shared.ratings / _SETTLING_RATINGS), _LEAST_RATE_SHARE)
    scaled_error = clip(error, -_LARGEST_ERROR, _LARGEST_ERROR) * rate_share
    hidden, output = load(scratch.hidden, 0), load(shared.output_weights, 0)
    is_active = lesser(hidden * 1e30, 1)
    hidden_gradient = is_active * output * (_HIDDEN_RATE * scaled_error)
    for feature in range(CORRECTOR_INPUTS):
        weights = load(shared.hidden_weights, feature * WIDTH)
        store(shared.hidden_weights, feature * WIDTH, bounded(weights + scratch.inputs[feature] * hidden_gradient))
    store(shared.output_weights, 0, bounded(output + hidden * (_OUTPUT_RATE * scaled_error)))


@inline
def note_habits(model: ModelArrays, event: EventContext, rating: float, error: float, is_top: bool) -> None:
    """Keep the running means that the inputs are made of. Counts include this rating."""
    user, item = model.users.head[event.user], model.items.head[event.item]
    popularity = model.scratch.inputs[Input.ITEM_POPULARITY]
    user.visit_ratings += 1
    user.recent_error = error + _ERROR_DECAY * user.recent_error
    user.recent_rating += (rating - user.recent_rating) / min(user.ratings, _RATING_MEMORY)
    user.recent_quality += _QUALITY_RATE * (item.bias - user.recent_quality)
    user.recent_popularity += (popularity - user.recent_popularity) / min(user.ratings, _POPULARITY_MEMORY)
    user.top_share += (is_top - user.top_share) / min(user.ratings + 1, _TOP_SHARE_MEMORY)
