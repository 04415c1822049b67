"""The state of a user, an item and the whole model before any event."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_rec.config.model import ModelSettings
from stream_rec.model.batch import Floats, Records
from stream_rec.model.reranking.inputs import USUAL_SHARE, first_weights
from stream_rec.model.simd.compiling import inline, kernel
from stream_rec.model.simd.lanes import WIDTH
from stream_rec.model.state.rows import CORRECTOR_INPUTS, NETWORKS, NONE, SHARED, as_bytes

Seeds = NDArray[np.int64]

USER_FACTOR_VARIANCE = 0.3
PLAIN_VARIANCE = 0.2
CONTRAST_VARIANCE = 0.1
FIRST_SQUARES = 1.0
"""Where Adagrad's sums of squared gradients start."""
_FACTOR_SPREAD = {"kalman": 0.04, "sgd": 0.1}
_RANKING_SPREAD = 0.05
_FIRST_BLEND = (1.0, 1.0, 0.3, 1.0)
"""The starting weight of each ranking feature."""
_FIRST_LONG_PAUSE = 30 * 86_400
_HIDDEN_SPREAD = 0.15


@inline
def scramble(number: int) -> int:
    """A hash of 31 bits."""
    number = (number ^ (number >> 31)) * 0x2545F4914F6CDD1D
    number = (number ^ (number >> 29)) * 0x5851F42D4C957F2D
    return (number >> 32) & 0x7FFFFFFF


@kernel
def _scatter(vectors: Floats, seeds: Seeds, length: int, deviation: float, salt: int) -> None:
    """Random values that depend on each row's seed alone, so that every process starts an item alike."""
    for row, seed in enumerate(seeds):
        for column in range(length):
            vectors[row, column] = (scramble((seed << 12) + (column << 2) + salt) / 2**30 - 1) * 3**0.5 * deviation


def _blank(kind: np.dtype[Any], settings: ModelSettings) -> Records:
    row = np.zeros(1, kind)
    row["tags"] = NONE
    row["bias_variance"] = settings.bias_variance
    row["plain_variance"] = PLAIN_VARIANCE
    return row


def blank_user(kind: np.dtype[Any], settings: ModelSettings) -> Records:
    row = _blank(kind, settings)
    row["factor_variance"] = USER_FACTOR_VARIANCE
    row["bias_variance"] /= 2  # Users differ less than items do.
    row["contrast_variance"] = CONTRAST_VARIANCE
    row["recent"] = row["basket"] = row["shown"] = NONE
    row["taste_squares"] = FIRST_SQUARES
    return row


def blank_item(kind: np.dtype[Any], settings: ModelSettings) -> Records:
    row = _blank(kind, settings)
    row["variances"] = settings.factor_variance
    row["successors"] = row["companions"] = NONE
    row["target_squares"] = row["context_squares"] = FIRST_SQUARES
    return row


def start_items(rows: Records, seeds: Seeds, settings: ModelSettings) -> None:
    """Put the first rows, one for each seed, in their initial state. See `item_views` for why there must be two."""
    assert len(rows) > 1
    as_bytes(rows)[: len(seeds)] = as_bytes(blank_item(rows.dtype, settings))
    _scatter(rows["factors"], seeds, settings.factors, _FACTOR_SPREAD[settings.step], 1)
    _scatter(rows["target"], seeds, settings.ranking_factors, _RANKING_SPREAD, 2)
    # Starting alike, the two vectors make items that are met together similar from the first events.
    rows["context"][: len(seeds)] = rows["target"][: len(seeds)]


def blank_shared() -> Records:
    shared = np.zeros(1, SHARED)
    shared["mix"] = 1 / WIDTH
    shared["blend"] = _FIRST_BLEND
    # Hidden units start in pairs that cancel, so the correction is zero until it has learned something.
    _scatter(shared["hidden_weights"], np.arange(1), CORRECTOR_INPUTS * WIDTH, 0.15, 3)
    shared["hidden_weights"][:, 1::2] = shared["hidden_weights"][:, ::2]
    shared["output_weights"] = np.resize([0.05, -0.05], WIDTH)
    shared["long_pause"] = _FIRST_LONG_PAUSE
    _scatter(shared["rerank_hidden"][0], np.arange(NETWORKS), shared["rerank_hidden"].shape[-1], _HIDDEN_SPREAD, 4)
    shared["rerank_direct"], shared["rerank_offset"] = first_weights(), np.log2(USUAL_SHARE)
    shared["sample"] = NONE
    return shared
