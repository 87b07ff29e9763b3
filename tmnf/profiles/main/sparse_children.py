"""The tables of children and of near nodes that the sparse modes of both format versions share."""

from collections.abc import Callable

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT

CHILD_SIDES = 2 * morton.to_points(np.arange(8)) - 1
CHILD_FLAGS = np.arange(256)[:, None] >> np.arange(8) & 1
"""This has the eight child flags of each occupancy pattern. Pattern 0 stands for an undecided or absent parent."""
TERMS = np.vstack([np.arange(3)[:, None] == np.minimum(CHILD_FLAGS.sum(axis=1), 2), CHILD_FLAGS.T])
"""A child's logit is the sum of one output for the number of its occupied earlier siblings, and one for each."""
OUTPUTS = [slice(child * (child + 5) // 2, (child + 1) * (child + 6) // 2) for child in range(8)]
"""These are the mixer's outputs that belong to each child."""

_GAPS = np.abs(4 * ADJACENT.offsets[:, None] + CHILD_SIDES).max(axis=2)
TOUCHING_PARENT, TOUCHING_CHILD = np.nonzero(_GAPS == 3)
"""These list the children of adjacent parents that touch the parent in the middle."""
SHIFTS = 0, 0x55555
"""Morton order separates close nodes at the faces of its cubes. A second order, shifted by a third, has other faces."""
STEPS = np.array([*range(-6, 0), *range(1, 7)])[:, None]
"""A parent's near nodes lie this many places from it, in each of the two orders."""

Decide = Callable[[Ints, int, Ints], Array]
"""This codes one child of some parents. From their rows, the child and the frequencies of a 1, it gives the flags."""
