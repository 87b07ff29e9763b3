"""The order of the points, and the earlier points that each one sees (docs/attributes-exact.md, clause 5).

All of this depends on the geometry alone, so other threads prepare it ahead of the model.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tmnf.adaptive.arithmetic import log_of
from tmnf.adaptive.perceptron import MAX_ACTIVATION, MAX_BATCH
from tmnf.arrays import Array, Floats, Ints, Keys
from tmnf.attributes.exact.sizes import ModelSize
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid, Window, plane_of
from tmnf.parallel import Workers

_RANK_BITS = 25
MAX_POINTS = 1 << _RANK_BITS


@dataclass(frozen=True, eq=False)
class Batch:
    """Points that are coded together, one to a column. A point's *rank* is its place in coding order."""

    ranks: slice
    neighbours: Ints
    """The rank of the point in each slot, nearest first, or the number of points if the slot is empty."""
    weights: Floats
    """Each slot's weight in a local mean, up to 64, and 0 if it is empty."""
    features: Floats
    """The perceptron's inputs that describe the geometry."""


def _batch_starts(turn_sizes: Ints) -> Ints:
    """Return the first rank of each batch, and then the number of points.

    The model learns once a batch and has most to learn at first, so the early turns are cut into small batches.
    """
    starts = [0]
    for left in turn_sizes.tolist():
        while left:
            limit = min(16 + 2 * math.isqrt(starts[-1]), MAX_BATCH)
            taken = left // -(-left // limit)
            starts.append(starts[-1] + taken)
            left -= taken
    return np.array(starts)


class Neighbourhood(ABC):
    """A division of a cloud into batches, in which every point has the same number of slots for earlier points."""

    slots: int
    _prepared_batches: int
    """This many batches are prepared at once."""

    def __init__(self, points: Ints, turns: Ints) -> None:
        self.order = np.argsort(turns.astype(np.min_scalar_type(turns.max())), kind="stable")  # by radix if narrow
        """The row of each rank."""
        self._points = points.T.copy()
        self._starts = _batch_starts(np.bincount(turns))
        self._ranks = np.full(len(points) + 1, len(points), np.int32)
        self._ranks[self.order] = np.arange(len(points))
        self._low = self._points.min(axis=1, keepdims=True)
        self._extent = self._points.max(axis=1, keepdims=True) - self._low

    def batches(self, workers: Workers) -> Iterator[Batch]:
        """Return the batches in coding order."""
        firsts = range(0, len(self._starts) - 1, self._prepared_batches)
        groups = (self._starts[first : first + self._prepared_batches + 1] for first in firsts)
        return itertools.chain.from_iterable(workers.ahead(self._prepare, groups))

    def _prepare(self, starts: Ints) -> list[Batch]:
        rows = self.order[starts[0] : starts[-1]]
        points = self._points.take(rows, axis=1)
        known = np.repeat(starts[:-1].astype(np.int32), np.diff(starts))
        neighbours, weights, local = self._around(rows, points, known)
        places = 96 * (2 * (points - self._low) - self._extent) // (self._extent + 1)
        features = np.concatenate([*local, places], dtype=np.float32)
        features.clip(-MAX_ACTIVATION, MAX_ACTIVATION, out=features)
        batches = []
        for start, end in itertools.pairwise(starts.tolist()):
            own = np.s_[:, start - starts[0] : end - starts[0]]
            own_neighbours = neighbours[own].astype(np.intp, order="C")
            own_weights = weights[own].astype(np.float32, order="C")
            batches.append(Batch(slice(start, end), own_neighbours, own_weights, features[own]))
        return batches

    @abstractmethod
    def _around(self, rows: Ints, points: Ints, known: Ints) -> tuple[Ints, Ints, list[Array]]:
        """Return the neighbours, weights and features of points that may each see the ranks below `known`."""


_WINDOW = Window(4)
_SQUARES = np.square(_WINDOW.offsets).sum(axis=1)
_BY_DISTANCE = np.argsort(_SQUARES, kind="stable")
_BEHIND = _BY_DISTANCE[plane_of(_WINDOW.offsets[_BY_DISTANCE]) < 0]
_AHEAD = _BY_DISTANCE[plane_of(_WINDOW.offsets[_BY_DISTANCE]) > 0][:13]
_WINDOW_WEIGHTS = np.array([0, 64, 23, 12, 8], np.int8)[_SQUARES[_BEHIND], None]


class Dense(Neighbourhood):
    """On a voxelised surface, each slot is one offset, and the points go plane by plane.

    Planes that lie a whole period apart share a turn, so batches stay large where planes are many and thin.
    """

    slots = len(_BEHIND)
    _prepared_batches = 16  # neighbouring planes share the blocks of the grid

    def __init__(self, keys: Keys, period: int) -> None:
        points = morton.to_points(keys)
        planes = plane_of(points)
        super().__init__(points, (planes - planes.min()) % period)
        firsts = morton.run_starts(keys)
        self._grid = Grid(keys[firsts])
        self._voxels = np.cumsum(firsts, dtype=np.int32) - 1
        self._voxel_ranks = self._ranks[np.append(firsts, True)]

    def _around(self, rows: Ints, points: Ints, known: Ints) -> tuple[Ints, Ints, list[Array]]:
        voxels = self._grid.neighbours(self._voxels[rows], _WINDOW).T
        ranks = self._voxel_ranks.take(voxels[_BEHIND])
        filled = ranks < known
        occupied = np.vstack([filled, voxels[_AHEAD] < len(self._grid)])
        features = [occupied * np.int8(32) - np.int8(12), 32 * (points & 1) - 16]
        return np.maximum(ranks, ~filled * np.int32(len(self.order))), filled * _WINDOW_WEIGHTS, features


_SHIFTS = 0, 0x55555, 0xAAAAA
_STEPS = np.array([*range(-12, 0), *range(1, 13)])
_MAX_OFFSET = 1 << 18
_NOBODY = (1 << 63) - 1
"""It sorts after every candidate."""


def _median(values: Ints) -> Ints:
    """Return the upper median along the last axis, which unlike numpy's is one of the values."""
    middle = values.shape[-1] // 2
    return np.partition(values, middle)[..., middle : middle + 1]


def _log_square(offsets: Ints) -> Ints:
    return log_of(np.square(offsets, dtype=np.int64).sum(axis=0) + 1)


class Sparse(Neighbourhood):
    """Where points are far apart or repeated, the slots hold the nearest earlier points at any distance.

    The cloud is cut into lanes, runs in Morton order, and a turn takes one point from each. Neighbours are sought
    along several Morton orders, since each parts close points at the faces of its own cubes.
    """

    slots = 10
    _prepared_batches = 4

    def __init__(self, keys: Keys, period: int) -> None:
        points = morton.to_points(keys)
        super().__init__(points, np.arange(len(keys)) % period)
        self._coded_points = self._points.take(self.order, axis=1)
        self._lists = []
        for shift in _SHIFTS:
            rows = np.argsort(morton.to_keys((points + shift) % (1 << morton.MAX_DEPTH)), kind="stable")
            places = np.empty(len(keys), np.int32)
            places[rows] = np.arange(len(keys))
            self._lists.append((self._ranks[rows], places))
        # In a sweep, the median lies near the sensor, so the distance from it stands for the range.
        self._centre = _median(self._points[:2])
        self._usual_range = _median(_log_square(self._points[:2] - self._centre))
        self._usual_gap = _median(_log_square(np.diff(self._points, prepend=self._points[:, :1])))

    def _offsets(self, points: Ints, ranks: Ints) -> Ints:
        offsets = self._coded_points.take(ranks, axis=1, mode="clip") - points[:, :, None]
        return offsets.clip(-_MAX_OFFSET, _MAX_OFFSET).astype(np.int64)

    def _nearest(self, rows: Ints, points: Ints, known: Ints) -> Ints:
        """Return each point's nearest candidates as sort keys: the squared distance, then how long ago it was coded."""
        ranks = np.hstack([listed.take(places[rows, None] + _STEPS, mode="clip") for listed, places in self._lists])
        offsets = self._offsets(points, ranks)
        ages = known[:, None] - 1 - ranks
        candidates = np.where(ages >= 0, np.einsum("anc,anc->nc", offsets, offsets) << _RANK_BITS | ages, _NOBODY)
        candidates.sort()
        candidates[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = _NOBODY
        candidates.sort()
        return candidates[:, : self.slots].T

    def _around(self, rows: Ints, points: Ints, known: Ints) -> tuple[Ints, Ints, list[Array]]:
        nearest = self._nearest(rows, points, known)
        filled = nearest < _NOBODY
        ranks = np.where(filled, known - 1 - nearest % MAX_POINTS, len(self.order))
        offsets = self._offsets(points, ranks.T).transpose(0, 2, 1) * filled
        squares = (nearest >> _RANK_BITS) + 1
        logs = log_of(squares)
        lengths = np.sqrt(squares).astype(np.int64)
        taxicab = np.abs(offsets).sum(axis=0) + 1
        features = [
            logs[:1] - self._usual_gap >> 1,
            (logs[1:] - logs[0] >> 1) - 24,
            (48 * offsets[:, :4] // taxicab[:4]).reshape(-1, len(rows)),
            # Points of one laser lie level, and in a line.
            (log_of(taxicab) - log_of(np.abs(offsets[2]) + 1) >> 1) - 16,
            48 * (offsets[:, 1:] * offsets[:, :1]).sum(axis=0) // (lengths[1:] * lengths[0]),
            (_log_square(points[:2] - self._centre) - self._usual_range)[None],
        ]
        return ranks, np.maximum(64 * squares[0] // squares, 1) * filled, features


def neighbourhood_of(keys: Keys, size: ModelSize) -> Neighbourhood:
    """Return the neighbourhood that suits a cloud's density. A small cloud gets small turns, to learn more often."""
    turn_size = min(64 + (len(keys) >> size.turns_log2), math.isqrt(len(keys)), size.max_turn_size)
    period = -(-len(keys) // turn_size)
    voxels = morton.ancestors(keys, 0)
    if len(voxels) >= 8 * len(morton.ancestors(voxels, 2)) and 8 * len(voxels) >= 7 * len(keys):
        return Dense(keys, period)
    return Sparse(keys, period)
