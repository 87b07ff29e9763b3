"""The sparse mode of format version 1, whose perceptron starts untrained (specification, clause 12.1)."""

import math
from collections.abc import Iterator

import numpy as np

from tmnf.arrays import Bools, Ints, Keys
from tmnf.bitstream.tables import MAX_LOGIT, TOTAL, sigmoid_table
from tmnf.geometry import morton
from tmnf.geometry.neighbours import adjacent_keys
from tmnf.networks.mixing import MAX_LANES, Mixer
from tmnf.parallel import Workers
from tmnf.profiles.main.sparse_children import (
    CHILD_FLAGS,
    CHILD_SIDES,
    OUTPUTS,
    SHIFTS,
    STEPS,
    TERMS,
    TOUCHING_CHILD,
    TOUCHING_PARENT,
    Decide,
)

_CHILD_CENTROIDS = 128 * (CHILD_FLAGS @ CHILD_SIDES).T // np.maximum(CHILD_FLAGS.sum(axis=1), 1)
_HALF_DENSITY = np.array([1 << 22, 1 << 19, 1 << 16, 1 << 12])[:, None]
"""Each density input reaches half of its range where the near nodes' weights have one of these sums."""
_SLABS = 15
_INPUTS = 117
_MIN_LANES = 32
_BATCHES_AHEAD = 32


def new_mixer() -> Mixer:
    """Return the untrained mixer with which each octree starts."""
    return Mixer(_INPUTS, OUTPUTS[-1].stop)


class _Neighbourhood:
    """A neighbourhood holds an LoD's parents and the patterns decided so far, which make the mixer's inputs."""

    def __init__(self, parents: Keys) -> None:
        self.patterns = np.zeros(len(parents) + 1, np.uint8)
        points = morton.to_points(parents)
        self._orders = []
        for shift in SHIFTS:
            order = np.argsort(morton.to_keys(points + shift), kind="stable").astype(np.int32)
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order), dtype=np.int32)
            self._orders.append((order, ranks))
        self._points = points.T.copy()

    def inputs(self, rows: Ints, adjacent: Ints) -> Ints:
        """Return the mixer's inputs, with a column for each of `rows`."""
        touching = self.patterns.take(adjacent)[TOUCHING_PARENT] >> TOUCHING_CHILD[:, None].astype(np.uint8) & 1
        return np.vstack([96 * (adjacent < len(self.patterns) - 1), 64 * touching, *self._near_node_inputs(rows)])

    def _near_node_inputs(self, rows: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the inputs from near nodes at any distance, each weighted by its inverse squared distance.

        They are each slab's share of the weight, the mean offset of the children in each slab, and the local density.

        Each axis has five slabs. The middle one is the parent's own plane, where a flat surface keeps to one side.
        """
        near = np.vstack([order.take(ranks[rows] + STEPS, mode="clip") for order, ranks in self._orders])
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
        for child, own in enumerate(OUTPUTS):
            # A parent has a child: after seven zeros, the eighth is a one and is not coded.
            coded = np.flatnonzero(patterns) if child == 7 else slice(None)
            terms = TERMS[: 3 + child].take(patterns[coded], axis=1)
            logits = (terms * outputs[own, coded]).sum(axis=0) >> 23
            ones = sigmoid_table().take(logits + MAX_LOGIT, mode="clip")
            bits = decide(rows[coded], child, ones).astype(np.int64)
            errors[own, coded] = terms * (TOTAL * bits - ones >> 8)
            patterns[coded] |= bits << child
        neighbourhood.patterns[rows] = np.where(patterns, patterns, 128)
        mixer.learn(errors)
    return CHILD_FLAGS.astype(bool)[neighbourhood.patterns[:-1]], mixer
