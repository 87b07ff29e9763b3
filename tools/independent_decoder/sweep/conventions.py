"""Angles (clause 2.2), and what a context hands to a stage (clause 2.3)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from independent_decoder.conventions import Integers
from independent_decoder.exact.conventions import log

SINES = np.array([round(2**24 * math.sin(math.pi * i / 8192)) for i in range(16385)])
ARCS = np.array([round(2**31 * math.atan(i / 4096) / math.pi) for i in range(4097)])


def _between(table: Integers, p: Integers) -> Integers:
    i = p >> 18
    value: Integers = table[i] + (((table[i + 1] - table[i]) * (p % 2**18)) >> 18)
    return value


def sin(a: Integers) -> Integers:
    """Sin(a)."""
    return _between(SINES, a % 2**32)


def cos(a: Integers) -> Integers:
    """Cos(a)."""
    return sin(a + 2**30)


def angle(x: Integers, y: Integers) -> Integers:
    """Angle(x, y)."""
    small, large = np.sort(np.abs([x, y]), axis=0)
    a = _between(ARCS, (small << 30) // (large + 1))
    a = np.where(abs(y) > abs(x), 2**30 - a, a)
    a = np.where(x < 0, 2**31 - a, a)
    return np.where(y < 0, -a, a)


def size(values: list[Integers], f: int) -> Integers:
    """Size(values, f)."""
    mean: Integers = np.sum([log(abs(v) + f) for v in values], axis=0) // len(values)
    return np.minimum(mean, 416)


@dataclass(frozen=True)
class Forecast:
    """A forecast. Each list has an array with a value for each lane, or one number for them all."""

    log_spread: Integers
    terms: list[Integers]
    anchors: list[Integers]
    others: list[ArrayLike]


DecodeStage = Callable[[int, Forecast, ArrayLike], Integers]
"""From the stage, its forecast and the Signs, this gives the numbers."""
