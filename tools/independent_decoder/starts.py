"""The trained starts (clause 7 of the sweep mode), and the functions that their inputs share (its clause 2.1)."""

from itertools import pairwise
from math import isqrt
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from independent_decoder.conventions import Integers, clip
from independent_decoder.descriptors import Reader
from independent_decoder.exact.conventions import bound, log
from independent_decoder.exact.perceptron import Perceptron

PRIOR_FOLDER = Path(__file__).resolve().parents[2] / "tmnf" / "priors"
STARTS = {
    "rings": (2000, [(53, 64, 48, 31), (47, 48, 32, 24), (21, 16, 16, 12)]),
    "pulses": (2500, [(34, 64, 48, 26), (35, 64, 48, 27), (38, 48, 32, 24)]),
    "sparse": (2500, [(121, 80, 48, 52)]),
}


def started(name: str) -> list[Perceptron]:
    """The perceptrons of a start."""
    base, shapes = STARTS[name]
    r = Reader((PRIOR_FOLDER / f"{name}.tmnw").read_bytes(), name, "7 of the sweep mode", "7 of the sweep mode")
    return [
        Perceptron(
            [4096 * r.a("weight", "s16", o * i).reshape(o, i) for i, o in pairwise(shape)],
            lambda step, n: (base * min(step, 8) * isqrt(n)) // 128,
        )
        for shape in shapes
    ]


def exp(j: Integers) -> Integers:
    """Exp(j)."""
    return np.asarray(((16 + (j & 15)) << (j >> 4)) >> 4)


def squash(v: ArrayLike, u: ArrayLike) -> Integers:
    """Squash(v, u)."""
    q = clip(-8191, 8191, (32 * np.asarray(v)) // np.asarray(u))
    return bound(np.sign(q) * (log(np.abs(q) + 16) - 64))
