"""Training clouds: meshes voxelised as capture systems do it."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from tmnf.arrays import Floats, Ints, Keys
from tmnf.cloud.sample import sample_triangles, surface_area
from tmnf.model import morton

NOISY_SHARE, SPARSE_SHARE = 0.06, 0.04
"""Enough rough clouds that the networks do not fail on them, and few enough to cost clean ones little."""


def draw_cloud(corners: Floats, area: float, rng: np.random.Generator) -> Ints:
    """The mesh at a random angle, scaled to between a half and twice `area` square voxels, as distinct voxels."""
    turned = (corners - corners.mean(axis=(0, 1))) @ Rotation.random(rng=rng).as_matrix()
    scaled = (turned * np.sqrt(area * 2 ** rng.uniform(-1, 1) / surface_area(turned))).astype(np.float32)
    points = sample_triangles(scaled, rng.uniform(0.9, 1.9))
    kind = rng.uniform()
    if kind < NOISY_SHARE:
        points += rng.standard_normal(points.shape, np.float32) * np.float32(rng.uniform(0.1, 0.6))
    elif kind < NOISY_SHARE + SPARSE_SHARE:
        points = points[rng.uniform(size=len(points)) < rng.uniform(0.03, 0.4)]
    voxels = np.rint(points).astype(np.int32)
    return morton.to_points(morton.level_of(voxels - voxels.min(axis=0)))


def draw_view(clouds: Sequence[Ints], rng: np.random.Generator) -> Keys:
    """One of the clouds under one of the 48 axis symmetries, shifted at random against the octree."""
    cloud = clouds[int(rng.integers(len(clouds)))]
    top = int(cloud.max())
    view = np.empty(cloud.shape, np.int32)
    for axis, source_axis in enumerate(rng.permutation(3)):
        column = cloud[:, source_axis]
        view[:, axis] = (top - column if rng.integers(2) else column) + int(rng.integers(64))
    return np.sort(morton.to_keys(view))
