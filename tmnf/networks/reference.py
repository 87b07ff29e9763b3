"""What the networks see of the previous frame, once it has been moved (specification, clause 8.9)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid, Window

FRACTION_BITS = 3
"""Displacements and moved points are in eighths of a voxel."""
CHANNELS, UNIT, LIMIT = 4, 32, 127


@dataclass(frozen=True, eq=False)
class ReferenceLevel:
    """How much of the surface lies in each cell of one size, and to which side of the cell's centre."""

    grid: Grid
    features: Array
    """A row for each cell that holds a point, and a last one of zeros."""
    below: "ReferenceLevel | None"

    def around(self, nodes: Grid, window: Window, channels: int) -> Callable[[Ints], Array]:
        """The function that gives the features at each offset from any rows of `nodes`."""
        neighbours, features = nodes.neighbours_in(self.grid), np.ascontiguousarray(self.features[:, :channels])
        return lambda rows: features.take(neighbours(rows, window), axis=0).reshape(len(rows), -1)

    def parts(self, nodes: Grid) -> Callable[[Ints], Array]:
        """The function that gives the features of the eight children of any rows of `nodes`."""
        assert self.below
        cells, features = self.below.grid.keys, self.below.features
        return lambda rows: features[morton.find(cells, morton.children(nodes.keys[rows]))].reshape(len(rows), -1)


Reference = dict[int, ReferenceLevel]
"""By height: the cells of a level are 2^height voxels wide."""


def reference_of(voxels: Ints, displacements: Ints, depth: int, leaf_size_log2: int) -> Reference:
    """The levels that a frame with such leaves needs. Points that would leave the grid stop at its edge."""
    lowest = max(leaf_size_log2 - 1, 0)
    places = ((2 * voxels + 1 << FRACTION_BITS - 1) + displacements).clip(0, (1 << depth + FRACTION_BITS) - 1)
    keys = morton.to_keys(places >> lowest + FRACTION_BITS)
    order = np.argsort(keys, kind="stable")
    keys, sums = keys[order], np.ones((CHANNELS, len(keys)), np.int64)
    sums[1:] = places.take(order, axis=0).T
    levels: Reference = {}
    for height in range(lowest, depth + 1):
        starts = np.flatnonzero(morton.run_starts(keys))
        cells, sums = keys[starts], np.add.reduceat(sums, starts, axis=1)
        centres = (2 * morton.to_points(cells).T.astype(np.int64) + 1) << height + FRACTION_BITS - 1
        features = np.zeros((len(cells) + 1, CHANNELS), np.int8)
        features[:-1, 0] = np.minimum(UNIT * sums[0] >> 2 * height, LIMIT)
        features[:-1, 1:] = (UNIT // 2 * (sums[1:] - sums[0] * centres) >> 3 * height).clip(-LIMIT, LIMIT).T
        levels[height], keys = ReferenceLevel(Grid(cells), features, levels.get(height - 1)), cells >> 3
    return levels
