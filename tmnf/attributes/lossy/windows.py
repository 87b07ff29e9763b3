"""The window around a block, and the symmetry that turns it to a standard pose (specification, clause A.4).

A block is a node with its children. Its window has 91 places: the 4^3 cells of the children's level that are centred
on it, then the 3^3 nodes of its own level. Turning each window so that the surface's normal is nearest to z lets one
small network serve all 48 orientations, and puts the first butterflies across the surface, where colour varies least.
"""

import itertools

import numpy as np

from tmnf.arrays import Bools, Ints

CELLS, NODES = 64, 27
PLACES = CELLS + NODES
CENTRE = CELLS + NODES // 2

_CELLS = np.indices((4, 4, 4)).reshape(3, -1).T
_NODES = np.indices((3, 3, 3)).reshape(3, -1).T
_CHILDREN = np.indices((2, 2, 2)).reshape(3, -1).T

OWN_CELLS: Ints = (_CHILDREN + 1) @ (16, 4, 1)
NODE_OF_CELL: Ints = (_CELLS + 1 >> 1) @ (9, 3, 1)
CHILD_OF_CELL: Ints = (_CELLS + 1 & 1) @ (4, 2, 1)
CELLS_AROUND_CHILD: Ints = (_CHILDREN[:, None] + _NODES) @ (16, 4, 1)
SMOOTHING = np.maximum(2 - np.abs(_CHILDREN[:, None] + 1 - _CELLS), 0).prod(axis=2).astype(np.float32)
"""The binomial kernel (1, 2, 1)^3 around each child, on the cells."""

_POSITIONS = np.column_stack([2 * _CELLS - 3, np.ones(CELLS, int)])
_MOMENTS = (_POSITIONS[:, :, None] * _POSITIONS[:, None]).reshape(CELLS, 16).T.astype(np.float32)


def _pose_table() -> Ints:
    table = np.zeros((3, 3, 8, PLACES), np.intp)
    for axes, flips in itertools.product(itertools.permutations(range(3)), range(8)):
        cells = np.where(_CHILDREN[flips], 3 - _CELLS, _CELLS) @ np.take((16, 4, 1), axes)
        nodes = np.where(_CHILDREN[flips], 2 - _NODES, _NODES) @ np.take((9, 3, 1), axes)
        table[axes[0], axes[1], flips] = np.concatenate([cells, CELLS + nodes])
    return table.reshape(-1, PLACES).T.copy()


_POSES = _pose_table()


def posed_places(occupied: Bools) -> Ints:
    """For each place of the turned windows, the place that it shows. `occupied` has a column of cells a block."""
    moments = (_MOMENTS @ occupied.astype(np.float32)).astype(np.int32).reshape(4, 4, -1)
    sums = moments[3, :3]
    spread = moments[3, 3] * moments[:3, :3] - sums[:, None] * sums
    x, y, z = np.argsort(-spread[range(3), range(3)], axis=0, kind="stable")
    blocks = np.arange(occupied.shape[1])
    flip_z = sums[z, blocks] < 0
    flip_x, flip_y = ((spread[axis, z, blocks] < 0) ^ flip_z for axis in (x, y))
    places: Ints = _POSES.take(24 * x + 8 * y + 4 * flip_x + 2 * flip_y + flip_z, axis=1)
    return places
