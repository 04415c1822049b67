"""Baselines that only count. The ranking ones yield every item's score before each ranked event."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from stream_rec.evaluation.protocol import MethodOutput, Protocol

HALF_LIVES = (10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000)
"""In events."""


def running_mean(protocol: Protocol) -> MethodOutput:
    ratings = protocol.events.ratings[protocol.rated].astype(np.float64)
    means = np.cumsum(ratings) / np.arange(1, len(ratings) + 1)
    predicted = np.full(len(protocol), np.mean(protocol.rating_scale))
    predicted[protocol.rated[1:]] = means[:-1]
    return MethodOutput(predicted)


def popularity(protocol: Protocol, positions: Iterable[int], half_life: float = math.inf) -> Iterator[np.ndarray]:
    """Before each position: the log of each item's count, in which later events count for exponentially more."""
    scores = np.full(protocol.item_count, -np.inf)
    log_counts = np.where(protocol.events.weights > 0, np.arange(len(protocol)) * (math.log(2) / half_life), -np.inf)
    for start, stop in pairwise([0, *positions]):
        np.logaddexp.at(scores, protocol.events.items[start:stop], log_counts[start:stop])
        yield scores
