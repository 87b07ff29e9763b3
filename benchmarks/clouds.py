"""Clouds of any size that no prior or setting was made for: a dented ring, voxelised or thinly sampled."""

import numpy as np

from tmnf.cloud.sample import grid_triangles, sample_triangles
from tmnf.geometry import morton

SIZES = {"10k": 10**4, "100k": 10**5, "1M": 10**6, "10M": 10**7, "50M": 5 * 10**7}
KINDS = ("dense", "sparse")
_VOXELS_PER_AREA, _SPARSE_SHARE = 1.26, 1 / 16
_SPARSE_DRAWS = 1.05
"""Some draws share a voxel."""
_TUBE = 0.4


def make_cloud(kind, count):
    """About `count` voxels. The dents keep their size in voxels, so a larger cloud is no smoother."""
    rng = np.random.default_rng(7)
    area = count / _VOXELS_PER_AREA / (_SPARSE_SHARE if kind == "sparse" else 1)
    radius = np.sqrt(area / (4 * np.pi**2 * _TUBE))
    waves = [(length * way / np.linalg.norm(way), length) for length in (5, 11, 23) for way in rng.normal(size=(2, 3))]

    def surface(around, across):
        outwards = np.stack([np.cos(around) * np.cos(across), np.sin(around) * np.cos(across), np.sin(across)], -1)
        points = radius * (np.stack([np.cos(around), np.sin(around), 0 * around], -1) + _TUBE * outwards)
        dents = sum(0.2 * length * np.sin(points @ wave / length**2) for wave, length in waves)
        return (points + dents[..., None] * outwards).astype(np.float32)

    if kind == "sparse":
        points = surface(*rng.uniform(0, 2 * np.pi, (2, int(count * _SPARSE_DRAWS))))
        return morton.to_points(morton.nodes_of(np.rint(points - points.min(axis=0)).astype(np.int32)))
    angles = (np.linspace(0, 2 * np.pi, int(2 * radius * share) + 8) for share in (1, _TUBE))
    triangles = grid_triangles(surface(*np.meshgrid(*angles, indexing="ij")))
    low = triangles.min(axis=(0, 1))
    parts = (sample_triangles(part, 1.3) for part in np.array_split(triangles, count // 10**6 + 1))
    keys = np.concatenate([morton.nodes_of(np.rint(part - low).astype(np.int32)) for part in parts])
    return morton.to_points(morton.distinct(keys))
