"""See-through is the share of a surface through which the decoded cloud shows what lies behind it.

D1 hardly notices a hole, since the points around it are near. A viewer does.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tmnf.arrays import Array, Ints, Keys
from tmnf.geometry import morton

_WINDOW = 7
_DEEPER = 12
"""A decoded point that lies more than this many voxels behind the source's belongs to another surface."""
_COLUMN_BITS = 31


def see_through(source: Array, decoded: Array) -> float:
    """Return the share of the source's pixels that the decoded cloud leaves open, seen along the six axis directions.

    Each pixel of the source's depth map takes the deepest value in the 7 x 7 window around it, so silhouettes drop
    out. Coordinates are in voxels. The result is NaN if the source fills no such window.
    """
    source, decoded = (np.rint(points).astype(np.int64) for points in (source, decoded))
    corner = source.min(axis=0)
    extent = source.max(axis=0) - corner
    if extent.max() >> _COLUMN_BITS - 1:
        return math.nan
    source, decoded = source - corner, decoded - corner
    open_pixels = 0
    pixels = 0
    for axis in range(3):
        across = [other for other in range(3) if other != axis]
        in_view = ((decoded[:, across] >= 0) & (decoded[:, across] <= extent[across])).all(axis=1)
        columns, depths = _depth_maps(source[:, across], source[:, axis])
        decoded_columns, decoded_depths = _depth_maps(decoded[in_view][:, across], decoded[in_view, axis])
        for _ in range(2):
            columns, depths = _eroded_and_transposed(columns, depths)
        absent = np.full((1, 2), np.iinfo(np.int64).max)
        seen = np.concatenate([decoded_depths, absent])[morton.find(decoded_columns, columns)]
        open_pixels += int(np.count_nonzero(seen > depths + _DEEPER))
        pixels += depths.size
    return open_pixels / pixels if pixels else math.nan


def _depth_maps(pixels: Ints, depths: Ints) -> tuple[Keys, Ints]:
    """Return the occupied pixels' sorted keys, and the depth of each one's nearest point from either side."""
    keys = pixels[:, 0] << _COLUMN_BITS | pixels[:, 1]
    if not len(keys):
        return keys, np.empty((0, 2), np.int64)
    order = np.argsort(keys)
    starts = np.flatnonzero(morton.run_starts(keys[order]))
    return keys[order[starts]], np.minimum.reduceat(depths[order, None] * (1, -1), starts)


def _eroded_and_transposed(keys: Keys, depths: Ints) -> tuple[Keys, Ints]:
    """Erode the maps along their rows, and swap rows and columns. A window with an empty pixel drops out."""
    if len(keys) < _WINDOW:
        return keys[:0], depths[:0]
    firsts = np.flatnonzero(keys[_WINDOW - 1 :] - keys[: 1 - _WINDOW] == _WINDOW - 1)
    centres = keys[firsts + _WINDOW // 2]
    swapped = (centres & (1 << _COLUMN_BITS) - 1) << _COLUMN_BITS | centres >> _COLUMN_BITS
    order = np.argsort(swapped)
    return swapped[order], sliding_window_view(depths, _WINDOW, axis=0).max(axis=2)[firsts[order]]
