"""Exact nearest-neighbour distances to a cloud that lies on a grid, by looking at the nodes around each point.

Codecs put their points on grids, close to the source. There a few lookups in a bitmap cost less than a descent of a
k-d tree, and nothing has to be imported. The searches give infinity for the points that they cannot resolve.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tmnf.arrays import Array, Floats, Ints

# How far, in voxels, the search of an integer grid goes.
REACH = 24
# The bitmap may take this many bytes for each point of the two clouds; sparser clouds go to the tree.
_BYTES_PER_POINT = 128
# The integer search stops once it has cost about as much as a tree would, counted in column lookups.
_LOOKUPS_PER_POINT = 150
# One lookup gives the nodes from 8 below a point to 7 above it.
_WINDOW = 16
_BELOW = 8
_NONE = 1 << 14
# Points are searched in batches whose temporaries stay in the processor's cache.
_BATCH = 1 << 15
# A bitmap grows faster than a surface's points, so larger clouds are searched in slabs of about this many.
_SLAB_POINTS = 1 << 21


class _Bitmap:
    """A bitmap has one bit for each node of a box, with z running fastest.

    Word k holds bits 16k to 16k + 31, so any 16 consecutive bits are one aligned lookup and one shift.
    """

    def __init__(self, shape: Sequence[int], margin: int) -> None:
        self.margin = margin
        self.y_words = (shape[2] + 2 * margin) // _WINDOW + 1
        self.x_words = (shape[1] + 2 * margin) * self.y_words
        self.size = (shape[0] + 2 * margin + 1) * self.x_words

    def fits(self, point_count: int) -> bool:
        """Tell whether the bitmap's memory is in proportion to the number of points."""
        return 4 * self.size <= _BYTES_PER_POINT * point_count + (1 << 24)

    def bits(self, x: Array, y: Array, z: Array) -> Ints:
        """Return the index of each node's bit."""
        x_bits = _WINDOW * self.x_words
        y_bits = _WINDOW * self.y_words
        origin = (self.margin + 1) * x_bits + self.margin * (y_bits + 1)
        return np.asarray(x * x_bits + y * y_bits + z + origin, np.intp)

    def fill(self, bits: Ints) -> None:
        """Allocate the bitmap, with these bits set."""
        bits = bits.astype(np.int32 if _WINDOW * self.size < 1 << 31 else np.int64)  # Narrow values sort faster.
        bits.sort()
        word = bits >> 4
        starts = np.flatnonzero(np.concatenate([[True], word[1:] != word[:-1]]))
        low_halves = np.bitwise_or.reduceat(np.uint32(1) << (bits.astype(np.uint8) & 15), starts)
        self.words = np.zeros(self.size, np.uint32)
        word = word[starts].astype(np.intp)
        self.words[word] = low_halves
        self.words[word - 1] |= low_halves << 16

    def windows(self, bits: Ints, columns: Sequence[tuple[int, int]], dz: int = 0) -> NDArray[np.uint16]:
        """Return the union, over the columns (dx, dy), of the 16 bits that start `dz` windows from each of `bits`."""
        steps = [dx * self.x_words + dy * self.y_words + dz for dx, dy in columns]
        lowest = min(steps)
        word = (bits >> 4) + lowest
        found = np.zeros(len(bits), np.uint32)
        for step in steps:
            found |= self.words[step - lowest :].take(word)
        return (found >> (bits.astype(np.uint8) & 15)).astype(np.uint16)


def grid_squared(points: Floats, reference: Floats) -> Floats:
    """Return each point's squared distance to the nearest reference point, or infinity if the search gave up."""
    points_are_integer = _is_integer(points)
    reference_is_integer = _is_integer(reference)
    if points_are_integer and reference_is_integer and not _looks_coarse(reference):
        return _search_slabs(points, reference)
    return _search_lattice(points, reference, points_are_integer, reference_is_integer)


def _is_integer(points: Floats) -> bool:
    return all(np.array_equal(points[part], np.rint(points[part])) for part in _batches(len(points)))


def _looks_coarse(points: Floats) -> bool:
    """Tell whether a sample of these integer points has a common step of several voxels, as a pruned octree gives."""
    sample = points[:: len(points) // 64 + 1]
    return math.gcd(*map(int, (sample - sample[0]).flat)) > 2


class _Shell(NamedTuple):
    """A shell is the windows at one distance from a point, which differ only by their direction in x and y.

    One lookup table serves them all.
    """

    least_squared: int
    across_squared: int
    dz: int
    columns: list[tuple[int, int]]


@functools.cache
def _shells() -> list[_Shell]:
    """Return all shells within `REACH`, nearest first."""
    columns = defaultdict(list)
    for dx, dy in itertools.product(range(-REACH, REACH + 1), repeat=2):
        columns[dx * dx + dy * dy].append((dx, dy))
    return sorted(
        _Shell(across + gap * gap, across, dz, offsets)
        for dz, gap in ((0, 0), (1, _WINDOW - _BELOW), (-1, _BELOW + 1))
        for across, offsets in columns.items()
        if across + gap * gap < REACH**2
    )


@functools.cache
def _window_table(dz: int) -> NDArray[np.int16]:
    """Return the least squared distance along z to an occupied node, for each bit pattern of a window."""
    table = np.array([_NONE], np.int16)
    for bit in range(_WINDOW):
        table = np.concatenate([table, np.minimum(table, (dz * _WINDOW + bit - _BELOW) ** 2)])
    return table


def _search_slabs(points: Floats, reference: Floats) -> Floats:
    """Search integer clouds in slabs along x, which bounds the size of each bitmap."""
    if len(points) <= _SLAB_POINTS:
        return _search_voxels(points, reference)
    x = points[:, 0]
    reference_x = reference[:, 0]
    squared = np.full(len(points), np.inf)
    for low, high in itertools.pairwise([*np.linspace(x.min(), x.max(), len(x) // _SLAB_POINTS + 2)[:-1], np.inf]):
        rows = (x >= low) & (x < high)
        near = (reference_x >= low - REACH) & (reference_x < high + REACH)
        if rows.any() and near.any():
            squared[rows] = _search_voxels(points.T.compress(rows, axis=1).T, reference.T.compress(near, axis=1).T)
    return squared


def _search_voxels(points: Floats, reference: Floats) -> Floats:
    """Search two clouds on the integer grid, shell by shell, until no further shell can hold a nearer point."""
    low = np.minimum(points.min(axis=0), reference.min(axis=0))
    high = np.maximum(points.max(axis=0), reference.max(axis=0))
    bitmap = _Bitmap([int(top) - int(bottom) + 1 for bottom, top in zip(low, high, strict=True)], REACH)
    squared = np.full(len(points), np.inf)
    if not bitmap.fits(len(points) + len(reference)):
        return squared

    def bits_of(cloud: Floats) -> Ints:
        return np.concatenate([bitmap.bits(*(cloud[part] - low).T) for part in _batches(len(cloud))])

    bitmap.fill(bits_of(reference))
    bits = bits_of(points) - _BELOW
    rows = np.arange(len(points))
    best = np.full(len(points), _NONE, np.int16)
    lookups_left = _LOOKUPS_PER_POINT * (len(points) + len(reference)) + 10**7
    shells = _shells()
    for shell, beyond in zip(shells, [shell.least_squared for shell in shells[1:]] + [REACH**2], strict=True):
        for part in _batches(len(rows)):
            here = _window_table(shell.dz).take(bitmap.windows(bits[part], shell.columns, shell.dz))
            np.minimum(best[part], here + shell.across_squared, out=best[part])
        lookups_left -= len(rows) * len(shell.columns)
        unresolved = best > beyond
        is_last = lookups_left < 0 or beyond == REACH**2
        # Dropping resolved points costs about as much as a shell, so it waits until there are enough of them.
        if is_last or np.count_nonzero(unresolved) < 0.6 * len(rows):
            squared[rows] = best
            keep = np.flatnonzero(unresolved)
            rows = rows[keep]
            bits = bits[keep]
            best = best[keep]
        if is_last or not len(rows):
            break
    squared[rows] = np.inf
    return squared


class _AxisValues:
    """These are the distinct values that a cloud's coordinates take on one axis."""

    def __init__(self, axis: Floats) -> None:
        ordered = np.sort(axis)
        values = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
        self.count = len(values)
        self._middles = values[:-1] + np.diff(values) / 2
        # Two values at infinity on each side stand for the nodes outside the box.
        self._padded = np.pad(values, 2, constant_values=math.inf)

    def nearest(self, axis: Floats, is_integer: bool) -> Ints:
        """Return the index of the value nearest to each coordinate."""
        if is_integer and (span := np.ptp(axis)) < len(axis):
            low = axis.min()
            table = np.searchsorted(self._middles, low + np.arange(span + 1))
            return np.asarray(table.take((axis - low).astype(np.intp)))
        return np.searchsorted(self._middles, axis)

    def squared_gaps(self, axis: Floats, nearest: Ints, step: int) -> Floats:
        """Return the squared distance from each coordinate to the value that lies `step` places from its nearest."""
        return np.asarray((self._padded[2 + step :].take(nearest) - axis) ** 2)


def _search_lattice(points: Floats, reference: Floats, points_are_integer: bool, reference_is_integer: bool) -> Floats:
    """Search a reference that takes few values on each axis, such as multiples of 4/3. The points may be anywhere."""
    squared = np.full(len(points), np.inf)
    axes = [_AxisValues(axis) for axis in reference.T]
    bitmap = _Bitmap([values.count for values in axes], margin=1)
    if not bitmap.fits(len(points) + len(reference)):
        return squared

    def nearest_nodes(cloud: Floats, is_integer: bool) -> list[Ints]:
        return [values.nearest(axis, is_integer) for values, axis in zip(axes, cloud.T, strict=True)]

    def gaps(cloud: Floats, nodes: list[Ints], step: int) -> list[Floats]:
        return [values.squared_gaps(axis, node, step) for values, axis, node in zip(axes, cloud.T, nodes, strict=True)]

    parts = [bitmap.bits(*nearest_nodes(reference[part], reference_is_integer)) for part in _batches(len(reference))]
    bitmap.fill(np.concatenate(parts))
    for part in _batches(len(points)):
        cloud = points[part]
        nodes = nearest_nodes(cloud, points_are_integer)
        bits = bitmap.bits(*nodes)
        x, y, z = gaps(cloud, nodes, 0)
        squared[part] = x + y + z
        # An occupied nearest node is the answer. Otherwise the 27 around it hold it, if it beats every node outside.
        missed = np.flatnonzero(bitmap.windows(bits, [(0, 0)]) & 1 == 0)
        if not len(missed):
            continue
        cloud = cloud[missed]
        nodes = [node[missed] for node in nodes]
        bits = bits[missed]
        gap = {step: gaps(cloud, nodes, step) for step in range(-2, 3)}
        best = np.full(len(missed), np.inf)
        for dx, dy in itertools.product((-1, 0, 1), repeat=2):
            column = bitmap.windows(bits - 1, [(dx, dy)])
            across = gap[dx][0] + gap[dy][1]
            for dz in (-1, 0, 1):
                np.minimum(best, np.where(column & (1 << (dz + 1)), across + gap[dz][2], np.inf), out=best)
        squared[part][missed] = np.where(best <= np.min(gap[-2] + gap[2], axis=0), best, np.inf)
    return squared


def _batches(count: int) -> list[slice]:
    return [slice(start, start + _BATCH) for start in range(0, count, _BATCH)]
