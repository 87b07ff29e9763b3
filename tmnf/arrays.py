"""Short names for array types, and cutting arrays into pieces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Keys = NDArray[np.int64]
"""A Morton key interleaves the bits of x, y and z, with x the most significant."""

CHUNK_ROWS = 2048
"""This many rows are enough to keep BLAS busy, and few enough to stay in the cache."""


def chunks(count: int, size: int = CHUNK_ROWS) -> list[Ints]:
    """Return the row numbers below `count`, in pieces of at most `size`."""
    return [np.arange(first, min(first + size, count)) for first in range(0, count, size)]
