"""See-through is the share of a surface through which the decoded cloud shows what lies behind it.

D1 hardly notices a hole, since the points around it are near. A viewer does.
"""

import functools
import math

import numpy as np

from tmnf.arrays import Array, Ints, Keys
from tmnf.geometry import morton

_WINDOW = 7
_DEEPER = 12
"""A decoded point that lies more than this many voxels behind the source's belongs to another surface."""
_COLUMN_BITS = 31
_STRIPE = 32


def see_through(source: Array, decoded: Array) -> float:
    """Return the share of the source's pixels that the decoded cloud leaves open, seen along the six axis directions.

    Each pixel of the source's depth map takes the deepest value in the 7 x 7 window around it, so silhouettes drop
    out. Coordinates are in voxels. The result is NaN if the source fills no such window.
    """
    source, decoded = (np.rint(points).astype(np.int64) for points in (source, decoded))
    cover = covering_scores(source, decoded, np.ones(len(decoded), np.int8))
    return float((cover == 0).mean()) if len(cover) else math.nan


def covering_scores(source: Ints, decoded: Ints, scores: Ints, step: int = 1) -> Ints:
    """Return for each of the pixels of `see_through` the highest score of the decoded voxels that close it, or 0.

    With logits as scores, this gives the see-through of every threshold at once. With a `step`, which is a power of
    two, only one in that many stripes of each picture is looked at.
    """
    corner = source.min(axis=0).astype(np.int64)
    extent = source.max(axis=0) - corner
    if extent.max() >> _COLUMN_BITS - 1:
        return scores[:0]
    covers = []
    for axis, (u, v) in enumerate([(1, 2), (0, 2), (0, 1)]):
        seen_source, seen_decoded = (
            np.flatnonzero(each[:, u] & (step - 1) * _STRIPE == 0) for each in (source, decoded)
        )
        across = (source.take(seen_source, axis=0) - corner).T
        columns, depths = _depth_maps(across[u] << _COLUMN_BITS | across[v], across[axis])
        for _ in range(2):
            columns, depths = _eroded_and_transposed(columns, depths)
        across = (decoded.take(seen_decoded, axis=0) - corner).T
        rows = morton.find(columns, across[u].clip(0, extent[u]) << _COLUMN_BITS | across[v].clip(0, extent[v]))
        seen = np.flatnonzero(rows < len(columns))  # erosion has taken the edges, where clipped points lie
        rows = rows[seen]
        for sign, deepest in zip((1, -1), depths.T, strict=True):
            closes = sign * across[axis][seen] <= deepest[rows] + _DEEPER
            covers.append(np.zeros(len(columns), scores.dtype))
            np.maximum.at(covers[-1], rows[closes], scores[seen_decoded[seen[closes]]])
    return np.concatenate(covers)


def _depth_maps(keys: Keys, depths: Ints) -> tuple[Keys, Ints]:
    """Return the distinct keys of the points' pixels, and the depth of each one's nearest point from either side."""
    if not len(keys):
        return keys, np.empty((0, 2), np.int64)
    order = np.argsort(keys)
    starts = np.flatnonzero(morton.run_starts(keys[order]))
    depths = depths[order]
    return keys[order[starts]], np.stack([np.minimum.reduceat(depths, starts), -np.maximum.reduceat(depths, starts)], 1)


def _eroded_and_transposed(keys: Keys, depths: Ints) -> tuple[Keys, Ints]:
    """Erode the maps along their rows, and swap rows and columns. A window with an empty pixel drops out."""
    if len(keys) < _WINDOW:
        return keys[:0], depths[:0]
    firsts = np.flatnonzero(keys[_WINDOW - 1 :] - keys[: 1 - _WINDOW] == _WINDOW - 1)
    centres = keys[firsts + _WINDOW // 2]
    swapped = (centres & (1 << _COLUMN_BITS) - 1) << _COLUMN_BITS | centres >> _COLUMN_BITS
    order = np.argsort(swapped)
    deepest = functools.reduce(np.maximum, (depths[start:][: len(keys) - _WINDOW + 1] for start in range(_WINDOW)))
    return swapped[order], deepest.take(firsts[order], axis=0)
