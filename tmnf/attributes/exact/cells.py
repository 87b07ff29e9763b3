"""Where each index lies on the axis that the model works on (docs/attributes-exact.md, clause 4).

A contrast stretch or a sensor's calibration leaves some values much more common than those beside them. A smooth
distribution can follow that if each index has a cell whose width goes with its popularity.
"""

import numpy as np

from tmnf.adaptive.arithmetic import FRACTION_BITS
from tmnf.arrays import Ints

WIDTH_CODES = 32
_WIDTHS = 4 + (np.arange(WIDTH_CODES) & 3) << (np.arange(WIDTH_CODES) >> 2)
_PLAIN_WIDTH = 64
_SMOOTHING = np.array([1, 2, 3, 4, 3, 2, 1]) / 16


class Cells:
    """The cells of one channel's indices, whose mean width is 16. Without width codes they are all alike."""

    def __init__(self, top: int, width_codes: Ints | None) -> None:
        self.top = top
        ends = np.arange(top + 2) if width_codes is None else np.append(0, _WIDTHS[width_codes].cumsum())
        self.starts = (ends * (top + 1) << FRACTION_BITS) // ends[-1] - 8
        """The position at which each cell begins, and then that at which the last one ends."""
        self.centres = (self.starts[:-1] + self.starts[1:] >> 1).clip(0, self.top << FRACTION_BITS)
        index_at = np.searchsorted(self.starts[1:-1], np.arange((self.top << FRACTION_BITS) + 1), side="right")
        self.index_at = index_at.astype(np.int32)
        """The index whose cell holds each position."""


def fitted_width_codes(indices: Ints, top: int) -> Ints | None:
    """Return the width codes that flatten a channel's histogram locally, or None if they would not pay."""
    # The first and the last index take the tails of the distribution, whatever their widths.
    counts = np.bincount(indices, minlength=top + 1)[1:-1] + 1
    if len(counts) < 8 * len(_SMOOTHING):
        return None
    ratios = counts / np.convolve(np.pad(counts, 3, mode="reflect"), _SMOOTHING, "valid")
    saved_bits = (counts * (np.log(ratios) - 1 + 1 / ratios)).sum() / np.log(2)
    if saved_bits < 10 * top + len(indices) / 200:
        return None
    codes: Ints = np.abs(np.pad(ratios, 1, constant_values=1)[:, None] * _PLAIN_WIDTH - _WIDTHS).argmin(axis=1)
    return codes
