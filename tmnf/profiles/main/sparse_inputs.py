"""What the sparse mode's perceptron sees of a parent (specification, clause 8.4).

Beside the adjacent nodes, it sees near ones at any distance. They tell which planes along the axes hold points, and a
Gaussian that is fitted to them tells on which side of the parent a line or a surface passes.
"""

import itertools

import numpy as np

from tmnf.adaptive.arithmetic import companded, companded_ratios, log_of
from tmnf.adaptive.perceptron import MAX_ACTIVATION, UNIT
from tmnf.arrays import Array, Bools, Floats, Ints, Keys
from tmnf.geometry import morton
from tmnf.profiles.main.sparse_children import CHILD_FLAGS, CHILD_SIDES, SHIFTS, STEPS, TOUCHING_CHILD, TOUCHING_PARENT

INPUTS = 121
_CENTROIDS = (4 * (CHILD_FLAGS @ CHILD_SIDES).T // np.maximum(CHILD_FLAGS.sum(axis=1), 1)).astype(np.int16)
"""These are in units of 1/16 of the parent's side."""
_TOUCHING_MASKS = (1 << TOUCHING_CHILD[:, None]).astype(np.uint8)
_FAR = np.int16(1023)
_SLABS = np.arange(-1, 2, dtype=np.int16)[:, None, None, None]
_FIRST, _SECOND = np.array([[0, 1, 2, 1, 2, 0], [0, 1, 2, 2, 0, 1]])
"""A symmetric matrix is held as these six entries."""
_SQUARE = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])
_DIAGONAL = 2 * (_FIRST == _SECOND)[:, None]


def _adjacent_rows(points: Ints) -> Ints:
    """Return the rows of the 27 nodes around each point, or the number of points where there is none.

    In raster order, one search finds three neighbours, and each pair serves both its nodes.
    """
    count = len(points)
    x, y, z = points.T.astype(np.int64)
    side = 1 << morton.MAX_DEPTH  # a parent's coordinates are below half of this, so no row runs into the next
    keys = (x * side + y) * side + z
    order = np.argsort(keys)
    keys = keys[order]
    table = np.full((count, 27), count, np.int32)
    table[:, 13] = np.arange(count)
    for column, (step_x, step_y) in enumerate(list(itertools.product((-1, 0, 1), repeat=2))[4:], 4):
        lowest = keys + ((step_x * side + step_y) * side - 1)
        rows = np.arange(count)
        found = np.searchsorted(keys, lowest) if column > 4 else rows + 1
        while len(rows):
            steps = keys.take(found, mode="clip") - lowest
            kept = np.flatnonzero((steps <= 2) & (found < count))
            rows, found, lowest = rows[kept], found[kept], lowest[kept]
            places = 3 * column + steps[kept]
            table[order[rows], places] = order[found]
            table[order[found], 26 - places] = order[rows]
            found += 1
    return table


class Neighbourhood:
    """A neighbourhood holds some parents and the patterns decided so far."""

    def __init__(self, parents: Keys) -> None:
        self.patterns = np.zeros(len(parents) + 1, np.uint8)
        points = morton.to_points(parents)
        self._adjacent = _adjacent_rows(points)
        self._order = np.argsort(morton.to_keys(points + SHIFTS[1])).astype(np.int32)
        self._ranks = np.empty_like(self._order)
        self._ranks[self._order] = np.arange(len(parents), dtype=np.int32)
        self._places = (16 * points.T).astype(np.int16, order="C")
        """A decided parent's place is the centroid of its children. Places wrap around, which seldom matters."""
        from_middle = points.T.astype(np.int64) - points.sum(axis=0, dtype=np.int64)[:, None] // len(points)
        distances = np.abs(from_middle).sum(axis=0) + 1
        self._bearings = np.vstack(
            [64 * from_middle // distances, log_of(distances) >> 2], dtype=np.int8, casting="unsafe"
        )

    def decide(self, rows: slice, patterns: Ints) -> None:
        self.patterns[:-1][rows] = patterns
        self._places[:, rows] += _CENTROIDS.take(patterns, axis=1)

    def inputs(self, rows: slice) -> Floats:
        """Return the perceptron's inputs, with a column for each of `rows`."""
        adjacent = self._adjacent[rows].T.astype(np.intp, order="C")
        inputs = np.empty((INPUTS, adjacent.shape[1]), np.float32)
        inputs[:27] = adjacent < len(self._order)
        inputs[27:83] = self.patterns.take(adjacent, mode="wrap")[TOUCHING_PARENT] & _TOUCHING_MASKS > 0
        inputs[:83] *= UNIT
        np.concatenate([self._bearings[:, rows], *self._near_node_inputs(rows)], out=inputs[83:])
        inputs[-3:].clip(-MAX_ACTIVATION, MAX_ACTIVATION, out=inputs[-3:])
        return inputs

    def _near_node_inputs(self, rows: slice) -> list[Array]:
        own = np.arange(*rows.indices(len(self._order)))
        near = np.vstack([own + STEPS, self._order.take(self._ranks[rows] + STEPS, mode="clip")])
        offsets = self._places.take(near, axis=1, mode="clip") - self._places[:, None, rows]
        vectors = offsets.clip(-_FAR, _FAR).astype(np.float64)  # in which all that follows is exact
        squares = np.einsum("akn,akn->kn", vectors, vectors)
        weights = np.floor((1 << 28) / (squares + 128))
        weights *= squares > 0
        total = weights.sum(axis=0).astype(np.int64) + 1
        shares = (weights * 256 / total).astype(np.int16)
        is_decided = self.patterns[:-1].take(near, mode="clip") > 0
        return [*_slab_inputs(offsets, shares, is_decided), *_gaussian_inputs(vectors, weights, total)]


def _slab_inputs(offsets: Ints, shares: Ints, is_decided: Bools) -> list[Array]:
    """Return the share of the near nodes in each of nine slabs, and to which side their children lean.

    The slabs are the parent's own plane along each axis, where a flat surface keeps to one side, and those beside it.
    """
    shifted = offsets + 8
    in_slab = (shifted >> 4 == _SLABS) * shares
    masses = in_slab.sum(axis=2, dtype=np.int16)
    known = (in_slab * is_decided).sum(axis=2, dtype=np.int16)
    in_slab *= (shifted & 15) - 8
    return [(masses // 3).reshape(9, -1), (16 * in_slab.sum(axis=2, dtype=np.int16) // (known + 12)).reshape(9, -1)]


def _gaussian_inputs(vectors: Floats, weights: Floats, total: Ints) -> list[Array]:
    """Return the terms of the logarithm of a Gaussian's density at the children, and its size."""
    weighted = vectors * weights
    mean = (weighted.sum(axis=1).astype(np.int64) << 2) // total
    moments = np.array([np.einsum("kn,kn->n", weighted[a], vectors[b]) for a, b in zip(_FIRST, _SECOND, strict=True)])
    covariance = moments.astype(np.int64) // total - (mean[_FIRST] * mean[_SECOND] >> 4)
    covariance[:3] = np.maximum(covariance[:3], 0) + 16
    trace = covariance[:3].sum(axis=0)
    xx, yy, zz, yz, zx, xy = (covariance << 14) // trace + _DIAGONAL
    adjugate = np.array(
        [
            yy * zz - yz * yz,
            zz * xx - zx * zx,
            xx * yy - xy * xy,
            zx * xy - xx * yz,
            xy * yz - yy * zx,
            yz * zx - zz * xy,
        ]
    )
    unit = np.maximum((xx * adjugate[0] + xy * adjugate[5] + zx * adjugate[4] >> 14) * trace, 1)
    pull = (adjugate[_SQUARE] * mean).sum(axis=1)
    return [
        companded_ratios((np.vstack([2 * pull, 32 * adjugate, (pull * mean).sum(axis=0) >> 4]) << 5) // unit),
        companded(mean, 64),
        np.array([log_of(total) - 256 >> 1, log_of(trace) - 192 >> 1, np.full(len(total), UNIT)]),
    ]
