"""The context model of a sparse level: adaptive counts, in eight passes (specification, clause 8.4).

Where nodes are few and far apart the network's windows are empty, and its planes too many to be worth a batch each.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys
from tmnf.bitstream.tables import TOTAL
from tmnf.model import morton
from tmnf.model.grid import ADJACENT, Grid

_CHILDREN = morton.to_points(np.arange(8))
_COARSE, _FINE = 256 * 4, 256 * 4 * 64
_PRIOR_WEIGHT = 24
"""How many decisions of its own a fine context needs to count as much as its coarse one."""

Decide = Callable[[Ints, int, Ints], Array]
"""Gives one child's occupancy for some parents, from (their rows, the child, the frequencies of a 1)."""


@dataclass(frozen=True, eq=False)
class Counts:
    """The zeros and ones seen in each context, on the sparse levels so far."""

    coarse: Ints = field(default_factory=lambda: np.zeros((_COARSE, 2), np.int64))
    fine: Ints = field(default_factory=lambda: np.zeros((_FINE, 2), np.int64))


def _surroundings(grid: Grid, rows: Ints) -> tuple[Ints, Ints]:
    """Each parent's crowding (0 to 3), and for each child two bits an axis: a node on its own side, on the other."""
    around = grid.occupied(rows, ADJACENT).astype(np.float32)
    crowding = np.digitize(around.sum(axis=1), (2, 4, 9))
    sides = np.stack([ADJACENT.offsets == -1, ADJACENT.offsets == 1], axis=2).reshape(27, 6).astype(np.float32)
    filled = (around @ sides > 0).reshape(-1, 3, 2)
    own, other = (filled[:, np.arange(3), side] for side in (_CHILDREN, 1 - _CHILDREN))
    return crowding, (2 * own + other) @ np.array([16, 4, 1])


def code_sparse_level(parents: Keys, before: Counts, decide: Decide) -> tuple[Bools, Counts]:
    """The children's occupancy and the new counts. The encoder and the decoder differ only in `decide`."""
    counts = Counts(before.coarse >> 3, before.fine >> 3)
    grid, occupied = Grid(parents), np.zeros((len(parents), 8), bool)
    first = 0
    while first < len(parents):
        # Counts change between passes, so batches start small.
        rows = np.arange(first, min(first + min(16 + first // 4, 4096), len(parents)))
        first += len(rows)
        crowding, sides = _surroundings(grid, rows)
        siblings = np.ones(len(rows), np.int64)  # a leading 1, then the decisions so far
        for child in range(8):
            # A parent has a child: after seven zeros, the eighth is a one and is not coded.
            coded = np.flatnonzero(siblings != 128)
            coarse = 4 * siblings[coded] + crowding[coded]
            fine = 64 * coarse + sides[coded, child]
            bits = np.ones(len(rows), np.int64)
            bits[coded] = decide(rows[coded], child, _frequencies(counts.coarse[coarse], counts.fine[fine]))
            np.add.at(counts.coarse.reshape(-1), 2 * coarse + bits[coded], 1)
            np.add.at(counts.fine.reshape(-1), 2 * fine + bits[coded], 1)
            occupied[rows, child], siblings = bits, 2 * siblings + bits
    return occupied, counts


def _frequencies(coarse: Ints, fine: Ints) -> Ints:
    expected = TOTAL * (2 * coarse[:, 1] + 1) // (2 * (coarse[:, 0] + coarse[:, 1]) + 2)
    frequencies: Ints = (TOTAL * fine[:, 1] + _PRIOR_WEIGHT * expected) // (fine[:, 0] + fine[:, 1] + _PRIOR_WEIGHT)
    return frequencies.clip(256, TOTAL - 256)
