"""SVD++ fitted by variational Bayes, which learns its own penalties and needs no learning rate.

A rating is the dot product of a user's vector and an item's, plus noise. Each vector has a normal prior around

    centre + Σ weight · implicit vector of each member

where a user's members are the items that they met (the implicit term of SVD++), and an item's are its users. An epoch
improves all users and then all items. Ratings are read in groups by row, so each costs O(factors).
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream_rec.model.batch import Floats, Indices
from stream_rec.model.simd.compiling import kernel
from stream_rec.model.simd.lanes import WIDTH, broadcast, load, store
from stream_rec.model.simd.vectors import dot
from stream_rec.model.state.rows import padded

USER_BIAS, ITEM_BIAS, FIRST_FACTOR = range(3)
"""Columns. Each side holds a constant 1 in the other's bias column."""

# Starting values, for ratings with a variance of 1. The priors are learned once the factors have taken shape.
_NOISE = 0.7
_LEAST_NOISE = 1e-3
_BIAS_PRIOR = 0.15
_FACTOR_PRIOR = 0.1
_IMPLICIT_PRIOR = 0.02
_EPOCHS_ON_STARTING_PRIORS = 3
_MOMENTUM = 0.7


class _Sparse(NamedTuple):
    starts: Indices
    columns: Indices
    values: Floats


def _sparse(matrix: csr_array) -> _Sparse:
    return _Sparse(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data.astype(np.float32))


class _Sums(NamedTuple):
    """Over each row's ratings, of the other side's vector x and the error e."""

    slope: Floats
    """Σ e·x"""
    squares: Floats
    """Σ x²"""
    variance_sum: Floats
    """Σ variance of x"""


class _Direction(NamedTuple):
    means: Floats
    prior_means: Floats
    implicit: Floats


@kernel
def _sum_ratings(
    ratings: _Sparse, means: Floats, others: Floats, variances: Floats, errors: Floats, sums: _Sums
) -> None:
    """Fills `errors` and `sums`. `variances` are those of `others`."""
    for row in range(len(means)):
        places = range(ratings.starts[row], ratings.starts[row + 1])
        for place in places:
            errors[place] = ratings.values[place] - dot(means[row], others[ratings.columns[place]])
        for at in range(0, means.shape[1], WIDTH):
            slope = squares = variance_sum = broadcast(0)
            for place in places:
                other = load(others[ratings.columns[place]], at)
                slope += errors[place] * other
                squares += other * other
                variance_sum += load(variances[ratings.columns[place]], at)
            store(sums.slope[row], at, slope)
            store(sums.squares[row], at, squares)
            store(sums.variance_sum[row], at, variance_sum)


@kernel
def _squared_change(ratings: _Sparse, change: Floats, others: Floats) -> float:
    """Σ (change in the predicted rating)²"""
    squares = 0.0
    for row in range(len(change)):
        for place in range(ratings.starts[row], ratings.starts[row + 1]):
            squares += dot(change[row], others[ratings.columns[place]]) ** 2
    return squares


@kernel
def _sweep_members(rows_of: _Sparse, pull: Floats, firmness: Floats, steps: Floats, precisions: Floats) -> None:
    """One Gauss-Seidel sweep over the implicit vectors. `steps` and `precisions` start as the prior's terms."""
    for member in range(len(steps)):
        step, precision = steps[member], precisions[member]
        places = range(rows_of.starts[member], rows_of.starts[member + 1])
        for at in range(0, len(step), WIDTH):
            slope, curve = load(step, at), load(precision, at)
            for place in places:
                row, weight = rows_of.columns[place], rows_of.values[place]
                slope += weight * load(pull[row], at)
                curve += weight * weight * load(firmness[row], at)
            change = slope / curve
            store(step, at, change)
            store(precision, at, curve)
            for place in places:
                row, weight = rows_of.columns[place], rows_of.values[place]
                store(pull[row], at, load(pull[row], at) - weight * load(firmness[row], at) * change)


@kernel
def _add_members(members: _Sparse, vectors: Floats, sums: Floats) -> None:
    for row in range(len(sums)):
        for at in range(0, sums.shape[1], WIDTH):
            total = load(sums[row], at)
            for place in range(members.starts[row], members.starts[row + 1]):
                total += members.values[place] * load(vectors[members.columns[place]], at)
            store(sums[row], at, total)


def _inner(left: Floats, right: Floats) -> float:
    return float(np.einsum("ij,ij->", left, right))


class Side:
    """All users, or all items: a mean and a variance for every parameter, and the priors that they share."""

    def __init__(self, ratings: csr_array, weights: csr_array | None, factors: int, bias: int) -> None:
        (rows, others), width = ratings.shape, padded(FIRST_FACTOR + factors)
        self.factors = slice(FIRST_FACTOR, FIRST_FACTOR + factors)
        self._ratings = _sparse(ratings)
        self._free = np.zeros(width, np.float32)
        self._free[self.factors] = self._free[bias] = 1
        self.means, self.variances = np.zeros((2, rows, width), np.float32)
        self.means[:, USER_BIAS + ITEM_BIAS - bias] = 1
        self.prior_means = self.means.copy()
        # An implicit term explains some of the variance between rows, so the prior is narrower with one.
        self._prior = np.full(width, _FACTOR_PRIOR if weights is None else _FACTOR_PRIOR / 2, np.float32)
        self._prior[bias] = _BIAS_PRIOR
        self.implicit = np.zeros((others, width), np.float32)
        self._implicit_prior = np.full(width, _IMPLICIT_PRIOR, np.float32)
        self._implicit_precisions = np.zeros_like(self.implicit)
        members = _normalised(weights) if weights is not None else csr_array(ratings.shape)
        self._members, self._rows_of_member = _sparse(members), _sparse(members.T.tocsr())
        self._last: _Direction | None = None

    def improve(self, other: "Side", noise: float) -> tuple[float, float]:
        """Move every row, with the other side held still.

        Returns the mean squared error before the move, and that error's expectation, which is the noise to assume next.
        """
        errors, sums = np.empty_like(self._ratings.values), _Sums(*np.empty((3, *self.means.shape), np.float32))
        _sum_ratings(self._ratings, self.means, other.means, other.variances, errors, sums)
        squared_errors = float(np.square(errors).sum())
        shrinkage, energy = self.means * sums.variance_sum, sums.squares + sums.variance_sum
        expected = squared_errors + _inner(self.means, shrinkage) + _inner(self.variances, energy)
        slope, precision = (sums.slope - shrinkage) * (self._free / noise), energy * (self._free / noise)
        offsets = self.means - self.prior_means
        direction = self._direction(slope, precision, offsets)

        # The direction treats factors as independent, so it overshoots. The loss along it is a parabola: step to its
        # minimum.
        moved = direction.means - direction.prior_means
        held, implicit_held = moved / self._prior, direction.implicit / self._implicit_prior
        descent = _inner(slope, direction.means) - _inner(offsets, held) - _inner(self.implicit, implicit_held)
        curvature = _squared_change(self._ratings, direction.means, other.means)
        curvature = (curvature + _inner(direction.means * sums.variance_sum, direction.means)) / noise
        curvature += _inner(moved, held) + _inner(direction.implicit, implicit_held)
        length = descent / curvature if curvature else 0.0
        self._last = _Direction(*(length * change for change in direction))
        self.means += self._last.means
        self.prior_means += self._last.prior_means
        self.implicit += self._last.implicit
        return squared_errors / len(errors), expected / len(errors)

    def _direction(self, slope: Floats, precision: Floats, offsets: Floats) -> _Direction:
        """Towards the best centre, implicit vectors and means, if each factor were alone."""
        share: np.ndarray = self._free / (self._prior * precision + 1)
        self.variances = self._prior * share
        # How hard each row pulls at its prior's mean, and how fast that pull fades as the mean follows.
        pull, firmness = (slope + precision * offsets) * share, precision * share
        centre = pull.sum(axis=0) / (firmness.sum(axis=0) + 1)
        pull -= firmness * centre
        implicit = -self.implicit / self._implicit_prior
        self._implicit_precisions[:] = 1 / self._implicit_prior
        _sweep_members(self._rows_of_member, pull, firmness, implicit, self._implicit_precisions)
        prior_means = np.tile(centre, (len(pull), 1))
        _add_members(self._members, implicit, prior_means)
        direction = _Direction(prior_means + pull * self._prior - offsets, prior_means, implicit)
        for change, last in zip(direction, self._last or (), strict=False):
            change += _MOMENTUM * last
        return direction

    def learn_priors(self) -> None:
        """The variances under which the parameters are likeliest: one for the bias, and one for all factors."""
        self._prior = self._pooled((self.means - self.prior_means) ** 2 + self.variances)
        self._implicit_prior = self._pooled(self.implicit**2 + 1 / self._implicit_precisions)

    def _pooled(self, squares: np.ndarray) -> Floats:
        by_column = squares.mean(axis=0)
        if len(factors := by_column[self.factors]):
            factors[:] = factors.mean()
        return np.where(self._free, by_column, np.float32(1))


def _normalised(weights: csr_array) -> csr_array:
    """Each row over √n, where n is the sum of its squares, or 1 if that is less."""
    scales = np.maximum((weights**2).sum(axis=1), 1) ** -0.5
    values = weights.data * np.repeat(scales, np.diff(weights.indptr))
    return csr_array((values, weights.indices, weights.indptr), weights.shape)


class Factorisation:
    """Both matrices are users by items. `ratings` are standardised, and no `weights` means no implicit term.

    The items start from the given biases, and from the given factors at the size that their prior expects.
    """

    def __init__(
        self, ratings: csr_array, weights: csr_array | None, item_biases: Floats, item_factors: Floats
    ) -> None:
        factors = item_factors.shape[1]
        self.users = Side(ratings, weights, factors, USER_BIAS)
        self.items = Side(ratings.T.tocsr(), None if weights is None else weights.T.tocsr(), factors, ITEM_BIAS)
        stretch = (_FACTOR_PRIOR / 2 / np.mean(item_factors**2)) ** 0.5 if factors else 1
        self.items.means[:, self.items.factors] = item_factors * stretch
        self.items.means[:, ITEM_BIAS] = item_biases
        self._noise, self._epochs = _NOISE, 0

    def run_epoch(self) -> float:
        """Returns the RMSE on the ratings halfway through, when the users have moved."""
        self._epochs += 1
        for side, other in ((self.users, self.items), (self.items, self.users)):
            squared_error, noise = side.improve(other, self._noise)
            if self._epochs > 1:
                self._noise = max(noise, _LEAST_NOISE)
            if self._epochs > _EPOCHS_ON_STARTING_PRIORS:
                side.learn_priors()
        return float(squared_error**0.5)
