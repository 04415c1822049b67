"""Truncated SVD on a stream: fitted again at even steps, with each user folded in before every event."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from stream_rec.evaluation.protocol import Protocol
from stream_rec.model.offline.truncated_svd import truncated_svd
from stream_rec.model.simd.compiling import kernel

RANK = 16
FITS = 10


def svd_ratings(protocol: Protocol, from_biases: np.ndarray) -> np.ndarray:
    """The biases' predictions, corrected by a low-rank fit of their past errors."""
    errors = np.nan_to_num(protocol.events.ratings - from_biases)
    predicted = from_biases.astype(np.float64)
    for span, users, items in _folded(protocol, errors):
        predicted[span] += np.einsum("ij,ij->i", users, items[protocol.events.items[span]])
    return predicted


def svd_scores(protocol: Protocol) -> Iterator[np.ndarray]:
    """Every item's score before each ranked event, from the matrix of who met what (PureSVD)."""
    for span, users, items in _folded(protocol, protocol.events.weights):
        for position in protocol.ranked[slice(*protocol.ranked.searchsorted([span.start, span.stop]))]:
            yield items @ users[position - span.start]


def _folded(protocol: Protocol, values: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each stretch of the log: a vector for each event's user, and the item vectors of a fit to all before it.

    A user's first value for an item fills that cell of the matrix.
    """
    events, first_values = protocol.events, np.zeros(len(protocol))
    first_values[protocol.first_events] = values[protocol.first_events]
    for start, stop in protocol.stretches(FITS):
        cells = events.users[:start], events.items[:start]
        past = csr_array((first_values[:start], cells), shape=(protocol.user_count, protocol.item_count))
        items = truncated_svd(past, RANK).items
        span, users = slice(start, stop), np.empty((stop - start, items.shape[1]))
        _fold_in_each(past @ items, items, events.users[span], events.items[span], first_values[span], users)
        yield span, users, items


@kernel
def _fold_in_each(
    sums: np.ndarray, vectors: np.ndarray, users: np.ndarray, items: np.ndarray, values: np.ndarray, before: np.ndarray
) -> None:
    for event in range(len(users)):
        for factor in range(vectors.shape[1]):
            before[event, factor] = sums[users[event], factor]
            sums[users[event], factor] += values[event] * vectors[items[event], factor]
