"""The matching error of the moved previous frame, as a quadratic function of each cell's displacement."""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Floats, Keys
from tmnf.geometry import morton
from tmnf.geometry.nearest import build_tree
from tmnf.profiles.main.motion import CELL_LOG2

_PATCH_LOG2 = 2
_PLANE_PATCHES = 8
_PATCH_REACH = 3.0
"""A match within this many voxels is measured point to plane, and a more distant one point to point."""


@dataclass(frozen=True, eq=False)
class Mismatch:
    """A mismatch is the squared point-to-plane error between two frames, up to a constant.

    For displacements d in voxels, it is the sum over the cells of d . (quadratic d - 2 linear).
    """

    quadratic: Floats
    linear: Floats

    def residual(self, displacements: Floats) -> Floats:
        """Return the residual of each cell's normal equations, which is minus half the error's gradient."""
        residual: Floats = self.linear - np.einsum("nab,nb->na", self.quadratic, displacements)
        return residual

    def error(self, displacements: Floats) -> float:
        return -float(np.einsum("na,na->", displacements, self.linear + self.residual(displacements)))


def _patches(voxels: Keys) -> tuple[Keys, Floats, Floats]:
    """Cut a surface into small cubes, and return each one's key, centroid and number of voxels."""
    keys = voxels >> 3 * _PATCH_LOG2
    starts = np.flatnonzero(morton.run_starts(keys))
    counts = np.diff(starts, append=len(keys)).astype(float)
    return keys[starts], np.add.reduceat(morton.to_points(voxels), starts, dtype=float) / counts[:, None], counts


class Matcher:
    """A matcher pairs each patch of the previous frame with the nearest of the current one, as ICP does."""

    def __init__(self, previous: Keys, current: Keys, threads: int) -> None:
        keys, self._centres, self._counts = _patches(previous)
        starts = morton.run_starts(keys >> 3 * (CELL_LOG2 - _PATCH_LOG2))
        self._cell_starts = np.flatnonzero(starts)
        self._cell_of = np.cumsum(starts) - 1
        _, self._targets, _ = _patches(current)
        self._tree = build_tree(self._targets)
        self._threads = threads
        ranks = range(1, min(_PLANE_PATCHES, len(self._targets)) + 1)
        around = self._targets[self._tree.query(self._targets, ranks, workers=threads)[1]]
        around -= around.mean(axis=1, keepdims=True)
        self._normals = np.linalg.eigh(around.transpose(0, 2, 1) @ around).eigenvectors[:, :, 0]

    def __call__(self, displacements: Floats) -> Mismatch:
        """Match the patches after these displacements, and return the error for those matches."""
        moves = displacements[self._cell_of]
        distances, nearest = self._tree.query(self._centres + moves, eps=0.25, workers=self._threads)
        gaps = self._targets[nearest] - self._centres - moves
        directions = self._normals[nearest]
        far = distances > _PATCH_REACH
        directions[far] = gaps[far] / distances[far, None]
        errors = np.einsum("na,na->n", gaps, directions)
        # Robust weights discount patches that have no counterpart. Both directions of D1 count, hence the 2.
        weights = 2 * self._counts / np.sqrt(1 + errors**2 / max(2.0, 4 * float(np.median(errors**2))))
        weighted = directions * weights[:, None]
        return Mismatch(
            np.add.reduceat(weighted[:, :, None] * directions[:, None], self._cell_starts),
            np.add.reduceat(weighted * (errors + np.einsum("na,na->n", moves, directions))[:, None], self._cell_starts),
        )
