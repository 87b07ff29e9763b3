"""The context model of a sparse LoD: a small perceptron that learns as it goes (specification, clause 8.4).

Where nodes are few and far apart, the dense mode's windows are empty and its planes are too small to batch well.
This mode cuts the LoD into lanes, which are runs of parents in Morton order, and a batch takes one parent from each
lane. Batches are therefore large, and yet a parent sees the children of the parents just before it.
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
"""This has the eight child flags of each occupancy pattern. Pattern 0 stands for an undecided or absent parent."""
_CHILD_CENTROIDS = 128 * (_BITS @ (2 * _CHILDREN - 1)).T // np.maximum(_BITS.sum(axis=1), 1)
_TERMS = np.vstack([np.arange(3)[:, None] == np.minimum(_BITS.sum(axis=1), 2), _BITS.T])
"""A child's logit is the sum of one output for the number of its occupied earlier siblings, and one for each."""
_OUTPUTS = [slice(child * (child + 5) // 2, (child + 1) * (child + 6) // 2) for child in range(8)]
"""These are the mixer's outputs that belong to each child."""

_GAPS = np.abs(4 * ADJACENT.offsets[:, None] + 2 * _CHILDREN - 1).max(axis=2)
_TOUCHING_PARENT, _TOUCHING_CHILD = np.nonzero(_GAPS == 3)
"""These list the children of adjacent parents that touch the parent in the middle."""
_SHIFTS = 0, 0x55555
"""Morton order separates close nodes at the faces of its cubes. A second order, shifted by a third, has other faces."""
_STEPS = np.array([*range(-6, 0), *range(1, 7)])[:, None]
"""A parent's near nodes lie this many places from it, in each of the two orders."""
_HALF_DENSITY = np.array([1 << 22, 1 << 19, 1 << 16, 1 << 12])[:, None]
"""Each density input reaches half of its range where the near nodes' weights have one of these sums."""
_SLABS = 15
_INPUTS = 117
_MIN_LANES = 32
_BATCHES_AHEAD = 32

Decide = Callable[[Ints, int, Ints], Array]
"""This codes one child of some parents. From their rows, the child and the frequencies of a 1, it gives the flags."""


def new_mixer() -> Mixer:
    """Return the untrained mixer with which each octree starts."""
    return Mixer(_INPUTS, _OUTPUTS[-1].stop)


class _Neighbourhood:
    """A neighbourhood holds an LoD's parents and the patterns decided so far, which make the mixer's inputs."""

    def __init__(self, parents: Keys) -> None:
        self.patterns = np.zeros(len(parents) + 1, np.uint8)
        points = morton.to_points(parents)
        self._orders = []
        for shift in _SHIFTS:
            order = np.argsort(morton.to_keys(points + shift), kind="stable").astype(np.int32)
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order), dtype=np.int32)
            self._orders.append((order, ranks))
        self._points = points.T.copy()

    def inputs(self, rows: Ints, adjacent: Ints) -> Ints:
        """Return the mixer's inputs, with a column for each of `rows`."""
        touching = self.patterns.take(adjacent)[_TOUCHING_PARENT] >> _TOUCHING_CHILD[:, None].astype(np.uint8) & 1
        return np.vstack([96 * (adjacent < len(self.patterns) - 1), 64 * touching, *self._near_node_inputs(rows)])

    def _near_node_inputs(self, rows: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the inputs from near nodes at any distance, each weighted by its inverse squared distance.

        They are each slab's share of the weight, the mean offset of the children in each slab, and the local density.

        Each axis has five slabs. The middle one is the parent's own plane, where a flat surface keeps to one side.
        """
        near = np.vstack([order.take(ranks[rows] + _STEPS, mode="clip") for order, ranks in self._orders])
        offsets = self._points.take(near, axis=1) - self._points[:, None, rows]
        patterns = self.patterns.take(near)
        squares = np.square(offsets, dtype=np.int64).sum(axis=0)
        weights = (1 << 20) // np.maximum(squares, 1) * (squares > 0)
        places = (offsets.clip(-2, 2) + np.arange(2, _SLABS, 5)[:, None, None]) * len(rows) + np.arange(len(rows))

        def by_slab(values: Ints) -> Ints:
            sums = np.zeros(_SLABS * len(rows), np.int64)
            np.add.at(sums, places.ravel(), values.ravel())
            return sums.reshape(_SLABS, -1)

        total = weights.sum(axis=0) + 1
        decided = by_slab(np.tile(weights * (patterns > 0), (3, 1)))
        return (
            256 * by_slab(np.tile(weights, (3, 1))) // total,
            by_slab(weights * _CHILD_CENTROIDS.take(patterns, axis=1)) // (decided + (total >> 4) + 1),
            128 * total // (total + _HALF_DENSITY),
        )


def _batches(parents: Keys, count: int, workers: Workers) -> Iterator[tuple[Ints, Ints]]:
    """Yield each batch's rows, and the 27 rows around each.

    The neighbours of several batches are found at once and in Morton order, which is kinder to the cache.
    """

    def prepare(first: int) -> tuple[Ints, Ints]:
        runs = np.arange(0, len(parents), count)[:, None] + np.arange(first, min(first + _BATCHES_AHEAD, count))
        around = morton.find(parents, adjacent_keys(parents.take(runs.ravel(), mode="clip"))).reshape(27, *runs.shape)
        return runs.T.copy(), np.moveaxis(around, 2, 0).copy()

    for prepared in workers.ahead(prepare, range(0, count, _BATCHES_AHEAD)):
        for rows, adjacent in zip(*prepared, strict=True):
            lanes = len(rows) - int(rows[-1] >= len(parents))
            yield rows[:lanes], adjacent[:, :lanes]


def code_sparse_lod(parents: Keys, before: Mixer, decide: Decide, workers: Workers) -> tuple[Bools, Mixer]:
    """Return the children's occupancy and the adapted mixer. The encoder and the decoder differ only in `decide`."""
    # The mixer learns once a batch, so a small LoD gets small batches.
    lanes = min(max(math.isqrt(len(parents)), _MIN_LANES), MAX_LANES)
    mixer = before.with_lanes(lanes)
    neighbourhood = _Neighbourhood(parents)
    batches = -(-len(parents) // lanes)
    for rows, adjacent in _batches(parents, batches, workers):
        outputs = mixer.evaluate(neighbourhood.inputs(rows, adjacent))
        errors = np.zeros_like(outputs)
        patterns = np.zeros(len(rows), np.int64)
        for child, own in enumerate(_OUTPUTS):
            # A parent has a child: after seven zeros, the eighth is a one and is not coded.
            coded = np.flatnonzero(patterns) if child == 7 else slice(None)
            terms = _TERMS[: 3 + child].take(patterns[coded], axis=1)
            logits = (terms * outputs[own, coded]).sum(axis=0) >> 23
            ones = sigmoid_table().take(logits + MAX_LOGIT, mode="clip")
            bits = decide(rows[coded], child, ones).astype(np.int64)
            errors[own, coded] = terms * (TOTAL * bits - ones >> 8)
            patterns[coded] |= bits << child
        neighbourhood.patterns[rows] = np.where(patterns, patterns, 128)
        mixer.learn(errors)
    return _BITS.astype(bool)[neighbourhood.patterns[:-1]], mixer
