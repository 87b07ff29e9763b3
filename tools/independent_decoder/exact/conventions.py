"""The exact model's arithmetic (clause 2.1) and tables (clause 2.2)."""

import numpy as np

from independent_decoder.conventions import Integers, clip, exponent, require

ONE = 2**24 - 64


def shall(condition: object, clause: str, reason: str) -> None:
    """Check one "shall" of the exact model, whose clause numbers are not those of the bitstream."""
    require(condition, f"{clause} of the exact model", reason)


def rounded(a: Integers, b: Integers | int) -> Integers:
    """Round(a, b), for b above 0."""
    quotient = a // b
    twice_remainder = 2 * (a - quotient * b)
    # An odd quotient goes up on a tie too.
    nearest: Integers = quotient + (twice_remainder + (quotient & 1) > b)
    return nearest


def bound(v: Integers) -> Integers:
    """Bound(v)."""
    return clip(-127, 127, v)


def log(v: Integers) -> Integers:
    """Log(v)."""
    e = exponent(v)
    return 16 * e + ((16 * v) >> e) - 16


def median(v: Integers) -> int:
    """The Median of a list."""
    return int(np.sort(v)[len(v) // 2])


def square(v: Integers) -> Integers:
    """Square(V) of each vector."""
    squares: Integers = (v * v).sum(axis=-1)
    return squares


def _power(x: Integers) -> Integers:
    p = 2**31 - x
    for _ in range(10):
        p = (p * p) >> 31
    return p


def _length(p: Integers) -> Integers:
    return 3072 - np.searchsorted(np.sort(DECAY[1:]), p).astype(np.int64)


DECAY = _power(np.arange(3073, dtype=np.int64) << 13)
UNLIKELY = (ONE * DECAY) // (2**31 + DECAY)
SOFTPLUS = _length(2**62 // (2**31 + DECAY))

# The entries below 80 only fill their places, so that a sharpness is its own index.
_J = clip(80, 400, np.arange(401))
INVERSE = (16 + (_J & 15)) << (_J >> 4)
BEYOND = _power(INVERSE >> 3)
WIDTH_COST = _length(2**31 - BEYOND)
WIDTH_SLOPE = ((INVERSE * BEYOND) // (2**31 - BEYOND)) >> 16


def logistic(v: Integers) -> Integers:
    """Logistic(v)."""
    unlikely = UNLIKELY[clip(0, 3072, np.abs(v))]
    return np.where(v < 0, unlikely, ONE - unlikely)


def softmax(logits: Integers) -> Integers:
    """Softmax(L) of each point's logits."""
    odds = DECAY[clip(0, 3072, logits.max(axis=1, keepdims=True) - logits)]
    weights: Integers = (odds << 16) // odds.sum(axis=1, keepdims=True)
    return weights
