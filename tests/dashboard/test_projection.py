import numpy as np
import pytest

from stream_rec.service.dashboard.projection import among, arrange


def clusters(count=8, size=40, noise=0.5, seed=0):
    chance = np.random.default_rng(seed)
    labels = np.arange(count * size) % count
    vectors = chance.normal(size=(count, 32))[labels] + chance.normal(0, noise, (len(labels), 32))
    return vectors.astype(np.float32), labels


def afresh(vectors):
    return arrange(vectors, np.full((len(vectors), 2), np.nan, np.float32))


def distances(points):
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    np.fill_diagonal(apart, np.inf)
    return apart


def test_clusters_stay_apart_and_their_dots_do_not_overlap():
    vectors, labels = clusters()
    points = afresh(vectors)
    assert (labels[distances(points).argmin(axis=1)] == labels).all()
    assert np.median(distances(points).min(axis=1)) > 0.012 * np.ptp(points)
    assert (afresh(vectors) == points).all()


def test_points_hardly_move_when_the_model_drifts_and_items_come_and_go():
    vectors, labels = clusters()
    points = afresh(vectors)
    order = np.random.default_rng(1).permutation(len(vectors))[:-10]
    drifted = (vectors + np.random.default_rng(2).normal(0, 0.03, vectors.shape)).astype(np.float32)[order]
    earlier = points[order]
    earlier[:10] = np.nan
    moved = arrange(drifted, earlier)
    assert np.median(np.linalg.norm(moved - earlier, axis=1)[10:]) < 0.025 * np.ptp(points)
    assert (labels[order][distances(moved).argmin(axis=1)] == labels[order]).all()


def test_the_map_keeps_its_size_however_long_it_is_open():
    vectors, _ = clusters(size=15)
    first = points = afresh(vectors)
    for _ in range(100):
        points = arrange(vectors, points)
    assert np.ptp(points) == pytest.approx(np.ptp(first), rel=0.2)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 50])
@pytest.mark.parametrize("value", [0, 1])
def test_few_or_equal_vectors_get_finite_points(count, value):
    vectors = np.full((count, 16), value, np.float32)
    points = arrange(vectors, afresh(vectors))
    assert points.shape == (count, 2)
    assert (np.abs(points) < 100).all()


def test_a_newcomer_is_placed_in_the_cluster_that_it_matches():
    vectors, labels = clusters()
    points = afresh(vectors[8:])
    placed = among(points, vectors[:8] @ vectors[8:].T)
    assert (labels[8:][np.linalg.norm(placed[:, None] - points, axis=2).argmin(axis=1)] == labels[:8]).all()
