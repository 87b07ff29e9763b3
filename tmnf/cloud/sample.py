"""Generated point clouds: voxelised triangle meshes, and a sample that needs no download."""

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.geometry import morton


def surface_area(corners: Floats) -> float:
    """The area of triangles given as M x 3 corners x 3 coordinates."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return float(np.linalg.norm(normals, axis=1).sum() / 2)


def grid_triangles(mesh: Floats) -> Floats:
    """The triangles of a surface given as rows x columns x 3 coordinates."""
    a, b, c, d = mesh[:-1, :-1], mesh[:-1, 1:], mesh[1:, :-1], mesh[1:, 1:]
    return np.stack([np.stack([a, b, c], axis=2), np.stack([d, c, b], axis=2)]).reshape(-1, 3, 3)


def sample_triangles(corners: Floats, steps_per_voxel: float) -> Floats:
    """Points on a barycentric grid in each triangle, spaced along its longest edge as asked."""
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    steps = np.maximum(np.ceil(longest * steps_per_voxel), 1).astype(int)
    samples = []
    for count in np.unique(steps):
        i, j = np.tril_indices(count + 1)
        weights = (np.stack([count - i, i - j, j], axis=1) / count).astype(corners.dtype)
        samples.append((weights @ corners[steps == count]).reshape(-1, 3))
    return np.concatenate(samples)


def sample_cloud(bit_depth: int = 8, seed: int = 0) -> Ints:
    """A closed, lumpy surface with folds, inside [0, 2^bit_depth): about 50,000 voxels at 8 bits."""
    rng = np.random.default_rng(seed)
    size = 1 << bit_depth
    rings = min(size // 2 + 2, 256)
    polar, azimuth = np.meshgrid(np.linspace(0, np.pi, rings), np.linspace(0, 2 * np.pi, 2 * rings), indexing="ij")
    directions = np.stack([np.sin(polar) * np.cos(azimuth), np.cos(polar), np.sin(polar) * np.sin(azimuth)], axis=-1)
    radius = np.ones_like(polar)
    for frequency in np.geomspace(2, 20, 12):
        wave = rng.normal(size=3)
        radius += 0.2 / frequency * np.sin(frequency * directions @ wave / np.linalg.norm(wave) + rng.uniform(0, 7))
    mesh = (directions * radius[..., None] * (0.17, 0.28, 0.17) + 0.5) * (size - 1)
    return morton.to_points(morton.nodes_of(np.rint(sample_triangles(grid_triangles(mesh), 1.3)).astype(np.int32)))
