"""Blocks, their poses and their windows (clause A.4)."""

from itertools import product

import numpy as np

from independent_decoder.conventions import Integers, clip
from independent_decoder.lossy.butterflies import Butterflies
from independent_decoder.lossy.conventions import Nodes, scaled

CELL_POSITIONS = np.array(list(product(range(4), repeat=3)), np.int64)
PARENT_POSITIONS = np.array(list(product(range(3), repeat=3)), np.int64)
CHILD_PLACES = np.array([16 * i + 4 * j + k for i, j, k in product((1, 2), repeat=3)], np.int64)


class Blocks:
    """The geometry of some blocks of one height. `numbers` has the number of each one's P among the parents.

    `cells` has the number of the child at each of the first 64 places, or -1 where the place is empty. `around` has
    that of the parent at each of the other 27. An empty one has P's, since it has P's values and variables.
    """

    def __init__(self, parents: Nodes, children: Nodes, numbers: Integers, step: int) -> None:
        self.parents = parents
        self.children = children
        self.numbers = numbers
        p = parents.nodes[numbers, None]
        turn = _pose(children, p)
        self.cells = children.find(2 * p + ((2 * CELL_POSITIONS - 3) @ turn + 1) // 2)
        around = parents.find(p + (PARENT_POSITIONS - 1) @ turn)
        self.around = np.where(around >= 0, around, numbers[:, None])

        occupied = self.cells >= 0
        weight = children.weight[self.cells] * occupied
        self.fill = clip(1, 63, 16 * weight * len(children.nodes) // children.weight.sum()) * occupied
        self.w = weight[:, CHILD_PLACES]
        self.block_step = scaled(step, (self.w > 0).sum(axis=1), parents.weight[numbers])
        self.butterflies = Butterflies(self.w, step)

    def values(self) -> Integers:
        """V[c] at each place p, as it is now."""
        own = self.parents.v[self.numbers, None]
        in_cells = np.where(self.cells[:, :, None] >= 0, self.children.v[self.cells], own)
        return np.concatenate([in_cells, self.parents.v[self.around]], axis=1).transpose(0, 2, 1)

    def set_children(self, values: Integers) -> None:
        """Set V[c] of each child m that is not empty."""
        self.children.set_values(self.cells[:, CHILD_PLACES][self.w > 0], values.transpose(0, 2, 1)[self.w > 0])


def passes(parents: Integers) -> Integers:
    """The pass of each parent that is a block."""
    return (3 * parents[:, 0] + 2 * parents[:, 1] + parents[:, 2]) % 8


def _pose(children: Nodes, p: Integers) -> Integers:
    """Each block's pose (clause A.4.1), as the matrix whose product with the row t is Turn(t)."""
    q = 2 * CELL_POSITIONS - 3
    exists = (children.find(2 * p + (q + 1) // 2) >= 0).astype(np.int64)
    n = exists.sum(axis=1)
    s = exists @ q
    spread = n[:, None, None] * np.einsum("nq,qa,qb->nab", exists, q, q) - s[:, :, None] * s[:, None, :]
    axis = np.argsort(-np.diagonal(spread, axis1=1, axis2=2), axis=1, kind="stable")

    block = np.arange(len(p))[:, None]
    last_sign = np.where(s[block, axis[:, 2:]] < 0, -1, 1)
    # Spread[a][a] is never negative, so this rule gives Sign[2] too.
    sign = np.where(spread[block, axis, axis[:, 2:]] < 0, -last_sign, last_sign)
    turn: Integers = sign[:, :, None] * np.identity(3, np.int64)[axis]
    return turn
