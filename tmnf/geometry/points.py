"""Checking point arrays, and finding their duplicates."""

import numpy as np
from numpy.typing import ArrayLike

from tmnf.arrays import Array, Bools, Floats, Ints
from tmnf.errors import TmnfError

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def as_vectors(values: ArrayLike, name: str) -> Floats:
    """`values` as N x 3 finite doubles. Each axis is contiguous, because the searches work axis by axis."""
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
    """The rows in order of x, then y, then z. Equal points keep their order."""
    return np.lexsort(points.T[::-1])


def first_occurrences(points: Floats) -> Ints:
    """For each row, the first row that holds the same point."""
    first = np.arange(len(points))
    # Sorting one hash is many times faster than sorting rows, and few rows share theirs.
    hashes = np.zeros(len(points), np.uint64)
    for axis in points.T:
        hashes ^= (axis + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
        hashes ^= hashes >> np.uint64(32)
        hashes *= _ODD_MULTIPLIER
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
    """An index that keeps the first of each set of equal points."""
    keep: Bools = first_occurrences(points) == np.arange(len(points))
    return slice(None) if keep.all() else keep
