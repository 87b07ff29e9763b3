"""Training clouds: surfaces voxelised as capture systems do it, each with a frame that could precede it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.cloud.sample import sample_triangles, surface_area
from tmnf.compiled import kernel
from tmnf.files import atomic_write
from tmnf.geometry import morton
from tmnf.geometry.voxelise import choose_grid
from tmnf.networks.network import LARGEST_FIELD
from tmnf.training.content import Mesh
from tmnf.training.surfaces import draw_surface

_MARGIN = 8
_LATTICE_SHARE = 0.7
_NOISY_SHARE = 0.07
_SPARSE_SHARE = 0.08
_THICK_SHARE = 0.04
"""These shares are large enough for the networks to learn such clouds, and small enough to cost clean scans little."""


class TrainingCloud(NamedTuple):
    voxels: Ints
    previous: Ints
    """This is another capture of the surface."""
    motion: Floats
    """This translation takes `previous` to `voxels`."""

    def save(self, path: Path) -> None:
        """Write the cloud, with the number of its nodes at each height."""
        keys = morton.to_keys(self.voxels)
        counts = [len(morton.ancestors(keys, height)) for height in range(LARGEST_FIELD + 2)]
        voxels, previous = (each.astype(np.min_scalar_type(each.max())) for each in (self.voxels, self.previous))
        with atomic_write(path) as file:
            np.savez(file, voxels=voxels, previous=previous, motion=self.motion, node_counts=counts)


@dataclass(frozen=True)
class Capture:
    """A capture simulates a scanner, which turns a surface into voxels."""

    steps_per_voxel: float
    snap: float | None = None
    """With a snap, samples lie on the lines of a lattice, and have moved this share of the way to its nodes.

    Volumetric reconstruction gives such points. Without one, each triangle has a grid of its own.
    """
    noise: float = 0
    kept_share: float = 1
    thickness: float = 0

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Capture:
        """Return a random capture."""
        capture = cls(rng.uniform(0.9, 1.9) if rng.uniform() < 0.85 else rng.uniform(2, 3))
        if rng.uniform() < _LATTICE_SHARE:
            steps = rng.uniform(2.15, 2.4) if rng.integers(2) else rng.uniform(1.5, 2.9)
            capture = cls(steps, snap=float(np.clip(rng.uniform(-0.3, 1.8), 0, 1)))
        kind = rng.uniform()
        if kind < _NOISY_SHARE:
            return cls(rng.uniform(0.9, 1.9), noise=rng.uniform(0.1, 0.6))
        if kind < _NOISY_SHARE + _SPARSE_SHARE:
            # These are nearly independent samples, at 0.06 to 4 a square voxel.
            return cls(2.5, noise=max(rng.uniform(-0.2, 0.2), 0), kept_share=rng.uniform(0.1, 0.8) ** 2)
        if kind < _NOISY_SHARE + _SPARSE_SHARE + _THICK_SHARE:
            return replace(capture, thickness=rng.uniform(0.5, 2))
        return replace(capture, noise=max(rng.uniform(-0.06, 0.04), 0))

    def __call__(self, surface: Floats, rng: np.random.Generator) -> Ints:
        """Return the surface's distinct voxels. The surface must lie where all coordinates are well above 0."""
        if self.snap is None:
            points = sample_triangles(surface, self.steps_per_voxel)
        else:
            start = rng.uniform(0, 1, 3).astype(np.float32)
            corners = surface * np.float32(self.steps_per_voxel) + start
            points = np.empty((int(2 * surface_area(corners)) + 4096, 3), np.float32)
            points = points[: _lattice_crossings(corners, points)]
            points = (points + np.float32(self.snap) * (np.rint(points) - points) - start) / self.steps_per_voxel
        if self.noise:
            points += rng.standard_normal(points.shape, np.float32) * np.float32(self.noise)
        if self.kept_share < 1:
            points = points[rng.uniform(size=len(points)) < self.kept_share]
        if self.thickness:  # as where the views of two depth cameras disagree
            points = np.concatenate([points, points + np.float32(self.thickness) * rng.normal(0, 0.6, 3).clip(-2, 2)])
        return morton.to_points(morton.nodes_of(np.rint(points).astype(np.int32)))


@kernel
def _lattice_crossings(corners: Array, points: Array) -> int:
    """Fill `points` with the places where the lines of the integer lattice cross the triangles, and count them."""
    count = 0
    for a, b, c in corners:
        for w in range(3):
            u, v = (w + 1) % 3, (w + 2) % 3
            area = (b[u] - a[u]) * (c[v] - a[v]) - (c[u] - a[u]) * (b[v] - a[v])
            if area == 0:
                continue
            for i in range(int(np.ceil(min(a[u], b[u], c[u]))), int(max(a[u], b[u], c[u])) + 1):
                for j in range(int(np.ceil(min(a[v], b[v], c[v]))), int(max(a[v], b[v], c[v])) + 1):
                    of_b = ((i - a[u]) * (c[v] - a[v]) - (c[u] - a[u]) * (j - a[v])) / area
                    of_c = ((b[u] - a[u]) * (j - a[v]) - (i - a[u]) * (b[v] - a[v])) / area
                    if of_b >= 0 and of_c >= 0 and of_b + of_c <= 1 and count < len(points):
                        points[count, u], points[count, v] = i, j
                        points[count, w] = a[w] + of_b * (b[w] - a[w]) + of_c * (c[w] - a[w])
                        count += 1
    return count


def make_cloud(content: Mesh | Floats, area: float, rng: np.random.Generator) -> TrainingCloud:
    """Return a random capture of a mesh, or a cloud's own voxels on the grid that the encoder would choose."""
    if not isinstance(content, Mesh):
        voxels = choose_grid(content).to_voxels(content)
        voxels = morton.to_points(morton.nodes_of(voxels - voxels.min(axis=0)))
        return TrainingCloud(voxels, voxels, np.zeros(3, np.float32))
    surface = draw_surface(content, area, rng)
    surface -= surface.min(axis=(0, 1)) - _MARGIN
    capture = Capture.draw(rng)
    shift = rng.uniform(0, 8, 3).astype(np.float32)
    return TrainingCloud(capture(surface, rng), capture(surface + shift, rng), -shift)
