"""A motion field: vectors at the corners of some lattices, interpolated and summed (specification, clause 8.8)."""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Ints, Keys
from tmnf.geometry import morton

CELL_LOG2 = 3
"""The voxels of a cell of this size move together."""
_CORNERS = morton.to_points(np.arange(8))


@dataclass(frozen=True, eq=False)
class Lattice:
    """A lattice is the control points of one spacing: the corners of the cubes that hold the moving cells."""

    corners: Keys
    rows: Ints
    """For each cell, these are the rows in `corners` of its cube's eight corners."""
    weights: Ints
    """These are the corners' trilinear weights at the cell's centre, which sum to 2^`weight_bits`."""
    weight_bits: int

    @classmethod
    def of(cls, cells: Keys, spacing_log2: int) -> Lattice:
        """Return the lattice around these cells whose corners are 2^spacing_log2 voxels apart."""
        steps = spacing_log2 - CELL_LOG2
        cubes = morton.ancestors(cells, steps)
        keys = morton.to_keys((morton.to_points(cubes)[:, None] + _CORNERS).reshape(-1, 3))
        corners, rows = np.unique(keys, return_inverse=True)
        far = 2 * (morton.to_points(cells) & (1 << steps) - 1).astype(np.int64) + 1
        x, y, z = np.stack([(2 << steps) - far, far]).T
        weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None]).reshape(-1, 8)
        return cls(corners, rows.reshape(-1, 8)[morton.find(cubes, cells >> 3 * steps)], weights, 3 * steps + 3)

    def interpolate(self, vectors: Ints) -> Ints:
        """Return each cell's displacement, interpolated from the corners' vectors and rounded."""
        sums: Ints = np.einsum("nc,nca->na", self.weights, vectors.astype(np.int64).take(self.rows, axis=0))
        return sums + (1 << self.weight_bits - 1) >> self.weight_bits


def of_each_voxel(voxels: Keys, of_each_cell: Ints) -> Ints:
    """Repeat each cell's row of values for all the voxels in that cell."""
    return of_each_cell.take(np.cumsum(morton.run_starts(voxels >> 3 * CELL_LOG2)) - 1, axis=0)
