"""Checking point arrays, finding their duplicates, and sampling them."""

import numpy as np
from numpy.typing import ArrayLike

from tmnf.arrays import Array, Bools, Floats, Ints
from tmnf.errors import TmnfError
from tmnf.geometry import morton

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_POINTS_AT_ONCE = 1 << 16


def as_vectors(values: ArrayLike, name: str) -> Floats:
    """Return `values` as N x 3 finite doubles. Each axis is contiguous, because the searches work axis by axis."""
    try:
        vectors = np.asfortranarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise TmnfError(f"{name}: expected N x 3 numbers") from error
    if vectors.ndim != 2 or vectors.shape[1] != 3 or not len(vectors):
        raise TmnfError(f"{name}: expected N x 3 values with N above 0, not shape {vectors.shape}")
    if not np.isfinite(vectors).all():
        raise TmnfError(f"{name}: a value is not finite")
    return vectors


def sorted_order(points: Array) -> Ints:
    """Return the rows in order of x, then y, then z. Equal points keep their order."""
    return np.lexsort(points.T[::-1])


def _hashes(points: Floats) -> Ints:
    hashes = np.zeros(len(points), np.uint64)
    for first in range(0, len(points), _POINTS_AT_ONCE):
        part = hashes[first : first + _POINTS_AT_ONCE]
        for axis in points[first : first + _POINTS_AT_ONCE].T:
            part ^= (axis + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
            part ^= part >> np.uint64(32)
            part *= _ODD_MULTIPLIER
    return hashes


def first_occurrences(points: Floats) -> Ints:
    """Return, for each row, the first row that holds the same point."""
    first = np.arange(len(points))
    # Sorting one hash is many times faster than sorting rows, and few rows share theirs.
    hashes = _hashes(points)
    ordered = np.sort(hashes)
    shared = np.flatnonzero(ordered[1:] == ordered[:-1])
    if len(shared):
        suspects = np.sort(np.argsort(hashes)[np.union1d(shared, shared + 1)])
        suspects = suspects[sorted_order(points[suspects])]
        rows = points[suspects]
        is_new = np.concatenate([[True], (rows[1:] != rows[:-1]).any(axis=1)])
        first[suspects] = suspects[is_new][np.cumsum(is_new) - 1]
    return first


def distinct_rows(points: Floats) -> Bools | slice:
    """Return an index that keeps the first of each set of equal points."""
    keep: Bools = first_occurrences(points) == np.arange(len(points))
    return slice(None) if keep.all() else keep


def scattered_sample(points: Floats, count: int) -> Floats:
    """Return up to `count` distinct points, chosen by their hashes, so that neither order nor duplicates matter."""
    hashes = _hashes(points)
    ordered = np.sort(hashes[hashes < 1 << 58])  # In a large cloud, the lowest 64th is enough.
    if np.count_nonzero(morton.run_starts(ordered)) < count:
        ordered = np.sort(hashes)
    distinct = ordered[morton.run_starts(ordered)][:count]
    rows = np.flatnonzero(hashes <= distinct[-1])
    return points[rows[np.unique(hashes[rows], return_index=True)[1]]]


def patches(points: Floats, count: int, size: int) -> Floats:
    """Return the points of `count` compact regions with about `size` each, which keep the cloud's local structure."""
    if len(points) <= count * size:
        return points
    low = points.min(axis=0)
    step = float((points.max(axis=0) - low).max()) / ((1 << morton.MAX_DEPTH) - 1) or 1
    parts = np.array_split(points, len(points) // _POINTS_AT_ONCE + 1)
    keys = np.concatenate([morton.to_keys(((part - low) / step).astype(np.int32)) for part in parts])
    inside = np.zeros(len(keys), bool)
    for run in morton.runs(morton.distinct(keys), count, size):
        inside |= (keys >= run[0]) & (keys <= run[-1])
    return np.asfortranarray(points[inside])
