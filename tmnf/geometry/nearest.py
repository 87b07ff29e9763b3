"""The distance from each point to its nearest neighbour in another cloud."""

from typing import TYPE_CHECKING

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.geometry.bitmap import grid_squared
from tmnf.geometry.points import as_vectors
from tmnf.parallel import available_cores

if TYPE_CHECKING:
    from scipy.spatial import cKDTree

# Comparing this many pairs directly takes less time than importing scipy and building a tree.
_DIRECT_PAIRS = 20_000_000


def build_tree(points: Array) -> cKDTree[None, None]:
    """Return a k-d tree with options that make it quick to build, since each is used once."""
    from scipy.spatial import cKDTree  # The import takes a quarter of a second, and is seldom needed.

    return cKDTree(points, leafsize=24, balanced_tree=False, compact_nodes=False)


def nearest_squared(points: Array, reference: Array, threads: int | None = None) -> Floats:
    """Return each point's squared distance to the nearest reference point, in the order of `points`."""
    if not len(points):
        return np.zeros(0)
    points = as_vectors(points, "points")
    reference = as_vectors(reference, "reference points")
    squared = grid_squared(points, reference)
    rows = np.flatnonzero(np.isinf(squared))
    if len(rows) * len(reference) <= _DIRECT_PAIRS:
        for row in rows:
            squared[row] = squared_lengths(reference - points[row]).min()
    else:
        rest = points[rows]
        _, nearest = build_tree(reference).query(rest, workers=threads or available_cores())
        squared[rows] = squared_lengths(rest - reference[nearest])
    return squared


def squared_lengths(vectors: Array) -> Floats:
    """Return the squared lengths, summed in one fixed order so that every search gives the same bits for a pair."""
    x, y, z = np.moveaxis(vectors.astype(np.float64, copy=False), -1, 0)
    return np.asarray(x * x + y * y + z * z)
