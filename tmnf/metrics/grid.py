"""Exact nearest-neighbour distances to a cloud that lies on a grid, by looking at the nodes around each point.

Codecs put their points on grids, close to the source. There a few lookups in a bitmap cost less than a descent of a
k-d tree, and nothing has to be imported. The searches give infinity for the points that they leave open.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tmnf.metrics.points import Array, Floats, Indices

# How far, in voxels, the search of an integer grid goes.
REACH = 24
# The bitmap may take this many bytes for each point of the two clouds; sparser clouds go to the tree.
_BYTES_PER_POINT = 128
# The integer search stops once it has cost about as much as a tree would, counted in column lookups.
_LOOKUPS_PER_POINT = 150
# One lookup gives the nodes from 8 below a point to 7 above it.
_WINDOW, _BELOW = 16, 8
_NONE = 1 << 14
# Points are searched in batches whose temporaries stay in the processor's cache.
_BATCH = 1 << 15


class _Bitmap:
    """One bit for each node of a box, z running fastest.

    Word k holds bits 16k to 16k + 31, so any 16 consecutive bits are one aligned lookup and one shift.
    """

    def __init__(self, shape: Sequence[int], margin: int) -> None:
        self.margin = margin
        self.y_words = (shape[2] + 2 * margin) // _WINDOW + 1
        self.x_words = (shape[1] + 2 * margin) * self.y_words
        self.size = (shape[0] + 2 * margin + 1) * self.x_words

    def fits(self, point_count: int) -> bool:
        return 4 * self.size <= _BYTES_PER_POINT * point_count + (1 << 24)

    def bits(self, x: Array, y: Array, z: Array) -> Indices:
        """The number of each node's bit."""
        x_bits, y_bits = _WINDOW * self.x_words, _WINDOW * self.y_words
        origin = (self.margin + 1) * x_bits + self.margin * (y_bits + 1)
        return np.asarray(x * x_bits + y * y_bits + z + origin, np.intp)

    def fill(self, bits: Indices) -> None:
        bits = np.sort(bits)
        word = bits >> 4
        starts = np.flatnonzero(np.diff(word, prepend=-1))
        low_halves = np.bitwise_or.reduceat(np.uint32(1) << (bits & 15).astype(np.uint32), starts)
        self.words = np.zeros(self.size, np.uint32)
        self.words[word[starts]] = low_halves
        self.words[word[starts] - 1] |= low_halves << 16

    def windows(self, bits: Indices, offsets: Sequence[tuple[int, int, int]]) -> NDArray[np.uint16]:
        """The 16 bits from each of `bits` on, moved by each offset (x, y, whole windows of z) and or-ed together."""
        steps = [dx * self.x_words + dy * self.y_words + dz for dx, dy, dz in offsets]
        lowest = min(steps)
        word = (bits >> 4) + lowest
        found = np.zeros(len(bits), np.uint32)
        for step in steps:
            found |= self.words[step - lowest :].take(word)
        return (found >> (bits & 15).astype(np.uint32)).astype(np.uint16)


def grid_squared(points: Floats, reference: Floats) -> Floats:
    """Each point's squared distance to the nearest reference point, or infinity where the grid does not tell."""
    if _is_integer(reference) and _is_integer(points):
        return _search_voxels(points, reference)
    return _search_lattice(points, reference)


def _is_integer(points: Floats) -> bool:
    return all(np.array_equal(part, np.rint(part)) for part in (points[:64], *points.T))


@functools.cache
def _rings() -> list[tuple[int, int, int, list[tuple[int, int, int]]]]:
    """The windows within reach, nearest first, in groups that differ only by their direction in x and y.

    Each is: the least squared distance in it, dx^2 + dy^2, its place along z, and its offsets.
    """
    groups = defaultdict(list)
    for dz, gap in ((0, 0), (1, _WINDOW - _BELOW), (-1, _BELOW + 1)):
        for dx, dy in itertools.product(range(-REACH, REACH + 1), repeat=2):
            if (across := dx * dx + dy * dy) + gap * gap < REACH**2:
                groups[across + gap * gap, across, dz].append((dx, dy, dz))
    return [(*key, offsets) for key, offsets in sorted(groups.items())]


@functools.cache
def _window_table(dz: int) -> NDArray[np.int16]:
    """For each content of a window, the least squared z distance to one of its nodes."""
    table = np.array([_NONE], np.int16)
    for bit in range(_WINDOW):
        table = np.concatenate([table, np.minimum(table, (dz * _WINDOW + bit - _BELOW) ** 2)])
    return table


def _search_voxels(points: Floats, reference: Floats) -> Floats:
    """Both clouds are on the integer grid: widen rings of columns until each point's best can no longer fall."""
    low = np.minimum(points.min(axis=0), reference.min(axis=0))
    high = np.maximum(points.max(axis=0), reference.max(axis=0))
    bitmap = _Bitmap([int(top) - int(bottom) + 1 for bottom, top in zip(low, high, strict=True)], REACH)
    squared = np.full(len(points), np.inf)
    if not bitmap.fits(len(points) + len(reference)):
        return squared

    def bits_of(cloud: Floats) -> Indices:
        return np.concatenate([bitmap.bits(*(cloud[part] - low).T) for part in _batches(len(cloud))])

    bitmap.fill(bits_of(reference))
    bits, rows = bits_of(points) - _BELOW, np.arange(len(points))
    best = np.full(len(points), _NONE, np.int16)
    lookups_left = _LOOKUPS_PER_POINT * (len(points) + len(reference)) + 10**7
    rings = _rings()
    for (_, across, dz, offsets), beyond in zip(rings, [ring[0] for ring in rings[1:]] + [REACH**2], strict=True):
        for part in _batches(len(rows)):
            here = _window_table(dz).take(bitmap.windows(bits[part], offsets))
            np.minimum(best[part], here + across, out=best[part])
        lookups_left -= len(rows) * len(offsets)
        is_open = best > beyond
        is_last = lookups_left < 0 or beyond == REACH**2
        # Dropping settled points costs about as much as a ring, so it waits until there are enough of them.
        if is_last or np.count_nonzero(is_open) < 0.6 * len(rows):
            squared[rows] = best
            keep = np.flatnonzero(is_open)
            rows, bits, best = rows[keep], bits[keep], best[keep]
        if is_last or not len(rows):
            break
    squared[rows] = np.inf
    return squared


def _search_lattice(points: Floats, reference: Floats) -> Floats:
    """The reference takes few values on each axis, such as the multiples of 4/3; the points may be anywhere."""
    squared = np.full(len(points), np.inf)
    levels = [np.unique(axis) for axis in reference.T]
    bitmap = _Bitmap([len(values) for values in levels], margin=1)
    if not bitmap.fits(len(points) + len(reference)):
        return squared
    middles = [values[:-1] + np.diff(values) / 2 for values in levels]
    # Two levels at infinity on each side stand for the nodes outside the box.
    padded = [np.pad(values, 2, constant_values=math.inf) for values in levels]

    def nearest_nodes(cloud: Floats) -> list[Indices]:
        return [np.searchsorted(cuts, axis) for cuts, axis in zip(middles, cloud.T, strict=True)]

    def gaps(cloud: Floats, nodes: list[Indices], step: int) -> list[Floats]:
        """For each axis, the squared distance to the level that is `step` from the nearest."""
        return [
            (values[2 + step :].take(node) - axis) ** 2
            for values, node, axis in zip(padded, nodes, cloud.T, strict=True)
        ]

    bitmap.fill(np.concatenate([bitmap.bits(*nearest_nodes(reference[part])) for part in _batches(len(reference))]))
    for part in _batches(len(points)):
        cloud = points[part]
        nodes = nearest_nodes(cloud)
        bits = bitmap.bits(*nodes)
        x, y, z = gaps(cloud, nodes, 0)
        squared[part] = x + y + z
        # An occupied nearest node is the answer. Otherwise the 27 around it hold it, if it beats every node outside.
        missed = np.flatnonzero(bitmap.windows(bits, [(0, 0, 0)]) & 1 == 0)
        cloud, nodes, bits = cloud[missed], [node[missed] for node in nodes], bits[missed]
        gap = {step: gaps(cloud, nodes, step) for step in range(-2, 3)}
        best = np.full(len(missed), np.inf)
        for dx, dy in itertools.product((-1, 0, 1), repeat=2):
            column = bitmap.windows(bits - 1, [(dx, dy, 0)])
            across = gap[dx][0] + gap[dy][1]
            for dz in (-1, 0, 1):
                np.minimum(best, np.where(column & (1 << (dz + 1)), across + gap[dz][2], np.inf), out=best)
        squared[part][missed] = np.where(best <= np.min(gap[-2] + gap[2], axis=0), best, np.inf)
    return squared


def _batches(count: int) -> list[slice]:
    return [slice(start, start + _BATCH) for start in range(0, count, _BATCH)]
