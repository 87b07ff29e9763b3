"""A block-sparse grid is an indirection grid over an atlas of the blocks that are not empty (as in SNeRG)."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_cdt

from tmnf.arrays import Array, Floats, Ints

BLOCK_LOG2 = 3
BLOCK = 1 << BLOCK_LOG2
CORNERS = np.array(list(itertools.product((0, 1), repeat=3)), np.int32)
_LONGEST_SKIP = 16


class BlockGrid(NamedTuple):
    """The grid stores only its occupied blocks, and tells a ray how far it may skip from an empty one."""

    origin: Floats
    cell: float
    """A grid position p is at origin + p x cell."""
    indirection: Ints
    """This has each block's index in the atlas or, if it is empty, minus its distance in blocks to an occupied one."""
    atlas: Array
    """Its axes are block, x, y, z, and any channels."""

    def filled(self, values: Array) -> BlockGrid:
        """Replace the indices of an `index_grid` by the voxels' rows of `values`, and by zeros where it is empty."""
        return self._replace(atlas=np.pad(values, ((0, 1), (0, 0))).take(self.atlas, axis=0))

    def to_grid(self, points: Floats) -> Floats:
        return ((points - self.origin) / self.cell).astype(np.float32)


def index_grid(voxels: Ints, origin: Floats, cell: float, apron: bool) -> BlockGrid:
    """Build the grid of each voxel's index in `voxels`. An empty position has the index len(voxels).

    With an apron, a block repeats the first layer of the next ones, so that interpolation stays inside it. The voxels'
    coordinates must then be above 0.
    """
    rows = np.arange(len(voxels), dtype=np.int32)
    side = BLOCK + apron
    blocks = voxels >> BLOCK_LOG2
    offsets = voxels & BLOCK - 1
    parts: list[tuple[Ints, Ints, Ints]] = [(rows, blocks, offsets)]
    for corner in CORNERS[1:] if apron else ():
        first = np.flatnonzero(offsets @ corner == 0)
        parts.append((first, blocks[first] - corner, offsets[first] + BLOCK * corner))
    rows, blocks, offsets = (np.concatenate(each) for each in zip(*parts, strict=True))
    empty = np.ones(blocks.max(axis=0) + 1, bool)
    empty[*blocks.T] = False
    indirection = -np.minimum(distance_transform_cdt(empty), _LONGEST_SKIP).astype(np.int32)
    count = empty.size - np.count_nonzero(empty)
    indirection[~empty] = np.arange(count)
    atlas = np.full((count, side, side, side), len(voxels), np.int32)
    atlas[indirection[*blocks.T], *offsets.T] = rows
    return BlockGrid(origin, cell, indirection, atlas)
