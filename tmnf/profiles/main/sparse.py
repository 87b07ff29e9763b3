"""The context model of a sparse LoD: a small perceptron that learns as it goes (specification, clause 8.4).

Where nodes are few and far apart the prior's windows are empty, and its planes too many to be worth a batch each.
Here the LoD is cut into lanes, runs in Morton order, and a batch takes one parent from each. So batches are large,
and yet a parent sees the children of those just before it.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys
from tmnf.bitstream.tables import MAX_LOGIT, TOTAL, sigmoid_table
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, adjacent_keys
from tmnf.networks.mixing import MAX_LANES, Mixer
from tmnf.parallel import Workers

_CHILDREN = morton.to_points(np.arange(8))
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
"""The children of each pattern. Pattern 0 stands for a parent that is not decided yet, or does not exist."""
_CHILD_CENTROIDS = 128 * (_BITS @ (2 * _CHILDREN - 1)).T // np.maximum(_BITS.sum(axis=1), 1)
_TERMS = np.vstack([np.arange(3)[:, None] == np.minimum(_BITS.sum(axis=1), 2), _BITS.T])
"""Which of a child's outputs add up to its logit: one for the number of earlier siblings, and one for each of them."""
_OUTPUTS = [slice(child * (child + 5) // 2, (child + 1) * (child + 6) // 2) for child in range(8)]

_GAPS = np.abs(4 * ADJACENT.offsets[:, None] + 2 * _CHILDREN - 1).max(axis=2)
_TOUCHING_PARENT, _TOUCHING_CHILD = np.nonzero(_GAPS == 3)
_SHIFTS = 0, 0x55555
"""Morton order parts close nodes at the faces of its cubes. Shifted by a third, it has those faces elsewhere."""
_STEPS = np.array([*range(-6, 0), *range(1, 7)])[:, None]
_HALF_CROWDED = np.array([1 << 22, 1 << 19, 1 << 16, 1 << 12])[:, None]
_SLABS, _INPUTS = 15, 117
_MIN_LANES, _BATCHES_AHEAD = 32, 32

Decide = Callable[[Ints, int, Ints], Array]
"""Gives one child's occupancy for some parents, from (their rows, the child, the frequencies of a 1)."""


def new_mixer() -> Mixer:
    """For the start of an octree."""
    return Mixer(_INPUTS, _OUTPUTS[-1].stop)


class _Surroundings:
    """What is known around the parents of an LoD."""

    def __init__(self, parents: Keys) -> None:
        self.patterns = np.zeros(len(parents) + 1, np.uint8)
        points, self._orders = morton.to_points(parents), []
        for shift in _SHIFTS:
            order = np.argsort(morton.to_keys(points + shift), kind="stable").astype(np.int32)
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order), dtype=np.int32)
            self._orders.append((order, ranks))
        self._points = points.T.copy()

    def inputs(self, rows: Ints, adjacent: Ints) -> Ints:
        touching = self.patterns.take(adjacent)[_TOUCHING_PARENT] >> _TOUCHING_CHILD[:, None].astype(np.uint8) & 1
        return np.vstack([96 * (adjacent < len(self.patterns) - 1), 64 * touching, *self._farther(rows)])

    def _farther(self, rows: Ints) -> tuple[Ints, Ints, Ints]:
        """From near nodes at any distance: each slab's share of them, the mean offset of its children, the crowding.

        Each axis has five slabs. The middle one is the parent's own plane, where a flat surface keeps to one side.
        """
        near = np.vstack([order.take(ranks[rows] + _STEPS, mode="clip") for order, ranks in self._orders])
        offsets, patterns = self._points.take(near, axis=1) - self._points[:, None, rows], self.patterns.take(near)
        squares = np.square(offsets, dtype=np.int64).sum(axis=0)
        pulls = (1 << 20) // np.maximum(squares, 1) * (squares > 0)
        places = (offsets.clip(-2, 2) + np.arange(2, _SLABS, 5)[:, None, None]) * len(rows) + np.arange(len(rows))

        def by_slab(values: Ints) -> Ints:
            sums = np.zeros(_SLABS * len(rows), np.int64)
            np.add.at(sums, places.ravel(), values.ravel())
            return sums.reshape(_SLABS, -1)

        total, decided = pulls.sum(axis=0) + 1, by_slab(np.tile(pulls * (patterns > 0), (3, 1)))
        return (
            256 * by_slab(np.tile(pulls, (3, 1))) // total,
            by_slab(pulls * _CHILD_CENTROIDS.take(patterns, axis=1)) // (decided + (total >> 4) + 1),
            128 * total // (total + _HALF_CROWDED),
        )


def _batches(parents: Keys, count: int, workers: Workers) -> Iterator[tuple[Ints, Ints]]:
    """Each batch's rows, and the 27 rows around each. These are found for several batches at once, near to near."""

    def prepare(first: int) -> tuple[Ints, Ints]:
        runs = np.arange(0, len(parents), count)[:, None] + np.arange(first, min(first + _BATCHES_AHEAD, count))
        around = morton.find(parents, adjacent_keys(parents.take(runs.ravel(), mode="clip"))).reshape(27, *runs.shape)
        return runs.T.copy(), np.moveaxis(around, 2, 0).copy()

    for prepared in workers.ahead(prepare, range(0, count, _BATCHES_AHEAD)):
        for rows, adjacent in zip(*prepared, strict=True):
            lanes = len(rows) - int(rows[-1] >= len(parents))
            yield rows[:lanes], adjacent[:, :lanes]


def code_sparse_lod(parents: Keys, before: Mixer, decide: Decide, workers: Workers) -> tuple[Bools, Mixer]:
    """The children's occupancy and the mixer after it. The encoder and the decoder differ only in `decide`."""
    # The mixer learns once a batch, so a small LoD gets small batches.
    lanes = min(max(math.isqrt(len(parents)), _MIN_LANES), MAX_LANES)
    mixer, surroundings, batches = before.with_lanes(lanes), _Surroundings(parents), -(-len(parents) // lanes)
    for rows, adjacent in _batches(parents, batches, workers):
        outputs = mixer.evaluate(surroundings.inputs(rows, adjacent))
        errors, patterns = np.zeros_like(outputs), np.zeros(len(rows), np.int64)
        for child, own in enumerate(_OUTPUTS):
            # A parent has a child: after seven zeros, the eighth is a one and is not coded.
            coded = np.flatnonzero(patterns) if child == 7 else slice(None)
            terms = _TERMS[: 3 + child].take(patterns[coded], axis=1)
            logits = (terms * outputs[own, coded]).sum(axis=0) >> 23
            ones = sigmoid_table().take(logits + MAX_LOGIT, mode="clip")
            bits = decide(rows[coded], child, ones).astype(np.int64)
            errors[own, coded] = terms * (TOTAL * bits - ones >> 8)
            patterns[coded] |= bits << child
        surroundings.patterns[rows] = np.where(patterns, patterns, 128)
        mixer.learn(errors)
    return _BITS.astype(bool)[surroundings.patterns[:-1]], mixer
