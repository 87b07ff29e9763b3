"""Choosing a LAS file's scale and offset, for points that came without them."""

import math
from collections.abc import Iterator

import numpy as np

from tmnf.arrays import Array

_INT32 = np.iinfo(np.int32)
_MAX_DECIMALS = 9
_TRIAL_ROWS = 256
# The float64 nearest to a decimal, and the same number as integer * scale + offset, differ by rounding alone.
_ROUNDING_ULPS = 4


def quantise(values: Array, scale: float, offset: float) -> tuple[Array, float]:
    """Return the nearest integers of a grid, and how far they move a value. That is infinite if int32 is too small."""
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.rint((values.astype(np.float64, copy=False) - offset) / scale)
        if not _INT32.min <= steps.min(initial=0) <= steps.max(initial=0) <= _INT32.max:
            return steps, math.inf
        return steps, float(np.abs(steps * scale + offset - values).max(initial=0))


def choose_grid(values: Array) -> tuple[float, float]:
    """Return a scale and an offset for one axis.

    In order of preference, the grid is decimal and exact, binary and exact, decimal and exact but for the last bits
    of a float64, or the finest binary one that fits.
    """
    if not len(values):
        return 1.0, 0.0
    low = float(values.min())
    high = float(values.max())
    finest = _finest_binary_grid(low, high)
    decimal = list(_decimal_grids(low, high))
    tolerance = _ROUNDING_ULPS * math.ulp(max(-low, high))
    binary = [(finest[0] * 2**bits, offset) for bits in range(31, -1, -1) for offset in (0.0, low)]
    for grids, allowed in ((decimal + binary, 0.0), (decimal, tolerance)):
        for grid in grids:
            if quantise(values[:_TRIAL_ROWS], *grid)[1] <= allowed and quantise(values, *grid)[1] <= allowed:
                return grid
    return finest


def _decimal_grids(low: float, high: float) -> Iterator[tuple[float, float]]:
    for decimals in range(_MAX_DECIMALS + 1):
        for offset in (0.0, round(low, -3), round((low + high) / 2, 0), low):
            yield 1 / 10**decimals, offset


def _finest_binary_grid(low: float, high: float) -> tuple[float, float]:
    # The margin leaves room for rounding the offset to a step.
    scale = max(2.0 ** math.frexp((high / 2 - low / 2) / (_INT32.max - 2))[1], math.ulp(max(-low, high)))
    return scale, round((low / 2 + high / 2) / scale) * scale
