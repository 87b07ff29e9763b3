"""This module has the parts of a radiance field that also run without torch.

`xp` is numpy or torch, whichever the arrays belong to.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tmnf.arrays import Floats
from tmnf.render.march import CHANNELS

DIRECTION_FREQUENCIES = 2
WIDTHS = (CHANNELS - 1 + 3 + 6 * DIRECTION_FREQUENCIES, 16, 16, 3)
"""The view-dependent network takes a ray's sums and its encoded direction through two hidden layers to a colour."""


@functools.cache
def _scales_and_phases(frequencies: int) -> tuple[Floats, Floats]:
    scales = np.kron(np.pi * 2.0 ** np.arange(frequencies).repeat(2), np.eye(3))
    return scales.astype(np.float32), np.tile(np.array([0, np.pi / 2], np.float32).repeat(3), frequencies)


def encode(points: Any, frequencies: int, xp: Any) -> list[Any]:
    """Give the positional encoding in two parts: p itself, and sin(2^k pi p) then cos(2^k pi p) for each k."""
    scales, phases = (xp.asarray(array, device=points.device) for array in _scales_and_phases(frequencies))
    return [points, xp.sin(points @ scales + phases)]


def deferred_colour(layers: Sequence[Any], sums: Any, directions: Any, xp: Any) -> Any:
    """Add the view-dependent colour to the diffuse one, both times the opacity. A layer's last row is its bias."""
    x = xp.concatenate([sums[:, 1:], *encode(directions, DIRECTION_FREQUENCIES, xp)], axis=1)
    for layer in layers[:-1]:
        x = (x @ layer[:-1] + layer[-1]).clip(0, None)
    return sums[:, 1:4] + sums[:, :1] * (x @ layers[-1][:-1] + layers[-1][-1])
