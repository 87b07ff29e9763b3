"""Batches, and each point's slots and features (clause 5)."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isqrt

import numpy as np

from independent_decoder.conventions import Integers, LoD, clip, distinct, morton_keys, planes, root, window, zeros
from independent_decoder.exact.conventions import log, median, square
from independent_decoder.exact.syntax import ModelSize

_SORTED_WINDOW = window(4)[np.argsort(square(window(4)), kind="stable")]
BEHIND = _SORTED_WINDOW[planes(_SORTED_WINDOW) < 0]
AHEAD = _SORTED_WINDOW[planes(_SORTED_WINDOW) > 0][:13]
BEHIND_WEIGHTS = np.array([64, 23, 12, 8], np.int64)[square(BEHIND) - 1]

SPARSE_SLOTS = 10


@dataclass(frozen=True)
class Batch:
    """A batch's rows in order of rank. `slots` has the row in each slot, which means nothing where the Weight is 0."""

    rows: Integers
    slots: Integers
    weight: Integers
    features: Integers


def batches(points: Integers, size: ModelSize) -> Iterator[Batch]:
    """The batches in turn (clause 5.1)."""
    n = len(points)
    voxel_count = len(distinct(points)[0])
    block_count = len(distinct(points >> 2)[0])
    dense = voxel_count >= 8 * block_count and 8 * voxel_count >= 7 * n
    turn_size = min(64 + (n >> size.turns_log2), isqrt(n), size.max_turn)
    period = (n + turn_size - 1) // turn_size
    turn = (planes(points) - planes(points).min() if dense else np.arange(n)) % period
    order = np.argsort(turn, kind="stable")
    rank = np.argsort(order)

    cloud = DenseCloud(points, rank) if dense else SparseCloud(points, rank)
    low = points.min(axis=0)
    high = points.max(axis=0)
    a = 0
    for r in np.bincount(turn).tolist():
        while r:
            m = min(1024, 16 + 2 * isqrt(a))
            taken = r // ((r + m - 1) // m)
            rows = order[a : a + taken]
            slots, weight, features = cloud.around(rows, a)
            place = (96 * (2 * (points[rows] - low) - (high - low))) // (high - low + 1)
            yield Batch(rows, slots, weight, np.column_stack([*features, place]))
            a += taken
            r -= taken


class DenseCloud:
    """The slots and features of clause 5.2."""

    def __init__(self, points: Integers, rank: Integers) -> None:
        self._points = points
        self._rank = rank
        voxels, self._lowest_row = np.unique(points, axis=0, return_index=True)
        self._voxels = LoD(voxels)

    def around(self, rows: Integers, known: int) -> tuple[Integers, Integers, list[Integers]]:
        """The slots, Weights and features of some rows, to which the ranks below `known` are known."""
        p = self._points[rows]
        behind = self._voxels.find(p[:, None] + BEHIND)
        slots = self._lowest_row[behind]
        filled = (behind >= 0) & (self._rank[slots] < known)
        ahead = self._voxels.find(p[:, None] + AHEAD) >= 0
        features = [np.where(filled, 20, -12), np.where(ahead, 20, -12), np.where(p & 1, 16, -16)]
        return slots, BEHIND_WEIGHTS * filled, features


class SparseCloud:
    """The slots and features of clause 5.3."""

    def __init__(self, points: Integers, rank: Integers) -> None:
        self._points = points
        self._rank = rank
        self._lists = [np.argsort(morton_keys((points + h) % 2**21), kind="stable") for h in (0, 349525, 699050)]
        self._places = [np.argsort(entries) for entries in self._lists]
        medians = np.array([median(points[:, 0]), median(points[:, 1])], np.int64)
        self._range = log(1 + square(points[:, :2] - medians))
        self._usual_range = median(self._range)
        self._usual_gap = median(np.concatenate([zeros(1), log(1 + square(points[1:] - points[:-1]))]))

    def around(self, rows: Integers, known: int) -> tuple[Integers, Integers, list[Integers]]:
        """The slots, Weights and features of some rows, to which the ranks below `known` are known."""
        given = [
            entries[clip(0, len(entries) - 1, places[rows, None] + np.arange(-12, 13))]
            for entries, places in zip(self._lists, self._places, strict=True)
        ]
        q = np.sort(np.concatenate(given, axis=1), axis=1)
        is_first = np.diff(q, axis=1, prepend=-1) > 0
        is_candidate = is_first & (self._rank[q] < known)
        offset = clip(-(2**18), 2**18, self._points[q] - self._points[rows, None])
        # The last key is the major one.
        order = np.lexsort((-self._rank[q], square(offset), ~is_candidate))
        chosen = (np.arange(len(rows))[:, None], order[:, :SPARSE_SLOTS])

        filled = is_candidate[chosen]
        o = offset[chosen] * filled[:, :, None]
        q2 = np.where(filled, square(o) + 1, 2**38)
        weight = clip(1, 64, (64 * q2[:, :1]) // q2) * filled
        taxi = 1 + np.abs(o).sum(axis=2)
        features = [
            (log(q2[:, 0]) - self._usual_gap) >> 1,
            ((log(q2[:, 1:]) - log(q2[:, :1])) >> 1) - 24,
            *((48 * o[:, :4, axis]) // taxi[:, :4] for axis in range(3)),
            ((log(taxi) - log(1 + np.abs(o[:, :, 2]))) >> 1) - 16,
            (48 * (o[:, 1:] * o[:, :1]).sum(axis=2)) // (root(q2[:, 1:]) * root(q2[:, :1])),
            self._range[rows] - self._usual_range,
        ]
        return q[chosen], weight, features
