"""Integer arithmetic and tables for mixtures of logistics (docs/attributes-exact.md, clause 2).

Large arrays hold their integers as floats, for the speed of BLAS and SIMD. Each use states the bound that keeps it
exact: 2^24 for float32 and 2^53 for float64. Scaling by a power of two never rounds.
"""

import functools
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Floats, Ints

FRACTION_BITS = 4
"""Positions, residuals and spreads are in units of 1/16 of an index."""
MAX_LOGIT = 3072
"""Logits and code lengths are in units of 1/256 nat, so the tables reach 12 nats."""
SIGMOID_ONE = (1 << 24) - 64
"""This leaves enough of the range coder's total to give every bin a frequency."""
MIN_SHARPNESS, MAX_SHARPNESS = 80, 400
"""A logistic of sharpness j has a scale of about 2^(20 - j / 16)."""
_ONE = 1 << 31


def clipped(values: Array, low: int, high: int) -> Array:
    """Clip in place. The method `clip` spends longer on its arguments than on a small array."""
    np.maximum(values, low, out=values)
    np.minimum(values, high, out=values)
    return values


def rounded(values: Floats, low: int, high: int) -> Floats:
    """Round to the nearest integers, ties to even, and clip, in place."""
    return np.rint(values, out=values).clip(low, high, out=values)


def log_of(values: Array) -> Ints:
    """Return about 16 log2 of integers from 1 to 2^53: the exponent and the first four bits of the fraction."""
    return (values.astype(np.float64).view(np.int64) >> 48) - 16 * 1023


def power_of(logs: Ints) -> Ints:
    """Return the least integer that has each `log_of`, from 64 up."""
    return 16 + (logs & 15) << (logs >> 4) - 4


_LARGEST_RATIO = 8191
_RATIOS = np.arange(-_LARGEST_RATIO, _LARGEST_RATIO + 1)
_COMPANDED = (np.sign(_RATIOS) * np.minimum(log_of(np.abs(_RATIOS) + 16) - 64, 127)).astype(np.float32)


def companded_ratios(ratios: Ints) -> Floats:
    """Return inputs for a perceptron, which are the ratios themselves up to 16, and then grow by 16 an octave."""
    return _COMPANDED.take(ratios + _LARGEST_RATIO, mode="clip")


def ratios_of(lengths: Ints, unit: Ints | int) -> Floats:
    """Return 32 x lengths / unit, rounded down. A float division is quicker, and exact for lengths below 2^47."""
    ratios: Floats = lengths / (unit / 32)
    return np.floor(ratios, out=ratios)


def companded(lengths: Ints, unit: Ints | int) -> Floats:
    """Return lengths as inputs, with the most precision below `unit`."""
    return companded_ratios(ratios_of(lengths, unit).astype(np.intp))


def _decay(exponents: Ints) -> Ints:
    """Return about 2^31 exp(-x / 2^21), as the 1024th power of 1 - x / 2^31."""
    powers = _ONE - exponents
    for _ in range(10):
        powers = powers * powers >> 31
    return powers


@dataclass(frozen=True, eq=False)
class Tables:
    """The functions of the logistic distribution. The last three are by sharpness, with d for 1 / scale."""

    decay: Ints
    """exp(-x), for x from 0 to MAX_LOGIT."""
    sigmoid: Ints
    """1 / (1 + exp(-x)), for x from -MAX_LOGIT to MAX_LOGIT."""
    softplus: Ints
    """log(1 + exp(-x)), for x from 0 to MAX_LOGIT."""
    inverse_scale: Ints
    """d, in units of 2^-24."""
    width_cost: Ints
    """-log(1 - exp(-d)), the part of a value's code length that does not depend on the value."""
    width_slope: Ints
    """d / (exp(d) - 1), the derivative of that by the logarithm of the scale."""


@functools.cache
def tables() -> Tables:
    """Return the tables, which are built on first use."""
    decay = _decay(np.arange(MAX_LOGIT + 1) << 13)

    def code_length(probabilities: Ints) -> Ints:
        return np.searchsorted(-decay[1:], -probabilities, side="right")

    unlikely = SIGMOID_ONE * decay // (_ONE + decay)
    sharpness = np.arange(MAX_SHARPNESS + 1).clip(MIN_SHARPNESS)
    inverse_scale = power_of(sharpness + 64)
    beyond = _decay(inverse_scale >> 3)
    return Tables(
        decay=decay,
        sigmoid=np.concatenate([unlikely[:0:-1], SIGMOID_ONE - unlikely]),
        softplus=code_length(_ONE * _ONE // (_ONE + decay)),
        inverse_scale=inverse_scale,
        width_cost=code_length(_ONE - beyond),
        width_slope=inverse_scale * beyond // (_ONE - beyond) >> 16,
    )


def softmax(logits: Ints) -> Ints:
    """Return weights in units of 2^-16."""
    odds = tables().decay.take(logits.max(axis=0) - logits, mode="clip")
    weights: Ints = (odds << 16) // odds.sum(axis=0)
    return weights


def edge_costs(edges: Ints) -> Ints:
    """Return a logistic's code length for a cell, less its `width_cost`. `edges` has the upper and the lower logits.

    sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), which keeps its precision at any scale.
    """
    near = tables().softplus.take(np.abs(edges), mode="clip")
    costs: Ints = near[0] + near[1] - np.minimum(edges[0], 0) + np.maximum(edges[1], 0)
    return costs


def edge_slopes(edges: Ints) -> tuple[Ints, Ints]:
    """Return how fast `edge_costs` falls: by mean / scale in units of 2^-24, and by log scale in units of 2^-8."""
    sigmoids = tables().sigmoid.take(edges + MAX_LOGIT, mode="clip")
    above = SIGMOID_ONE - sigmoids[0]
    below = sigmoids[1]
    return below - above, edges[1] * below - edges[0] * above >> 24
