"""Simulated errors of motion compensation: small smooth displacements, much larger in some places than in others."""

import functools

import numpy as np
from scipy.ndimage import gaussian_filter

from tmnf.arrays import Floats, Ints

_SIDE = 64
_DEVIATIONS = {0: (0.08, 0.6), 1: (0.1, 0.6), 2: (0.12, 0.8), 3: (0.2, 1.3)}
"""These are the ranges of the error's deviation in voxels, by leaf_size_log2. Lower rates send coarser motion."""


@functools.cache
def _texture(blur: float) -> Floats:
    """Return periodic smooth noise with three channels of unit variance, and a row for each cell."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(*[_SIDE] * 3, 3)), (blur, blur, blur, 0), mode="wrap")
    texture: Floats = (noise / noise.std()).astype(np.float32).reshape(-1, 3)
    return texture


def _noise(points: Ints, blur: float, cell_log2: int, rng: np.random.Generator) -> Floats:
    """Return the noise texture at each point, under a random shift."""
    x, y, z = (
        (column >> cell_log2) + start & _SIDE - 1
        for column, start in zip(points.T, rng.integers(_SIDE, size=3), strict=True)
    )
    noise: Floats = _texture(blur).take((x * _SIDE + y) * _SIDE + z, axis=0)
    return noise


def draw_motion_error(points: Ints, leaf_size_log2: int, rng: np.random.Generator) -> Floats:
    """Return a random error of motion compensation for each point, in voxels."""
    deviation = float(np.exp(rng.uniform(*np.log(_DEVIATIONS[leaf_size_log2]))))
    error = _noise(points, 4, 2, rng)
    error += _noise(points, 2, 1, rng) * np.float32(rng.uniform(0.2, 0.9))
    error *= deviation * np.exp(0.7 * _noise(points, 4, 3, rng)[:, :1])
    return error
