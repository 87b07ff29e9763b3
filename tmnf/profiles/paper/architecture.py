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
"""The integer value of 1, in a weight and in a feature."""
STEPS_PER_UNIT = 16
"""y is quantised in steps of 1/16."""
_GDN_GAMMA = 20  # its square is about 0.1
_HEAD_BIAS = -2 * UNIT  # most voxels are empty, and y would pay dearly for a value this far from the rest


class Parameter(NamedTuple):
    """A kernel is x, y, z, input channel, output channel."""

    name: str
    shape: tuple[int, ...]
    stage: int
    """It is needed from this upsampling on."""


@dataclass(frozen=True)
class Architecture:
    """Each stage doubles the side of the cube and has one entry of `widths`."""

    latent_size_log2: int
    latent_channels: int
    widths: tuple[int, ...]

    @classmethod
    def of(cls, described: Generator) -> "Architecture":
        return cls(described.latent_size_log2, described.latent_channels, described.channels)

    @property
    def latent_shape(self) -> tuple[int, int, int, int]:
        side = 1 << self.latent_size_log2
        return side, side, side, self.latent_channels

    @property
    def cube_size_log2(self) -> int:
        return self.latent_size_log2 + len(self.widths)

    def is_fine(self, stage: int) -> bool:
        """The last two stages upsample without padding, and trim the result with a 4^3 convolution."""
        return stage >= len(self.widths) - 2

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """In the order of y."""
        found, inputs = [], self.latent_channels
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
        """One value for each weight, in the order of y, as named arrays."""
        ends = np.cumsum([math.prod(parameter.shape) for parameter in self.parameters])
        parts = zip(self.parameters, np.split(values, ends[:-1]), strict=True)
        return {parameter.name: part.reshape(parameter.shape) for parameter, part in parts}

    def initial_weights(self) -> Ints:
        """p: Kaiming-uniform kernels within 1 / sqrt(fan-in), and an inverse GDN near the identity."""
        flat = np.zeros(self.parameter_count, np.int64)
        named, random = self.split(flat), self.split(hashes(self.parameter_count))
        for name, values in named.items():
            if values.ndim == 5:
                bound = math.isqrt(UNIT**2 // values[..., 0].size)
                values[...] = (random[name] * (2 * bound + 1) >> 32) - bound
        named["gamma"][...], named["beta"][...] = _GDN_GAMMA * np.eye(self.widths[0], dtype=int), UNIT
        named["head_bias"][...] = _HEAD_BIAS
        return flat


@functools.cache
def blocked_kernel(shape: tuple[int, ...], transposed: bool) -> Ints:
    """Where a kernel's weights go when each 2^3 block of outputs is computed at once.

    With a few channels a convolution wastes most of a vector unit; a block gives it eight times as many. The result
    is window x, y, z, input channel, (block x, y, z, output channel), and holds indices into the flat kernel, with
    one past its end for a zero. Along an axis, block j reads from input j - 2 on if `transposed`, else from 2j on.
    """
    side = shape[0]
    window, phase = np.arange(3 if transposed else side + 1)[:, None], np.arange(2)
    taps = phase + 4 - 2 * window if transposed else window - phase
    taps[(taps < 0) | (taps >= side)] = side
    flat = np.arange(math.prod(shape)).reshape(shape)
    padded = np.pad(flat, [(0, 1)] * 3 + [(0, 0)] * 2, constant_values=flat.size)
    picked: Ints = padded.take(taps, axis=2).take(taps, axis=1).take(taps, axis=0)
    return picked.transpose(0, 2, 4, 6, 1, 3, 5, 7).reshape(*[len(taps)] * 3, shape[3], -1)
