"""The octree over the voxels, from the root down, as batches of blocks in coding order (specification, clause A.4).

A node's neighbours are among the children of its parent's neighbours, so no key is ever searched for. Only nodes with
several voxels need theirs, which keeps the many levels of a sparse cloud cheap.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Ints, Keys, chunks
from tmnf.attributes.lossy import windows
from tmnf.attributes.lossy.butterflies import Butterflies, scaled_step
from tmnf.geometry import morton
from tmnf.parallel import Workers

PASSES = 8
PASS_NORMAL = (3, 2, 1)
"""A block is in pass (3x + 2y + z) mod 8. The blocks of a pass do not see each other's symbols."""
MAX_FILL = 63
_BATCH_BLOCKS = 1024


@dataclass(frozen=True, eq=False)
class Batch:
    """Some blocks of one pass, one in each column. Children are in the order of the turned window."""

    parents: Ints
    """Their rows among the level's parents."""
    window: Ints
    """For each place, its node: children are numbered first, then parents. An empty place shows the block's parent."""
    weights: Ints
    """The voxels in each child."""
    butterflies: Butterflies
    step: Ints
    """The step for the mean of a child of the block's average weight."""

    @property
    def children(self) -> Ints:
        return self.window[windows.OWN_CELLS]


@dataclass(frozen=True, eq=False)
class Level:
    """The step from one octree level, the parents, to the next, the children."""

    height: int
    """Of the children, which are voxels at height 0."""
    starts: Ints
    """The first voxel of each child, and then the number of voxels."""
    child_counts: Ints
    passes: list[list[Batch]]

    @property
    def batches(self) -> list[Batch]:
        return [batch for batches in self.passes for batch in batches]

    @property
    def fill(self) -> Ints:
        """Each child's weight, in 16ths of the level's average."""
        weights = np.diff(self.starts)
        fill: Ints = (16 * len(weights) * weights // self.starts[-1]).clip(1, MAX_FILL)
        return fill


def levels(voxels: Keys, step: int, workers: Workers) -> Iterator[Level]:
    """From the lowest node that holds all the voxels, down to the voxels."""
    changes = voxels[1:] ^ voxels[:-1]
    # For each node that holds several voxels: its row, and the rows of the 27 around it, or -1.
    crowded: Ints = np.zeros(1, np.intp)
    around: Ints = np.where(np.arange(windows.NODES) == windows.NODES // 2, 0, -1).astype(np.int32)[None]
    for height in reversed(range(-(-int(voxels[0] ^ voxels[-1]).bit_length() // 3))):
        starts = np.concatenate([[0], np.flatnonzero(changes >> 3 * height) + 1, [len(voxels)]])
        family = _Family(voxels[starts[:-1]] >> 3 * height, np.diff(starts), crowded, around)
        yield Level(height, starts, family.child_counts, family.passes(step, workers))
        crowded, around = family.crowded_children()


class _Family:
    """The children of one level, linked to their parents."""

    def __init__(self, children: Keys, weights: Ints, crowded: Ints, around: Ints) -> None:
        self._children, self._weights = children, weights
        self._crowded, self._around = crowded, around
        is_first = morton.run_starts(children >> 3)
        self._parents, self._parent_of = children[is_first] >> 3, np.cumsum(is_first) - 1
        self.child_counts = np.bincount(self._parent_of)
        # The row of each child of each parent. The last parent is empty, and stands for row -1.
        self._rows = np.full(8 * len(self._parents) + 8, -1, np.int32)
        self._rows[8 * self._parent_of + (children & 7)] = np.arange(len(children))

    def passes(self, step: int, workers: Workers) -> list[list[Batch]]:
        blocks = np.flatnonzero(self.child_counts[self._crowded] > 1)
        numbers = morton.to_points(self._parents[self._crowded[blocks]]) @ PASS_NORMAL % PASSES
        passes = [blocks[numbers == number] for number in range(PASSES)]
        return [
            workers.map(
                lambda part: self._batch(part, step), np.array_split(members, -(-len(members) // _BATCH_BLOCKS))
            )
            for members in passes
            if len(members)
        ]

    def _batch(self, blocks: Ints, step: int) -> Batch:
        parents, count = self._crowded[blocks], len(self._children)
        around = np.ascontiguousarray(self._around[blocks].T)
        cells = self._rows.take(8 * around[windows.NODE_OF_CELL] + windows.CHILD_OF_CELL[:, None])
        places = windows.posed_places(cells >= 0)
        places *= len(blocks)
        places += np.arange(len(blocks))
        window = np.concatenate([cells, around]).take(places)
        own = window[windows.OWN_CELLS]
        weights = self._weights.take(own) * (own >= 0)
        empty = window >> 31
        window[windows.CELLS :] += count
        window ^= (window ^ window[windows.CENTRE]) & empty  # several times as fast as `np.where`
        block_step = scaled_step(step, self.child_counts[parents], weights.sum(axis=0))
        return Batch(parents, window, weights.astype(np.int32), Butterflies.of(weights, step), block_step)

    def crowded_children(self) -> tuple[Ints, Ints]:
        crowded = np.flatnonzero(self._weights > 1)
        around = np.empty((len(crowded), windows.NODES), np.int32)
        for part in chunks(len(crowded)):
            children = crowded[part]
            cells = windows.CELLS_AROUND_CHILD[self._children[children] & 7]
            parents = np.searchsorted(self._crowded, self._parent_of[children])
            nodes = self._around.take(windows.NODES * parents[:, None] + windows.NODE_OF_CELL[cells])
            around[part] = self._rows.take(8 * nodes + windows.CHILD_OF_CELL[cells])
        return crowded, around
