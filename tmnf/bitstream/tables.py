"""The sigmoid and the Gaussian as integer tables (specification, clause 6)."""

import functools
import itertools

import numpy as np

from tmnf.arrays import Ints

TOTAL = 1 << 24
"""The frequencies of an alphabet sum to this."""

MAX_LOGIT = 384
SCALE_COUNT = 96
SCALES_PER_OCTAVE = 8
UNIT_SCALE = 28
"""This is the scale index of a standard deviation of 1."""
MEAN_UNIT = 256
"""This is the integer value of a mean of 1."""

_LOGIT_DECAY = 4162825044  # 2^32 exp(-1/32)
_GAUSSIAN_DECAY = 4294901760  # 2^32 exp(-1/256^2)
_GAUSSIAN_STEPS = 1536  # six deviations, in steps of 1/256
_HALF_STEPS = (92682, 84990, 77936, 71468, 65536, 60097, 55109, 50535)  # 2^(16.5 - i/8)


@functools.cache
def sigmoid_table() -> Ints:
    """Return the frequency of a 1 for each logit from -MAX_LOGIT to MAX_LOGIT. Logits are in units of 1/32."""
    odds = itertools.accumulate(range(MAX_LOGIT), lambda odds, _: odds * _LOGIT_DECAY >> 32, initial=1 << 32)
    unlikely = np.array([TOTAL * value // (value + (1 << 32)) for value in odds])
    return np.concatenate([unlikely[:0:-1], TOTAL - unlikely])


@functools.cache
def _gaussian_area() -> Ints:
    """Return the area under the Gaussian from 0 to each step, by the trapezoid rule, in arbitrary units."""
    height = 1 << 32
    ratio = (_GAUSSIAN_DECAY + (1 << 32)) >> 1
    area = [0]
    for _ in range(_GAUSSIAN_STEPS):
        following = height * ratio >> 32
        area.append(area[-1] + (height + following >> 8))
        height = following
        ratio = ratio * _GAUSSIAN_DECAY >> 32
    return np.array(area)


def gaussian_table(scale_index: int, limit: int, mean: int = 0) -> Ints:
    """Return the frequencies of the symbols from -limit to limit, of which the first and last hold the tails.

    The standard deviation is 2^((scale_index - 28) / 8).
    """
    area = _gaussian_area()
    octave, fraction = divmod(scale_index, SCALES_PER_OCTAVE)
    edges = np.arange(-limit, limit) * MEAN_UNIT + MEAN_UNIT // 2 - mean
    steps = np.minimum(np.abs(edges) * _HALF_STEPS[fraction] >> octave + 13, _GAUSSIAN_STEPS)
    areas = np.diff(np.sign(edges) * area[steps], prepend=-area[-1], append=area[-1])
    frequencies: Ints = areas * (TOTAL - len(areas)) // (2 * area[-1]) + 1
    frequencies[limit] += TOTAL - frequencies.sum()
    return frequencies


def hashes(count: int) -> Ints:
    """Return 32 pseudo-random bits for each index below `count`, which are the same on every machine."""
    state = np.arange(1, count + 1, dtype=np.uint32)
    for _ in range(3):
        state *= np.uint32(0x9E3779B1)
        state ^= state >> np.uint32(15)
    return state.astype(np.int64)
