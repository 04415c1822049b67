"""Truncated SVD with fold-in: the classic way to place a new user without fitting again."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

_NEGLIGIBLE = 1e-6
"""Singular values below this share of the largest are dropped, since fold-in divides by them."""


class TruncatedSvd(NamedTuple):
    """The best approximation of a given rank to a users-by-items matrix: `users · diag(singular_values) · itemsᵀ`.

    The rank is lower than was asked for when the matrix has no more.
    """

    users: np.ndarray
    singular_values: np.ndarray
    items: np.ndarray

    def fold_in(self, row: np.ndarray) -> np.ndarray:
        """A new user's place among `users`, from their value for every item."""
        return np.asarray(row @ self.items / self.singular_values)


def truncated_svd(matrix: csr_array, rank: int) -> TruncatedSvd:
    if not matrix.count_nonzero():
        return TruncatedSvd(np.zeros((matrix.shape[0], 0)), np.zeros(0), np.zeros((matrix.shape[1], 0)))
    users: np.ndarray
    items: np.ndarray
    if rank < min(matrix.shape):
        users, values, items = svds(matrix, rank, tol=1e-4, rng=np.random.default_rng(0))
    else:  # The sparse solver cannot find all of a matrix's singular values.
        users, values, items = np.linalg.svd(matrix.toarray(), full_matrices=False)
    largest_first = np.argsort(-values)
    kept = largest_first[values[largest_first] > _NEGLIGIBLE * values.max()]
    return TruncatedSvd(users[:, kept], values[kept], np.ascontiguousarray(items[kept].T))
