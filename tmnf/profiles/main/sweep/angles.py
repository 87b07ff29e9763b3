"""Sines and azimuths in integers (docs/sweep-mode.md, clause 2.2). A turn is 2^32, and a sine of 1 is 2^24."""

import numpy as np

from tmnf.arrays import Ints

TURN = 1 << 32
QUARTER = TURN // 4
_SINE_ENTRIES = 1 << 14
_ARCTANGENT_ENTRIES = 1 << 12
_COSINE_AND_SINE = np.array([QUARTER, 0])[:, None]
UNROUNDED_TABLES = (
    2**24 * np.sin(2 * np.pi * np.arange(_SINE_ENTRIES + 1) / _SINE_ENTRIES),
    TURN / (2 * np.pi) * np.arctan(np.arange(_ARCTANGENT_ENTRIES + 1) / _ARCTANGENT_ENTRIES),
)
"""No entry is near a tie, so every math library rounds them alike."""
_SINES, _ARCTANGENTS = (np.rint(table).astype(np.int64) for table in UNROUNDED_TABLES)


def _interpolated(table: Ints, places: Ints) -> Ints:
    """`places` has 18 fractional bits."""
    entries = places >> 18
    below = table.take(entries)
    values: Ints = below + ((table[1:].take(entries) - below) * (places & (1 << 18) - 1) >> 18)
    return values


def direction(angles: Ints) -> Ints:
    """Return a row of cosines and a row of sines."""
    return _interpolated(_SINES, angles + _COSINE_AND_SINE & TURN - 1)


def azimuth(x: Ints, y: Ints) -> Ints:
    """Return the angle of each vector, from minus half a turn to half a turn."""
    along = np.abs(x)
    across = np.abs(y)
    ratios = (np.minimum(along, across) << 30) // (np.maximum(along, across) + 1)
    angles = _interpolated(_ARCTANGENTS, ratios)
    angles = np.where(across > along, QUARTER - angles, angles)
    angles = np.where(x < 0, 2 * QUARTER - angles, angles)
    return np.where(y < 0, -angles, angles)
