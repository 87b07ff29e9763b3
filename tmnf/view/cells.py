"""This module sorts a cloud into the cells that are drawn: the cubes of a solid surface, or tiny ones around points."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Floats, Ints, Keys, chunks
from tmnf.geometry import morton
from tmnf.geometry.exact_grid import is_integer
from tmnf.geometry.nearest import build_tree
from tmnf.geometry.neighbours import Grid, Window
from tmnf.parallel import Workers
from tmnf.render.blocks import BLOCK_LOG2, BlockGrid, index_grid
from tmnf.view.shading import normals

MAX_POINTS = 2_000_000
"""A cloud with more points than this is drawn in cubes even if it is sparse, since a page would draw it too slowly."""
_MAX_CELLS_PER_SIDE = 2048
_MAX_BLOCKS = 200_000
_ALWAYS_VISIBLE = 512
"""Beyond this many cells a side, a cell is smaller than a pixel and shows only as part of a surface."""
_MIN_CELLS_PER_BLOCK = 12
"""A cloud with fewer cells in its average block is too faint to be seen."""
_SOLID_CELLS_PER_BLOCK = 32
"""A surface without holes has about 64 cells in its average block."""
_POINT_STEP = 1 / 16
"""Fractional points are placed to this part of a voxel."""
_SPACING_SAMPLES = 5000
_RADIUS_IN_SPACINGS = 0.75
"""Discs of this radius close the gaps of a square lattice."""
_NORMAL_WINDOW = Window(12)


@dataclass(frozen=True, eq=False)
class Cells:
    """These are a cloud's occupied cells in Morton order, each with a normal and the mean colour of its points."""

    origin: Floats
    side: float
    """The cell at p spans the voxels from origin + p x side to origin + (p + 1) x side."""
    positions: Ints
    normals: Array
    """Each is an index into `shading.normals`."""
    colours: Array | None
    radius: float | None
    """A cell is drawn as a disc of this radius in voxels or, if it is None, as a cube."""
    order: Ints
    starts: Ints
    """`order` sorts the cloud's points by cell, and each cell's points start at one of these places."""

    @functools.cached_property
    def grid(self) -> BlockGrid:
        return index_grid(self.positions, self.origin, self.side, False)

    def largest(self, values: Floats) -> Floats:
        """Given a value for each of the cloud's points, return the largest in each cell."""
        return np.maximum.reduceat(values[self.order], self.starts)


def is_solid(points: Floats) -> bool:
    """Tell whether the cloud's voxels fit in a grid and form a surface there."""
    if np.ptp(points, axis=0).max() + 2 > _MAX_CELLS_PER_SIDE:
        return False
    cells = _nodes(points, 1)
    return len(morton.ancestors(cells, BLOCK_LOG2)) <= min(_MAX_BLOCKS, len(cells) / _SOLID_CELLS_PER_BLOCK)


def coarsening(points: Floats) -> int:
    """Give the side of a cube in voxels: the least power of two at which the cloud fits and can be seen."""
    extent = float(np.ptp(points, axis=0).max())
    factor = 1 << max(math.ceil(math.log2((extent + 2) / _MAX_CELLS_PER_SIDE)), 0)
    cells = _nodes(points, factor)
    while (blocks := len(morton.ancestors(cells, BLOCK_LOG2))) > _MAX_BLOCKS or (
        extent > factor * _ALWAYS_VISIBLE and len(cells) < _MIN_CELLS_PER_BLOCK * blocks
    ):
        factor = 2 * factor
        cells = morton.ancestors(cells)
    return factor


def _nodes(points: Floats, factor: int) -> Keys:
    return morton.nodes_of(((points - points.min(axis=0)) / factor + 0.5).astype(np.int32))


def cells_of(points: Floats, colours: Array | None, cube_side: int | None, workers: Workers) -> Cells:
    """Sort points that are in voxels into cubes of this side or, if it is None, keep them as points."""
    side = cube_side or _point_step(points)
    shift = min(side, 1) / 2
    places = np.floor((points + shift) / side)
    low = places.min(axis=0)
    keys = morton.to_keys((places - low).astype(np.int32))
    order = np.argsort(keys)
    starts = np.flatnonzero(morton.run_starts(keys[order]))
    keys = keys[order[starts]]
    positions = morton.to_points(keys)
    if colours is not None:
        sums = np.add.reduceat(colours[order], starts, dtype=np.int64)
        colours = np.rint(sums / np.diff(starts, append=len(order))[:, None]).astype(np.uint8)
    if cube_side:
        radius = None
        indices = _normal_indices(keys, workers)
    else:
        usual, wide = _spacings(positions)
        radius = _RADIUS_IN_SPACINGS * max(usual * side, 1)
        # Most points have neighbours on this coarser grid, and share the normal of their node.
        nodes = morton.ancestors(keys, steps := math.ceil(math.log2(wide)))
        indices = _normal_indices(nodes, workers)[morton.find(nodes, keys >> 3 * steps)]
    return Cells(low * side - shift, side, positions, indices, colours, radius, order, starts)


def _point_step(points: Floats) -> float:
    finest = (np.ptp(points, axis=0).max() + 1) / (1 << morton.MAX_DEPTH - 1)
    return max(1 if is_integer(points) else _POINT_STEP, 2.0 ** math.ceil(math.log2(finest)))


def _spacings(positions: Ints) -> tuple[float, float]:
    """Give the median distance to the nearest neighbour, and a distance within which most points have four."""
    sample = positions[:: len(positions) // _SPACING_SAMPLES + 1]
    distances = np.asarray(build_tree(positions).query(sample, k=np.minimum([2, 5], len(positions)).tolist())[0])
    return float(np.median(distances[:, 0])), float(np.quantile(distances[:, 1], 0.75).clip(1, 1 << 20))


def _normal_indices(keys: Ints, workers: Workers) -> Array:
    """Give, for each voxel, the index of the one of `normals` along which its neighbours vary least."""
    grid = Grid(keys.astype(np.int64))
    offsets = _NORMAL_WINDOW.offsets
    i, j = np.triu_indices(3)
    moments = np.column_stack([np.ones(len(offsets)), offsets, offsets[:, i] * offsets[:, j]]).astype(np.float32)
    along = (normals()[:, i] * normals()[:, j] * np.where(i == j, 1, 2)).T.astype(np.float32)

    def numbers(rows: Ints) -> Array:
        sums = grid.occupied(rows, _NORMAL_WINDOW).astype(np.float32) @ moments
        variances: Floats = (sums[:, 4:] - sums[:, 1 + i] * sums[:, 1 + j] / sums[:, :1]) @ along
        return np.asarray(variances.argmin(axis=1), np.uint8)

    return np.concatenate(workers.map(numbers, chunks(len(grid))))
