"""Finding the nodes around a node, in memory that grows with the nodes and not with the volume."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys
from tmnf.geometry import morton

MAX_RADIUS_SQUARED = 24
"""No offset of such a window exceeds 4, so it stays within the 27 blocks around its centre."""
_CACHED_INDICES = 1 << 17


class Window(NamedTuple):
    """A window is the offsets within a distance, in raster order. A causal one keeps only those on earlier planes."""

    radius_squared: int
    causal: bool = False

    @property
    def offsets(self) -> Ints:
        return _offsets(self)


@functools.cache
def _offsets(window: Window) -> Ints:
    offsets: Ints = np.indices((9, 9, 9)).reshape(3, -1).T - 4
    keep = (offsets**2).sum(axis=1) <= window.radius_squared
    return offsets.compress(keep & (plane_of(offsets) < 0) if window.causal else keep, axis=0)


ADJACENT = Window(3)


def parents_window(window: Window) -> Window:
    """Return a window around a node that holds the parents of all the cells in its children's windows."""
    return Window(int((((np.abs(window.offsets) + 1) // 2) ** 2).sum(axis=1).max()))


@functools.cache
def child_columns(window: Window) -> Ints:
    """Return the window of each child of a node in turn, as 8 x the place in `parents_window` + the child's number."""
    targets = (morton.to_points(np.arange(8))[:, None] + window.offsets).reshape(-1, 3)
    places = ((targets >> 1)[:, None] == parents_window(window).offsets).all(axis=2).argmax(axis=1)
    columns: Ints = 8 * places + morton.to_keys(targets & 1)
    return columns


def plane_of(points: Ints) -> Ints:
    """Return the plane 4x + 2y + z of each node.

    No causal window holds a node of its own plane, so the nodes of a plane are decoded as one batch.
    """
    planes: Ints = 4 * points[:, 0] + 2 * points[:, 1] + points[:, 2]
    return planes


@functools.cache
def raster_order(size_log2: int) -> Ints:
    """Return the index of each cell of a cube, taken in Morton order, when the cube is stored by x, y and then z."""
    places: Ints = morton.to_points(np.arange(8**size_log2)) @ (4**size_log2, 2**size_log2, 1)
    return places


def brick_table(size_log2: int, offsets: Ints) -> Ints:
    """Return where each offset leads from each cell of a cube, as an index into the 27 cubes around it.

    The index is 8^size_log2 times the cube's place in `ADJACENT`, plus the cell's Morton key within that cube.
    """
    cells = morton.to_points(np.arange(8**size_log2))
    targets = (cells[:, None] + offsets).reshape(-1, 3)
    cubes = ((targets >> size_log2) + 1) @ (9, 3, 1)
    table: Ints = cubes * 8**size_log2 + morton.to_keys(targets & (1 << size_log2) - 1)
    return table.reshape(len(cells), -1)


@functools.cache
def _block_table(window: Window) -> Ints:
    return brick_table(2, window.offsets)


def adjacent_keys(keys: Keys) -> Keys:
    """Return the keys of the cells around each key, in 27 rows: one for each offset of `ADJACENT`."""
    x, y, z = (
        np.stack([morton.moved(keys, axis, -1), keys, morton.moved(keys, axis, 1)]) & morton.AXIS_MASKS[axis]
        for axis in range(3)
    )
    around: Keys = x[:, None, None] | y[:, None] | z
    return around.reshape(27, -1)


class Grid:
    """A grid is one LoD, cut into blocks of 4^3 cells that know the 27 blocks around them."""

    def __init__(self, nodes: Keys) -> None:
        self.keys = nodes
        starts = morton.run_starts(nodes >> 6)
        self._blocks = nodes[starts] >> 6
        self._block = np.cumsum(starts, dtype=np.int32) - 1
        self._rows = np.full((len(self._blocks) + 1, 64), len(nodes), np.int32)
        self._rows[self._block, nodes & 63] = np.arange(len(nodes), dtype=np.int32)

    def __len__(self) -> int:
        return len(self.keys)

    def neighbours(self, rows: Ints, window: Window) -> Ints:
        """Return the row of the node at each offset from each of `rows`, or `len(self)` where there is none."""
        return self._gather(self._rows, self._around, rows, window)

    def neighbours_in(self, other: Grid) -> Callable[[Ints, Window], Ints]:
        """Return a function like `neighbours` that finds the nodes of another LoD with cells of the same size."""
        return functools.partial(self._gather, other._rows, self._blocks_around(other))

    def occupied(self, rows: Ints, window: Window) -> Array:
        """Tell whether there is a node at each offset from each of `rows`."""
        return self._gather(self._filled, self._around, rows, window)

    @functools.cached_property
    def _filled(self) -> Bools:
        return self._rows < len(self)

    @functools.cached_property
    def _around(self) -> Ints:
        return self._blocks_around(self)

    def _blocks_around(self, other: Grid) -> Ints:
        around = np.empty((len(self._blocks), 27), np.int32)
        for first in range(0, len(around), 1 << 16):
            part = slice(first, first + (1 << 16))
            around[part] = morton.find(other._blocks, adjacent_keys(self._blocks[part])).T
        return around

    def _gather(self, cells: Array, around: Ints, rows: Ints, window: Window) -> Array:
        """Look up `cells`, which has 64 values for each block, at each offset from each of `rows`."""
        table = _block_table(window)
        places = self.keys.take(rows) & 63
        blocks, which = np.unique(self._block.take(rows), return_inverse=True)
        bricks = cells.take(around.take(blocks, axis=0), axis=0)
        firsts = which[:, None] * (27 * 64)
        found = np.empty((len(rows), table.shape[1]), cells.dtype)
        step = _CACHED_INDICES // table.shape[1]
        for first in range(0, len(rows), step):
            part = slice(first, first + step)
            where = table.take(places[part], axis=0)
            where += firsts[part]
            bricks.take(where, out=found[part], mode="wrap")  # nothing wraps; this mode skips a copy
        return found
