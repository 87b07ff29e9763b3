"""Choosing the q of Gaussian-coded values."""

import functools
import math

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.bitstream.entropy import q_of
from tmnf.bitstream.tables import MEAN_UNIT, SCALE_COUNT, TOTAL, gaussian_table


@functools.lru_cache(maxsize=16)
def code_lengths(limit: int, mean: int) -> Floats:
    """Return the bits of each symbol from -limit to limit, with a row for each scale index."""
    return -np.log2(np.stack([gaussian_table(index, limit, mean) for index in range(SCALE_COUNT)]) / TOTAL)


def symbol_limit(values: Ints) -> int:
    """Return the smallest limit of an alphabet that holds these values, which is at least 1."""
    return max(1, int(np.abs(values).max()))


def best_q(values: Ints, scales: Ints, limit: int, mean: float = 0) -> float:
    """Return the q that codes the values in the fewest bits, given their scale indices before q is applied."""
    lowest = int(scales.min())
    alphabet = 2 * limit + 1
    indices = np.arange(lowest, int(scales.max()) + 1)
    cells = (scales.astype(np.int64) - lowest) * alphabet + values + limit
    counts = np.bincount(cells.ravel(), minlength=len(indices) * alphabet).reshape(-1, alphabet)
    lengths = code_lengths(limit, math.floor(mean * MEAN_UNIT))
    _, offset = min(
        (float((counts * lengths.take(indices + offset, axis=0, mode="clip")).sum()), offset)
        for offset in range(-SCALE_COUNT, SCALE_COUNT)
    )
    return q_of(offset)
