"""From vectors to points on a plane: t-SNE (van der Maaten and Hinton, 2008) on the graph of nearest neighbours.

A layout goes on from the one before it, so that points move as the model learns and never jump.
"""

import numpy as np

from stream_rec.model.batch import Floats, Indices
from stream_rec.model.top import unit_rows

_NEIGHBOURS = 12
_ANCHORS = 5
_NUDGE = 0.9
_GRAVITY = 0.008
"""Without it, t-SNE's clusters drift apart for ever."""
_ELBOW_ROOM, _ELBOW_PUSH = 0.5, 0.25
"""Points nearer than this push each other away, so that the dots of a cluster do not hide one another."""
_GATHER, _SPREAD, _FOLLOW = (60, 8.0), (240, 1.0), (30, 1.0)
"""Steps, and how much the pull of neighbours is exaggerated during them."""


def arrange(vectors: Floats, earlier: Floats) -> Floats:
    """Points [n, 2] that are near where vectors [n, k] have a high cosine. `earlier` is NaN for a new point."""
    if len(vectors) < 2:
        return np.zeros((len(vectors), 2), np.float32)
    vectors = unit_rows(vectors)
    cosines, known = vectors @ vectors.T, ~np.isnan(earlier[:, 0])
    affinities = _affinities(cosines)
    if known.mean() < 0.5:
        return _descend(_descend(_main_axes(vectors), affinities, *_GATHER), affinities, *_SPREAD)
    points = earlier.copy()
    points[~known] = among(earlier[known], cosines[~known][:, known])
    return _descend(points, affinities, *_FOLLOW)


def among(points: Floats, matches: Floats) -> Floats:
    """A place for each row of `matches` [m, n]: the middle of the few points [n, 2] that it matches best."""
    return np.asarray(points[_best(matches, _ANCHORS)].mean(axis=1), np.float32)


def nudges(keys: list[bytes]) -> Floats:
    """A small step that depends on a hashed key alone, to separate points that `among` puts in one place."""
    rotation, reach = np.array([(key[0], key[1]) for key in keys], np.float32).reshape(-1, 2).T / 256
    angle = 2 * np.pi * rotation
    return np.asarray((_NUDGE * np.sqrt(reach) * [np.cos(angle), np.sin(angle)]).T, np.float32)


def _best(matches: Floats, count: int) -> Indices:
    count = min(count, matches.shape[1])
    return np.asarray(np.argpartition(-matches, count - 1, axis=1)[:, :count], np.int32)


def _affinities(cosines: Floats) -> Floats:
    """t-SNE's P: symmetric, and summing to 1."""
    affinities = np.zeros_like(cosines)
    count = min(_NEIGHBOURS, max(len(cosines) // 4, 1))
    np.put_along_axis(affinities, _best(cosines - 3 * np.eye(len(cosines), dtype=np.float32), count), 1, axis=1)
    return np.asarray((affinities + affinities.T) / (2 * affinities.sum()))


def _main_axes(vectors: Floats) -> Floats:
    scores, _, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    return np.asarray(scores[:, :2], np.float32)


def _descend(points: Floats, affinities: Floats, steps: int, exaggeration: float) -> Floats:
    pulls, speed = affinities * exaggeration, np.zeros_like(points)
    for _ in range(steps):
        across, down = (np.subtract.outer(axis, axis) for axis in points.T)
        squares = across * across + down * down
        np.fill_diagonal(squares, np.inf)
        closeness = 1 / (1 + squares)
        forces = (pulls - closeness / closeness.sum()) * closeness * len(points)
        forces -= _ELBOW_PUSH * np.maximum(1 - squares / _ELBOW_ROOM**2, 0)
        gradient = forces.sum(axis=1, keepdims=True) * points - forces @ points
        speed = np.clip(0.8 * speed - (gradient + _GRAVITY * points) / exaggeration, -1, 1)
        points = points + speed
    return points
