"""The shape of the paper profile's cube generator, and its pseudo-random weights p (specification, clause 10)."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Ints
from tmnf.bitstream.syntax import Generator
from tmnf.bitstream.tables import hashes

UNIT = 64
"""This is the integer value of 1, in a weight and in a feature."""
STEPS_PER_UNIT = 16
"""y is quantised in steps of 1/16."""
_GDN_GAMMA = 20  # its square is about 0.1
_HEAD_BIAS = -2 * UNIT  # most voxels are empty, and sending so large a bias in y would cost many bits


class Parameter(NamedTuple):
    """A parameter is one named array of weights. A kernel's axes are x, y, z, input channel and output channel."""

    name: str
    shape: tuple[int, ...]
    stage: int
    """This is the upsampling stage that the parameter belongs to."""


@dataclass(frozen=True)
class Architecture:
    """An architecture is a cube generator's shape. Each stage doubles the cube's side, and has an entry of `widths`."""

    latent_size_log2: int
    latent_channels: int
    widths: tuple[int, ...]

    @classmethod
    def of(cls, described: Generator) -> Architecture:
        return cls(described.latent_size_log2, described.latent_channels, described.channels)

    @property
    def latent_shape(self) -> tuple[int, int, int, int]:
        side = 1 << self.latent_size_log2
        return side, side, side, self.latent_channels

    @property
    def cube_size_log2(self) -> int:
        return self.latent_size_log2 + len(self.widths)

    def is_fine(self, stage: int) -> bool:
        """Tell whether a stage is one of the last two, which upsample without padding and trim by a 4^3 convolution."""
        return stage >= len(self.widths) - 2

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """These are the generator's parameters, in the order in which y holds them."""
        found = []
        inputs = self.latent_channels
        for stage, width in enumerate(self.widths):
            shapes = {f"up{stage}": (5, 5, 5, inputs, width), f"up{stage}_bias": (width,)}
            if stage == 0:
                shapes |= {"gamma": (width, width), "beta": (width,)}
            if self.is_fine(stage):
                shapes |= {f"trim{stage}": (4, 4, 4, width, width), f"trim{stage}_bias": (width,)}
            if stage == len(self.widths) - 1:
                shapes |= {"head": (3, 3, 3, width, 1), "head_bias": (1,)}
            found += [Parameter(name, shape, stage) for name, shape in shapes.items()]
            inputs = width
        return tuple(found)

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(parameter.shape) for parameter in self.parameters)

    def split(self, values: Ints) -> dict[str, Ints]:
        """Cut one value for each weight, in the order of y, into named arrays that are views of `values`."""
        ends = np.cumsum([math.prod(parameter.shape) for parameter in self.parameters])
        parts = zip(self.parameters, np.split(values, ends[:-1]), strict=True)
        return {parameter.name: part.reshape(parameter.shape) for parameter, part in parts}

    def initial_weights(self) -> Ints:
        """Return p: Kaiming-uniform kernels within 1 / sqrt(fan-in), and an inverse GDN near the identity."""
        flat = np.zeros(self.parameter_count, np.int64)
        named = self.split(flat)
        random = self.split(hashes(self.parameter_count))
        for name, values in named.items():
            if values.ndim == 5:
                bound = math.isqrt(UNIT**2 // values[..., 0].size)
                values[...] = (random[name] * (2 * bound + 1) >> 32) - bound
        named["gamma"][...] = _GDN_GAMMA * np.eye(self.widths[0], dtype=int)
        named["beta"][...] = UNIT
        named["head_bias"][...] = _HEAD_BIAS
        return flat


@functools.cache
def blocked_kernel(shape: tuple[int, ...], transposed: bool) -> Ints:
    """Return where a kernel's weights go when each 2^3 block of outputs is computed at once.

    With a few channels a convolution wastes most of a vector unit; a block gives it eight times as many. The result
    holds indices into the flat kernel, with one past its end for a zero. Its axes are the window's x, y and z, the
    input channel, and one that joins the block's x, y and z with the output channel. Along an axis, block j reads from
    input j - 2 on if `transposed`, and otherwise from 2j on.
    """
    side = shape[0]
    window = np.arange(3 if transposed else side + 1)[:, None]
    phase = np.arange(2)
    taps = phase + 4 - 2 * window if transposed else window - phase
    taps[(taps < 0) | (taps >= side)] = side
    flat = np.arange(math.prod(shape)).reshape(shape)
    padded = np.pad(flat, [(0, 1)] * 3 + [(0, 0)] * 2, constant_values=flat.size)
    picked: Ints = padded.take(taps, axis=2).take(taps, axis=1).take(taps, axis=0)
    return picked.transpose(0, 2, 4, 6, 1, 3, 5, 7).reshape(*[len(taps)] * 3, shape[3], -1)
