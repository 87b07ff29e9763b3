"""Turning an attribute's values into the unsigned samples of up to 16 bits that the models code."""

import math
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.attributes.kinds import Attribute

MAX_BIT_DEPTH = 16
USUAL_RANGE = (0.01, 0.99)
_QP_PER_OCTAVE = 6


class Ramp(NamedTuple):
    """A ramp maps values to samples for lossy coding: value = low + step x sample."""

    bit_depth: int
    low: float = 0.0
    step: float = 1.0
    qp_offset: float = 0.0
    """This refines the quantiser where a few bright returns set a range that the others do not fill."""

    @classmethod
    def of(cls, attribute: Attribute, values: Array) -> Ramp:
        """Return the ramp for all of a frame's values, which are finite."""
        low, high = float(values.min()), float(values.max())
        if values.dtype.kind != "f" and low >= 0 and high < 1 << MAX_BIT_DEPTH:
            # Files with 16-bit fields often hold 8-bit colour in them.
            colour_bits = 8 if high < 256 else MAX_BIT_DEPTH
            ramp = cls(colour_bits if attribute.kind == "colour" else max(int(high).bit_length(), 1))
        elif attribute.kind == "colour" and low >= 0 and high <= 1:
            ramp = cls(8, step=1 / 255)
        elif attribute.kind == "colour" and low >= 0 and high <= 255 and np.array_equal(values, np.rint(values)):
            ramp = cls(8)
        else:
            ramp = cls(MAX_BIT_DEPTH, low, (high - low) / ((1 << MAX_BIT_DEPTH) - 1) or 1.0)
        if attribute.kind == "colour":
            return ramp
        bottom, top = np.quantile(ramp.samples(values), USUAL_RANGE)
        return ramp._replace(qp_offset=_QP_PER_OCTAVE * math.log2((top - bottom + 1) / (1 << ramp.bit_depth)))

    @property
    def is_identity(self) -> bool:
        return (self.low, self.step) == (0, 1)

    def samples(self, values: Array) -> Floats:
        """Return the values in samples, without rounding."""
        return (values.astype(np.float64) - self.low) / self.step

    def rounded(self, samples: Floats) -> Array:
        return np.rint(samples).clip(0, (1 << self.bit_depth) - 1).astype(np.uint16)
