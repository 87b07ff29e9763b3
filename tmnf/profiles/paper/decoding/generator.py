"""The paper profile's cube generator in exact integer arithmetic (specification, clause 10.4).

The axes of the features are channel, cube, x, y and z. A convolution gives its output as *blocks*, the space-to-depth
layout: each side is halved, and each channel becomes eight, one for each place in a block of 2^3.
"""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tmnf.arrays import Floats, Ints
from tmnf.geometry.neighbours import raster_order
from tmnf.networks.integer import exact_type
from tmnf.networks.network import FIELD_LOGIT_UNIT
from tmnf.profiles.paper.architecture import STEPS_PER_UNIT, UNIT, Architecture, blocked_kernel

_LIMIT = 32767
_BATCH_VOXELS = 1 << 16
_PATCH_VALUES = 1 << 17
"""This many inputs are unfolded for one matrix product, which is few enough to stay in the cache."""


class _Convolution:
    """This is one integer convolution, run as a matrix product over a window of 3^3.

    A transposed convolution reads plain features, and any other reads blocks.
    """

    def __init__(self, weights: dict[str, Ints], name: str, output_unit: int = UNIT, low: int = 0) -> None:
        kernel = weights[name]
        transposed = name.startswith("up")
        blocked = np.append(kernel, 0).take(blocked_kernel(kernel.shape, transposed))
        # Each input of the product has an offset in the window, and a channel.
        *place, channel = np.indices(blocked.shape[:4]).reshape(4, -1)
        self._offsets = np.stack(place, axis=1)
        self._channels = channel
        if not transposed:
            self._offsets, within = np.divmod(self._offsets + (name == "head"), 2)  # the head pads by half a block
            self._channels = within @ (4, 2, 1) * kernel.shape[3] + channel
        matrix = blocked.reshape(len(channel), -1).T
        divisor = UNIT**2 // output_unit
        bias = np.tile(weights[f"{name}_bias"], 8) * UNIT + divisor // 2
        self._gains = np.stack([matrix.clip(min=0).sum(axis=1), -matrix.clip(max=0).sum(axis=1)])
        self._bias_bound = np.abs(bias)
        self._low = low
        self._matrix = (matrix / divisor).astype(np.float32)
        self._bias = (bias / divisor).astype(np.float32)

    def __call__(self, x: Floats, padding: int) -> Floats:
        channels, cubes = x.shape[:2]
        side = x.shape[2] + 2 * padding
        inside = slice(padding, side - padding)
        count = (side - 2) * side * side
        padded = np.zeros((channels, cubes, side + 1, side, side), np.float32)
        padded[:, :, inside, inside, inside] = x
        # No partial sum exceeds that of the positive terms, or of the negative ones.
        one_sided = self._gains * float(padded.max()) - self._gains[::-1] * float(padded.min())
        dtype = exact_type((one_sided + self._bias_bound).max())
        # In a flattened cube an offset is a shift of the whole row, so unfolding copies long runs. Windows that cross
        # an edge give values of no meaning, which are cut off at the end.
        shifted = sliding_window_view(padded.reshape(channels, cubes, -1).astype(dtype, copy=False), count, axis=2)
        shifts = self._offsets @ (side * side, side, 1)
        matrix = self._matrix.astype(dtype, copy=False)
        y = np.empty((len(matrix), cubes, count), dtype)
        step = max(64, _PATCH_VALUES // len(shifts))
        for cube, first in itertools.product(range(cubes), range(0, count, step)):
            part = slice(first, first + step)
            np.matmul(matrix, shifted[self._channels, cube, shifts, part], out=y[:, cube, part])
        y += self._bias[:, None, None]
        np.floor(y, out=y).clip(self._low, _LIMIT, out=y)
        return y.reshape(-1, cubes, side - 2, side, side)[..., :-2, :-2]


def _unblock(blocks: Floats) -> Floats:
    """Turn blocks back into plain features (depth to space)."""
    cubes, half = blocks.shape[1:3]
    places = blocks.reshape(2, 2, 2, -1, cubes, half, half, half)
    plain = np.empty((len(blocks) // 8, cubes, 2 * half, 2 * half, 2 * half), np.float32)
    for dx, dy, dz in np.ndindex(2, 2, 2):
        plain[:, :, dx::2, dy::2, dz::2] = places[dx, dy, dz]
    return plain


def _inverse_gdn(x: Floats, gamma: Ints, beta: Ints) -> Floats:
    """Apply the inverse of generalised divisive normalisation, with an exact integer square root."""
    values = np.moveaxis(x, 0, -1).astype(np.int64)
    norm = values**2 @ gamma**2 + (beta * UNIT) ** 2
    root = np.sqrt(norm).astype(np.int64)
    root -= root * root > norm  # the float root of a 60-bit number may be one too high, or too low
    root += (root + 1) ** 2 <= norm
    scaled: Floats = ((values * root + UNIT**2 // 2) // UNIT**2).clip(-_LIMIT, _LIMIT).astype(np.float32)
    return np.moveaxis(scaled, -1, 0)


class CubeGenerator:
    """A cube generator turns the latents of a cube into its voxels' logits, with the weights w = p + y."""

    def __init__(self, shape: Architecture, y: Ints, init_separation: bool) -> None:
        weights = shape.split(shape.initial_weights() * init_separation + y.astype(np.int64) * (UNIT // STEPS_PER_UNIT))
        self.shape = shape
        self.weights = weights
        stages = range(len(shape.widths))
        self._ups = [_Convolution(weights, f"up{stage}", low=0 if stage else -_LIMIT) for stage in stages]
        self._trims = {stage: _Convolution(weights, f"trim{stage}") for stage in stages if shape.is_fine(stage)}
        self._head = _Convolution(weights, "head", FIELD_LOGIT_UNIT, -_LIMIT)

    @property
    def batch_cubes(self) -> int:
        """This many cubes make a batch of moderate memory."""
        return max(1, _BATCH_VOXELS >> 3 * self.shape.cube_size_log2)

    def __call__(self, z: Ints) -> Floats:
        """Return each cube's logits in Morton order, from its latents."""
        latents = np.moveaxis(z, -1, 0).astype(np.float32) * UNIT
        blocks = self._ups[0](latents, padding=1)
        for stage, up in enumerate(self._ups[1:], 1):
            x = _unblock(blocks)
            if stage == 1:
                x = _inverse_gdn(x, self.weights["gamma"], self.weights["beta"])
            # A fine stage's blocks hold one more row than the 2n + 3 that are defined; no window of the trim reads it.
            blocks = self._trims[stage](up(x, padding=2), padding=0) if stage in self._trims else up(x, padding=1)
        logits = self._head(blocks, padding=1).reshape(8, len(z), -1)
        return np.moveaxis(logits.take(raster_order(self.shape.cube_size_log2 - 1), axis=2), 0, -1).reshape(len(z), -1)
