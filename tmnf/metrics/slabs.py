"""Nearest-neighbour errors of very large clouds, slab by slab, so that no copy of a whole cloud is made."""

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.geometry.nearest import nearest_squared
from tmnf.geometry.points import as_vectors, distinct_rows
from tmnf.parallel import Workers

SLAB_POINTS = 1 << 21
_MARGIN_SHARE = 1 / 16
_MOST_SLABS = 255
_ROWS_AT_ONCE = 1 << 20


def _cells(values: Array, edges: Floats) -> Array:
    """Return the number of edges at or below each value."""
    parts = np.array_split(values, len(values) // _ROWS_AT_ONCE + 1)
    dtype = np.min_scalar_type(len(edges))
    return np.concatenate([np.searchsorted(edges, part, "right").astype(dtype) for part in parts])


class _Slabs:
    """These are a cloud's points between parallel planes."""

    def __init__(self, points: Array, axis: int, edges: Floats) -> None:
        self._points = points
        self._slab_of = _cells(points[:, axis], edges)

    def __getitem__(self, index: int) -> Floats:
        """Return the distinct points of a slab, which may be none."""
        rows = np.flatnonzero(self._slab_of == index)
        if not len(rows):
            return np.empty((0, 3))
        points = as_vectors(np.stack([axis[rows] for axis in self._points.T], dtype=np.float64).T, "points")
        return points[distinct_rows(points)]


def mean_and_largest(points: Array, reference: Array, workers: Workers) -> tuple[float, float]:
    """Return the mean and the largest squared distance from the distinct points to the reference."""
    sample = points[:: len(points) // 4096 + 1]
    axis = int(np.ptp(sample, axis=0).argmax())
    count = min(len(points) // SLAB_POINTS + 1, _MOST_SLABS)
    edges = np.quantile(sample[:, axis], np.arange(1, count) / count)
    margin = _MARGIN_SHARE * float(np.ptp(sample[:, axis])) / count
    lows, highs = np.append(-np.inf, edges) - margin, np.append(edges, np.inf) + margin
    own = _Slabs(points, axis, edges)
    # The cells between the margins' ends are numbered, since a byte or two a point is quicker to search than a double.
    ends = np.unique([*lows, *np.nextafter(highs, np.inf)])
    cells = _cells(reference[:, axis], ends)

    def within_the_margin(index: int) -> tuple[Floats, Floats]:
        """Return the squared distances that the slab and its margin settle, and the points that they leave open."""
        slab = own[index]
        first, last = map(int, np.searchsorted(ends, [lows[index], min(highs[index], np.finfo(float).max)], "right"))
        rows = np.flatnonzero((cells >= first) & (cells <= last))
        near = np.stack([values[rows] for values in reference.T], dtype=np.float64).T
        squared = nearest_squared(slab, near, 1) if len(near) else np.full(len(slab), np.inf)
        is_open = squared > np.square(np.minimum(slab[:, axis] - lows[index], highs[index] - slab[:, axis]))
        settled = squared[~is_open]
        return np.array([len(settled), settled.sum(), settled.max(initial=0)]), slab[is_open]

    totals, open_points = zip(*workers.map(within_the_margin, range(count)), strict=True)
    rest = np.concatenate(open_points)
    squared = np.full(len(rest), np.inf)
    for part in np.array_split(reference, count) if len(rest) else ():
        squared = np.minimum(squared, nearest_squared(rest, part, workers.threads)) if len(part) else squared
    counts, sums, largest = np.array([*totals, [len(rest), squared.sum(), squared.max(initial=0)]]).T
    return float(sums.sum() / counts.sum()), float(largest.max())
