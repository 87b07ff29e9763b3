"""The parts of a radiance field that also run without torch. `xp` is numpy or torch, as the arrays are."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tmnf.arrays import Floats
from tmnf.render.march import CHANNELS

DIRECTION_FREQUENCIES = 2
WIDTHS = (CHANNELS - 1 + 3 + 6 * DIRECTION_FREQUENCIES, 16, 16, 3)
"""Of the view-dependent network: the accumulated channels and the encoded direction, two hidden layers, a colour."""


@functools.cache
def _waves(frequencies: int) -> tuple[Floats, Floats]:
    scales = np.kron(np.pi * 2.0 ** np.arange(frequencies).repeat(2), np.eye(3))
    return scales.astype(np.float32), np.tile(np.array([0, np.pi / 2], np.float32).repeat(3), frequencies)


def encode(points: Any, frequencies: int, xp: Any) -> list[Any]:
    """The positional encoding, in two parts: p itself, and sin(2^k pi p) then cos(2^k pi p) for each k."""
    scales, phases = (xp.asarray(array, device=points.device) for array in _waves(frequencies))
    return [points, xp.sin(points @ scales + phases)]


def deferred_colour(layers: Sequence[Any], sums: Any, directions: Any, xp: Any) -> Any:
    """The diffuse colour plus the view-dependent one, both times the opacity. A layer's last row is its bias."""
    x = xp.concatenate([sums[:, 1:], *encode(directions, DIRECTION_FREQUENCIES, xp)], axis=1)
    for layer in layers[:-1]:
        x = (x @ layer[:-1] + layer[-1]).clip(0, None)
    return sums[:, 1:4] + sums[:, :1] * (x @ layers[-1][:-1] + layers[-1][-1])
