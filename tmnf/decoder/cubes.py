"""The paper profile's cube generator in exact integer arithmetic (specification, clause 10.4)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tmnf.arrays import Floats, Ints
from tmnf.model.cubes import STEPS_PER_UNIT, UNIT, Architecture, blocked_kernel
from tmnf.model.grid import raster_order
from tmnf.model.network import FIELD_LOGIT_UNIT, exact_type

_LIMIT = 32767
_BATCH_VOXELS = 1 << 16
_PATCH_VALUES = 1 << 17
"""Inputs that are unfolded for one matrix product: few enough to stay in the cache."""


class _Convolution:
    """Gives each 2^3 block of outputs as one row of a matrix product."""

    def __init__(self, weights: dict[str, Ints], name: str, output_unit: int = UNIT, low: int = 0) -> None:
        kernel, self._low = weights[name], low
        self._transposed = name.startswith("up")
        blocked = np.append(kernel, 0).take(blocked_kernel(kernel.shape, self._transposed))
        matrix, divisor = blocked.reshape(-1, blocked.shape[-1]), UNIT**2 // output_unit
        bias = np.tile(weights[f"{name}_bias"], 8) * UNIT + divisor // 2
        self._window, self._sums, self._bias_bound = len(blocked), np.abs(matrix).sum(axis=0), np.abs(bias)
        self._matrix, self._bias = (matrix / divisor).astype(np.float32), (bias / divisor).astype(np.float32)

    def __call__(self, x: Floats, padding: int) -> Floats:
        kind = exact_type((self._sums * float(max(x.max(), -x.min())) + self._bias_bound).max())
        x = np.pad(x.astype(kind, copy=False), [(0, 0), *[(padding, padding)] * 3, (0, 0)])
        step, matrix = 1 if self._transposed else 2, self._matrix.astype(kind, copy=False)
        windows = sliding_window_view(x, (self._window,) * 3, axis=(1, 2, 3))[:, ::step, ::step, ::step]
        cubes, side = windows.shape[:2]
        windows = np.moveaxis(windows, 4, -1)
        y = np.empty((cubes, side, side * side, matrix.shape[1]), kind)
        slab = max(1, _PATCH_VALUES // (side * side * len(matrix)))
        for cube in range(cubes):
            for first in range(0, side, slab):
                patches = windows[cube, first : first + slab].reshape(-1, len(matrix))
                np.matmul(patches, matrix, out=y[cube, first : first + slab].reshape(len(patches), -1))
        y += self._bias
        np.floor(y, out=y).clip(self._low, _LIMIT, out=y)
        return (
            y.reshape(cubes, side, side, side, 2, 2, -1)
            .transpose(0, 1, 4, 2, 5, 3, 6)
            .reshape(cubes, *[2 * side] * 3, -1)
        )


def _inverse_gdn(x: Floats, gamma: Ints, beta: Ints) -> Floats:
    values = x.astype(np.int64)
    norm = values**2 @ gamma**2 + (beta * UNIT) ** 2
    root = np.sqrt(norm).astype(np.int64)
    root -= root * root > norm  # the float root of a 60-bit number may be one too high, or too low
    root += (root + 1) ** 2 <= norm
    scaled: Floats = ((values * root + UNIT**2 // 2) // UNIT**2).clip(-_LIMIT, _LIMIT).astype(np.float32)
    return scaled


class CubeGenerator:
    def __init__(self, shape: Architecture, y: Ints, init_separation: bool) -> None:
        self.shape = shape
        weights = shape.split(shape.initial_weights() * init_separation + y.astype(np.int64) * (UNIT // STEPS_PER_UNIT))
        self._gdn = weights["gamma"], weights["beta"]
        stages = range(len(shape.widths))
        self._ups = [_Convolution(weights, f"up{stage}", low=0 if stage else -_LIMIT) for stage in stages]
        self._trims = {stage: _Convolution(weights, f"trim{stage}") for stage in stages if shape.is_fine(stage)}
        self._head = _Convolution(weights, "head", FIELD_LOGIT_UNIT, -_LIMIT)

    @property
    def batch_cubes(self) -> int:
        return max(1, _BATCH_VOXELS >> 3 * self.shape.cube_size_log2)

    def __call__(self, z: Ints) -> Floats:
        """Each cube's logits in Morton order, from its latents."""
        x: Floats = z.astype(np.float32) * UNIT
        for stage, up in enumerate(self._ups):
            # A fine stage's blocks give one more row than the 2n + 3 that are defined; no window of the trim reads it.
            x = self._trims[stage](up(x, padding=2), padding=0) if stage in self._trims else up(x, padding=1)
            x = x if stage else _inverse_gdn(x, *self._gdn)
        return self._head(x, padding=1).reshape(len(z), -1).take(raster_order(self.shape.cube_size_log2), axis=1)
