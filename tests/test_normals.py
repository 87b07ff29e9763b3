"""Estimated normals against those of known surfaces."""

import numpy as np
import pytest

from tmnf.metrics.normals import estimate_normals


def voxel_torus():
    """Its inner side faces the centre, so pointing each normal away from the centre would not do."""
    nodes = np.indices((71, 71, 25)).reshape(3, -1).T - (35, 35, 12)
    from_ring = nodes - 24 * nodes * (1, 1, 0) / np.maximum(np.hypot(nodes[:, :1], nodes[:, 1:2]), 1e-9)
    distances = np.linalg.norm(from_ring, axis=1)
    on_surface = (np.abs(distances - 9) < 0.5) & nodes[:, :2].any(axis=1)
    return nodes[on_surface], from_ring[on_surface] / distances[on_surface, None]


def test_separate_pieces_all_point_outwards():
    torus, torus_normals = voxel_torus()
    sphere = np.random.default_rng(0).normal(size=(3000, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    normals = estimate_normals(np.concatenate([torus, 20 * sphere + 200, 5 * sphere - 4e6]))
    cosines = (normals * np.concatenate([torus_normals, sphere, sphere])).sum(axis=1)
    assert cosines.min() > 0.8
    assert cosines.mean() > 0.98
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, rtol=1e-6)


def test_order_duplicates_and_threads_change_nothing():
    points, _ = voxel_torus()
    rows = np.random.default_rng(0).permutation(2 * len(points)) % len(points)
    np.testing.assert_array_equal(estimate_normals(points[rows], threads=2), estimate_normals(points, threads=1)[rows])


@pytest.mark.parametrize("count", [1, 2, 3, 15, 400])
def test_few_or_flat_points_share_one_normal(count):
    points = np.indices((20, 20, 1)).reshape(3, -1).T[:count]
    normals = estimate_normals(points)
    assert len(np.unique(normals + 0.0, axis=0)) == 1
    assert np.linalg.norm(normals[0]) == pytest.approx(1)
    np.testing.assert_allclose(points @ normals[0], 0, atol=1e-6)
