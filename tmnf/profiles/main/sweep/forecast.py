"""What a context says about the next coordinate of each lane of a batch (docs/sweep-mode.md, clause 2.3).

Lengths are in units of 1/256 voxel. A perceptron sees them relative to a spread, so that one set of weights serves
every voxel size.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tmnf.adaptive.arithmetic import companded_ratios, log_of, power_of, ratios_of
from tmnf.adaptive.perceptron import MAX_ACTIVATION, UNIT
from tmnf.arrays import Array, Floats, Ints

FRACTION_BITS = 8
VOXEL = 1 << FRACTION_BITS
_LIMIT = np.float32(MAX_ACTIVATION)
_MAX_LOG_SPREAD = 16 * 26


class Forecast(NamedTuple):
    """Each array has a column for each lane."""

    inputs: Floats
    terms: Floats
    """The perceptron weighs these differences to correct the anchors. They are in units of spread / 32."""
    anchors: Ints
    """Each logistic of the mixture lies near one of these positions."""
    spread: Ints


class Target(NamedTuple):
    """The coded number is one coordinate of a point, or its negative."""

    points: Ints
    axes: Ints | int
    signs: Ints | int = 1


Code = Callable[[int, Forecast, Target], Ints]
"""This writes or reads the numbers of one of a point's three stages, and returns them."""


def log_size(lengths: Ints, floor: int) -> Ints:
    """Return the mean logarithm of some rows' magnitudes, which a single jump hardly raises."""
    logs: Ints = log_of(np.abs(lengths) + floor).sum(axis=0) // len(lengths)
    return np.minimum(logs, _MAX_LOG_SPREAD)


def forecast(log_spread: Ints, terms: Ints, anchors: Sequence[Ints], others: Sequence[Array]) -> Forecast:
    """`others` are further inputs, as rows or blocks of rows."""
    spread = power_of(log_spread)
    ratios = ratios_of(terms, spread)
    own = [
        companded_ratios(ratios.astype(np.intp)),
        log_spread - 160,
        (anchors[0] + VOXEL // 2 & VOXEL - 1) - VOXEL // 2 >> 1,
        np.full(len(spread), UNIT),
    ]
    inputs = np.vstack([*own, *others], dtype=np.float32)
    inputs.clip(-_LIMIT, _LIMIT, out=inputs)
    return Forecast(inputs, ratios.astype(np.float32).clip(-_LIMIT, _LIMIT), np.array(anchors), spread)
