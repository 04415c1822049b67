"""The example is from Ilya Grigorik, "SVD Recommendation System in Ruby" (2007)."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from stream_rec.model.offline.truncated_svd import truncated_svd
from stream_rec.model.top import nearest, neighbours_liked

NAMES = ["Ben", "Tom", "John", "Fred"]
SEASONS = np.array([[5, 5, 3, 0, 5, 5], [5, 0, 4, 0, 4, 4], [0, 3, 0, 5, 4, 5], [5, 4, 3, 3, 5, 5]], float)
BOB = np.array([5, 5, 0, 0, 0, 5], float)


def test_singular_values():
    values = truncated_svd(csr_array(SEASONS), 4).singular_values
    assert values == pytest.approx([17.7139, 6.3917, 3.0980, 1.3290], abs=5e-5)


def test_bob_is_nearest_to_ben_and_is_offered_seasons_5_and_3():
    svd = truncated_svd(csr_array(SEASONS), 2)
    near, cosines = nearest(svd.users, svd.fold_in(BOB), n=4, threshold=0.9)
    assert [NAMES[user] for user in near] == ["Ben", "Fred"]
    assert cosines == pytest.approx([0.987, 0.955], abs=5e-4)

    lacked = np.flatnonzero((SEASONS[near[0]] > 0) & (BOB == 0))
    seasons, ratings = neighbours_liked(cosines[:1], [lacked], [SEASONS[near[0], lacked]])
    assert (seasons + 1).tolist() == [5, 3]
    assert ratings == pytest.approx([5, 3])


@pytest.mark.parametrize(("matrix", "rank"), [(np.ones((30, 40)), 1), (np.zeros((30, 40)), 0), (np.ones((1, 3)), 1)])
def test_a_matrix_of_lower_rank_than_was_asked_for_folds_in_its_own_rows(matrix, rank):
    svd = truncated_svd(csr_array(matrix), 5)
    assert len(svd.singular_values) == rank
    assert svd.fold_in(matrix[0]) == pytest.approx(svd.users[0])
