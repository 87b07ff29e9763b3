"""What the cubes are fitted to: each voxel's distance from the source, computed in advance (section II-E)."""

import numpy as np
from numpy.typing import NDArray

from tmnf.arrays import Ints, Keys, chunks
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, Grid, raster_order
from tmnf.parallel import Workers

_REACH = 15
FAR = 255
"""Distances are exact up to 16 voxels, and taken as 16 beyond, so that their squares fit a byte."""


def squared_distances(source: Keys, size_log2: int, workers: Workers) -> NDArray[np.uint8]:
    """Return each voxel's squared distance to the nearest source point, with the axes cube, x, y and z."""
    grid = Grid(morton.ancestors(source, size_log2))
    side = 1 << size_log2
    cubes = np.zeros((len(grid) + 1, side**3), bool)
    cubes[:-1, raster_order(size_log2)] = morton.occupancy(grid.keys, source, size_log2)
    reach = min(_REACH, side)
    adjacent = grid.neighbours(np.arange(len(grid)), ADJACENT)

    def distances(rows: Ints) -> NDArray[np.uint8]:
        around = cubes[adjacent[rows]].reshape(-1, 3, 3, 3, side, side, side).transpose(0, 1, 4, 2, 5, 3, 6)
        margin = slice(side - reach, 2 * side + reach)
        squared = ~around.reshape(-1, 3 * side, 3 * side, 3 * side)[:, margin, margin, margin] * np.int16(FAR)
        for _ in range(3):  # the distance transform separates by axis; each pass does the first and moves it last
            nearest = squared[:, reach : reach + side].copy()
            for step in range(1, reach + 1):
                pair = np.minimum(squared[:, reach - step :][:, :side], squared[:, reach + step :][:, :side])
                np.minimum(nearest, pair + np.int16(step * step), out=nearest)
            squared = np.ascontiguousarray(np.moveaxis(nearest, 1, 3))
        return squared.astype(np.uint8)

    return np.concatenate(workers.map(distances, chunks(len(grid), max(1, 32**3 // side**3))))
