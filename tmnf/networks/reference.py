"""The reference: features of the motion-compensated previous frame, for each LoD (specification, clause 8.9)."""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid

FRACTION_BITS = 3
"""Displacements and moved points are in eighths of a voxel."""
CHANNELS = 4
"""A cell's features are its density of points, and their first moments about its centre in x, y and z."""
UNIT = 32
"""This is the density of a cell that a flat surface crosses squarely."""
LIMIT = 127


@dataclass(frozen=True, eq=False)
class ReferenceLod:
    """A reference LoD says how much of the surface lies in each cell of one size, and on which side of its centre."""

    grid: Grid
    features: Array
    """There is a row for each cell that holds a point, and a last row of zeros for all other cells."""
    below: ReferenceLod | None


Reference = dict[int, ReferenceLod]
"""A reference holds its LoDs by height. The cells of an LoD are 2^height voxels wide."""


def reference_of(voxels: Ints, displacements: Ints, depth: int, leaf_size_log2: int) -> Reference:
    """Return the LoDs that a slice with such leaves needs. Points that would leave the grid stop at its edge."""
    lowest = max(leaf_size_log2 - 1, 0)
    positions = ((2 * voxels + 1 << FRACTION_BITS - 1) + displacements).clip(0, (1 << depth + FRACTION_BITS) - 1)
    keys = morton.to_keys(positions >> lowest + FRACTION_BITS)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    sums = np.ones((CHANNELS, len(keys)), np.int64)
    sums[1:] = positions.take(order, axis=0).T
    lods: Reference = {}
    for height in range(lowest, depth + 2):
        starts = np.flatnonzero(morton.run_starts(keys))
        cells = keys[starts]
        sums = np.add.reduceat(sums, starts, axis=1)
        centres = (2 * morton.to_points(cells).T.astype(np.int64) + 1) << height + FRACTION_BITS - 1
        features = np.zeros((len(cells) + 1, CHANNELS), np.int8)
        features[:-1, 0] = np.minimum(UNIT * sums[0] >> 2 * height, LIMIT)
        features[:-1, 1:] = (UNIT // 2 * (sums[1:] - sums[0] * centres) >> 3 * height).clip(-LIMIT, LIMIT).T
        lods[height] = ReferenceLod(Grid(cells), features, lods.get(height - 1))
        keys = cells >> 3
    return lods
