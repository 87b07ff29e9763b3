"""How far the moved previous frame is from the current one, as a quadratic in each cell's displacement."""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Floats, Keys
from tmnf.geometry import morton
from tmnf.geometry.nearest import build_tree
from tmnf.profiles.main.motion import CELL_LOG2

_PATCH_LOG2, _PLANE_PATCHES = 2, 8
_PATCH_REACH = 3.0
"""Within this distance of a patch's centre, sliding along the patch costs nothing."""


@dataclass(frozen=True, eq=False)
class Mismatch:
    """For displacements d in voxels, the squared error is the sum of d . (stiffness d - 2 pull), and a constant."""

    stiffness: Floats
    pull: Floats

    def force(self, displacements: Floats) -> Floats:
        """Half the error's gradient, downhill."""
        force: Floats = self.pull - np.einsum("nab,nb->na", self.stiffness, displacements)
        return force

    def error(self, displacements: Floats) -> float:
        return -float(np.einsum("na,na->", displacements, self.pull + self.force(displacements)))


def _patches(voxels: Keys) -> tuple[Keys, Floats, Floats]:
    """The keys, centres and numbers of voxels of small pieces of a surface."""
    keys = voxels >> 3 * _PATCH_LOG2
    starts = np.flatnonzero(morton.run_starts(keys))
    counts = np.diff(starts, append=len(keys)).astype(float)
    return keys[starts], np.add.reduceat(morton.to_points(voxels), starts, dtype=float) / counts[:, None], counts


class Matcher:
    """Pairs each patch of the previous frame with the nearest of the current one, as iterative closest points does."""

    def __init__(self, previous: Keys, current: Keys, threads: int) -> None:
        keys, self._centres, self._counts = _patches(previous)
        starts = morton.run_starts(keys >> 3 * (CELL_LOG2 - _PATCH_LOG2))
        self._cell_starts, self._cell_of = np.flatnonzero(starts), np.cumsum(starts) - 1
        _, self._targets, _ = _patches(current)
        self._tree, self._threads = build_tree(self._targets), threads
        nearest = self._tree.query(
            self._targets, range(1, min(_PLANE_PATCHES, len(self._targets)) + 1), workers=threads
        )
        around = self._targets[nearest[1]]
        around -= around.mean(axis=1, keepdims=True)
        self._normals = np.linalg.eigh(around.transpose(0, 2, 1) @ around).eigenvectors[:, :, 0]

    def __call__(self, displacements: Floats) -> Mismatch:
        """The mismatch near these displacements."""
        moves = displacements[self._cell_of]
        distances, nearest = map(np.asarray, self._tree.query(self._centres + moves, eps=0.25, workers=self._threads))
        gaps, directions = self._targets[nearest] - self._centres - moves, self._normals[nearest]
        far = distances > _PATCH_REACH
        directions[far] = gaps[far] / distances[far, None]
        errors = np.einsum("na,na->n", gaps, directions)
        # What has no counterpart must not drag its neighbours along. Both directions of D1 count, hence the 2.
        weights = 2 * self._counts / np.sqrt(1 + errors**2 / max(2.0, 4 * float(np.median(errors**2))))
        weighted = directions * weights[:, None]
        return Mismatch(
            np.add.reduceat(weighted[:, :, None] * directions[:, None], self._cell_starts),
            np.add.reduceat(weighted * (errors + np.einsum("na,na->n", moves, directions))[:, None], self._cell_starts),
        )
