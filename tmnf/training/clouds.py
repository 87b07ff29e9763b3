"""Training clouds: meshes voxelised as capture systems do it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from tmnf.arrays import Floats, Ints
from tmnf.cloud.sample import sample_triangles, surface_area
from tmnf.geometry import morton
from tmnf.training.solids import draw_assembly


@dataclass(frozen=True)
class Mix:
    """A mix gives the shares of the clouds that are not clean scans.

    They should be large enough for the networks to learn these kinds, and small enough to cost clean scans little.
    """

    noisy: float
    sparse: float
    thick: float = 0
    cad: float = 0


def draw_surface(mesh: Floats, area: float, mix: Mix, rng: np.random.Generator) -> Floats:
    """Return the mesh or a generated one, rotated at random and scaled to between a half and twice `area`."""
    rotation = Rotation.random(rng=rng).as_matrix()
    if mix.cad and rng.uniform() < mix.cad:
        mesh = draw_assembly(rng)
        rotation = rotation if rng.integers(2) else np.eye(3)
    rotated = (mesh - mesh.mean(axis=(0, 1))) @ rotation
    scaled: Floats = (rotated * np.sqrt(area * 2 ** rng.uniform(-1, 1) / surface_area(rotated))).astype(np.float32)
    return scaled


def cut(surface: Floats, area: float) -> Floats:
    """Return the triangles on one side of a slanted plane, with at most about this area in square voxels."""
    ordered = surface[np.argsort(surface.sum(axis=1) @ (0.7, 0.5, 0.4), kind="stable")]
    count = len(ordered)
    while count > 1 and surface_area(ordered[:count]) > area:
        count = count * 9 // 10
    return ordered[:count]


@dataclass(frozen=True)
class Capture:
    """A capture simulates a scanner, which turns a surface into voxels."""

    steps_per_voxel: float
    noise: float = 0
    kept_share: float = 1
    thickness: float = 0

    @classmethod
    def draw(cls, mix: Mix, rng: np.random.Generator) -> "Capture":
        """Return a random capture, which is noisy, sparse or thick as often as `mix` says."""
        steps = rng.uniform(0.9, 1.9)
        kind = rng.uniform()
        if kind < mix.noisy:
            return cls(steps, noise=rng.uniform(0.1, 0.6))
        if kind < mix.noisy + mix.sparse:
            return cls(steps, kept_share=rng.uniform(0.03, 0.4))
        return cls(steps, thickness=rng.uniform(0.5, 2) if kind < mix.noisy + mix.sparse + mix.thick else 0)

    def __call__(self, surface: Floats, rng: np.random.Generator) -> Ints:
        """Return the surface's distinct voxels. The surface must lie where all coordinates are well above 0."""
        points = sample_triangles(surface, self.steps_per_voxel)
        if self.noise:
            points += rng.standard_normal(points.shape, np.float32) * np.float32(self.noise)
        if self.kept_share < 1:
            points = points[rng.uniform(size=len(points)) < self.kept_share]
        if self.thickness:  # as where the views of two depth cameras disagree
            points = np.concatenate([points, points + np.float32(self.thickness) * rng.normal(0, 0.6, 3).clip(-2, 2)])
        return morton.to_points(morton.nodes_of(np.rint(points).astype(np.int32)))
