"""The block-sparse grid: an indirection grid over an atlas of the blocks that hold something."""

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
    origin: Floats
    cell: float
    """A grid position p is at origin + p x cell."""
    indirection: Ints
    """A block's number in the atlas. An empty one has minus the distance, in blocks, to the nearest that is not."""
    atlas: Array
    """Block, x, y, z, and any channels."""

    def filled(self, values: Array) -> "BlockGrid":
        """From a grid of `row_grid`, the one with each voxel's row of `values`, and zeros elsewhere."""
        return self._replace(atlas=np.pad(values, ((0, 1), (0, 0))).take(self.atlas, axis=0))

    def to_grid(self, points: Floats) -> Floats:
        return ((points - self.origin) / self.cell).astype(np.float32)


def row_grid(voxels: Ints, origin: Floats, cell: float, apron: bool) -> BlockGrid:
    """A grid of the voxels' row numbers, with their count where there is none.

    With an apron, a block repeats the first layer of the next ones, so that interpolation stays inside it. The voxels'
    coordinates must then be above 0.
    """
    rows, side = np.arange(len(voxels), dtype=np.int32), BLOCK + apron
    blocks, places = voxels >> BLOCK_LOG2, voxels & BLOCK - 1
    parts: list[tuple[Ints, Ints, Ints]] = [(rows, blocks, places)]
    for corner in CORNERS[1:] if apron else ():
        first = np.flatnonzero(places @ corner == 0)
        parts.append((first, blocks[first] - corner, places[first] + BLOCK * corner))
    rows, blocks, places = (np.concatenate(each) for each in zip(*parts, strict=True))
    empty = np.ones(blocks.max(axis=0) + 1, bool)
    empty[*blocks.T] = False
    indirection = -np.minimum(distance_transform_cdt(empty), _LONGEST_SKIP).astype(np.int32)
    count = empty.size - np.count_nonzero(empty)
    indirection[~empty] = np.arange(count)
    atlas = np.full((count, side, side, side), len(voxels), np.int32)
    atlas[indirection[*blocks.T], *places.T] = rows
    return BlockGrid(origin, cell, indirection, atlas)
