"""Between samples and the values that are coded: 20-bit BT.709 luma and chroma (specification, clause A.9)."""

import numpy as np

from tmnf.arrays import Floats, Ints

VALUE_BITS = 20
VALUE_LIMIT = (1 << VALUE_BITS) - 1
"""Values are centred on 0, so this leaves room for twice the samples' range."""
CHROMA_UNIT = 16
_MIDDLE = 1 << VALUE_BITS - 1
_MATRIX_BITS = 16
_TO_RGB = np.array([[65536, 0, 103206], [65536, -12276, -30679], [65536, 121609, 0]])


def to_values(samples: Ints, bit_depth: int, chroma_gain: int) -> Floats:
    """Three rows of values. Those of chroma are 0 for a single channel."""
    scaled = np.ldexp(samples.T.astype(np.float64), VALUE_BITS - bit_depth) - _MIDDLE
    if len(scaled) == 1:
        return np.pad(scaled, ((0, 2), (0, 0)))
    values: Floats = np.linalg.inv(_TO_RGB / (1 << _MATRIX_BITS)) @ scaled
    values[1:] *= chroma_gain / CHROMA_UNIT
    return values


def to_samples(values: Ints, channels: int, bit_depth: int, chroma_gain: int) -> Ints:
    """One row of samples for each voxel, in the narrowest unsigned type."""
    luma = values[0].astype(np.int64) + _MIDDLE
    blue, red = values[1:] * CHROMA_UNIT // chroma_gain
    shift = _MATRIX_BITS + VALUE_BITS - bit_depth
    samples = np.empty((len(luma), channels), np.uint8 if bit_depth <= 8 else np.uint16)
    for channel, row in enumerate(_TO_RGB[:channels]):
        scaled = row[0] * luma + row[1] * blue + row[2] * red + (1 << shift - 1)
        samples[:, channel] = (scaled >> shift).clip(0, (1 << bit_depth) - 1)
    return samples
