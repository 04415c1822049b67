"""Picking the best of many: top scores, nearest vectors, and what neighbours liked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_rec.model.batch import Floats, Indices, Mask

Numbers = NDArray[np.floating[Any]]


def top_n(scores: Numbers, n: int, allowed: Mask | None = None) -> Indices:
    """The indices of the best `n` allowed scores, best first, with ties in the order of their indices."""
    indices = np.arange(len(scores)) if allowed is None else np.flatnonzero(allowed)
    scores = scores if allowed is None else scores[indices]
    if 0 < n < len(scores):
        cut = np.partition(scores, -n)[-n]
        above = np.flatnonzero(scores > cut)
        kept = np.concatenate([above, np.flatnonzero(scores == cut)[: n - len(above)]])
        indices, scores = indices[kept], scores[kept]
    return indices[np.argsort(-scores, kind="stable")[:n]].astype(np.int32)


def unit_rows(vectors: Numbers) -> Floats:
    """Each row scaled to length 1, so that dot products are cosines. A zero row stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.asarray(vectors / np.maximum(lengths, 1e-20)[..., None], np.float32)


def nearest(
    vectors: Numbers, vector: Numbers, n: int, threshold: float = -1.0, allowed: Mask | None = None
) -> tuple[Indices, Floats]:
    """The `n` rows with the greatest cosine to `vector`, none below `threshold`. A zero vector is near nothing."""
    cosines = np.clip(unit_rows(vectors) @ unit_rows(vector), -1, 1)
    near = vectors.any(axis=1) & vector.any() & (cosines >= threshold)
    best = top_n(cosines, n, near if allowed is None else near & allowed)
    return best, cosines[best]


def neighbours_liked(
    similarities: Numbers, items: Sequence[Indices], likings: Sequence[Numbers]
) -> tuple[Indices, Floats]:
    """The items that neighbours met, best first, each with Σ similarity · liking / Σ similarity.

    `items[k]` and `likings[k]` (ratings or weights) belong to the neighbour with `similarities[k]`. A neighbour who
    has not met an item counts as 0 for it.
    """
    if not len(items):
        return np.zeros(0, np.int32), np.zeros(0, np.float32)
    met, places = np.unique(np.concatenate(items), return_inverse=True)
    weighted = np.repeat(similarities, [len(each) for each in items]) * np.concatenate(likings)
    scores = np.bincount(places, weighted, len(met)) / max(float(np.abs(similarities).sum()), 1e-12)
    order = top_n(scores, len(met))
    return met[order].astype(np.int32), scores[order].astype(np.float32)
