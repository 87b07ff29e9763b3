"""The structure of an integer network, which works on one LoD of an octree (specification, clause 7)."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.geometry.neighbours import Window

CONTEXT = 0
"""This is the context network's key in `Networks`. It is free because leaves of one voxel need no field."""

CONTEXT_LOGIT_UNIT = 32
FIELD_LOGIT_UNIT = 256
"""These two are the integer values of a logit of 1."""
ANALYSIS_UNIT = 1024
"""This is the analysis network's value for a latent of 1. It is large, since many latents lie close to a half."""
MAX_QUALITY = 255
LARGEST_FIELD = 3
"""This is the largest leaf_size_log2 that has a field of its own."""


class Tensor(enum.IntEnum):
    """These tensors have a fixed meaning. Each has one row for each node; higher numbers are hidden features."""

    OCCUPANCY = 0
    CONDITION = 1
    DECIDED = 2
    INHERITED = 3
    LATENTS = 4
    VOXELS = 5
    REFERENCE = 6
    REFERENCE_PARTS = 7
    PARENT = 8
    CHILD = 9
    SCALES = 10
    LOGITS = 11
    ANALYSIS = 12


FIRST_HIDDEN = 16
OF_THE_REFERENCE = (Tensor.REFERENCE, Tensor.REFERENCE_PARTS)


class Tap(NamedTuple):
    """A tap is one part of a stage's input: the first channels of a tensor, at each offset of a window."""

    tensor: int
    channels: int
    radius_squared: int = 0

    @property
    def window(self) -> Window:
        return Window(self.radius_squared, causal=self.tensor == Tensor.DECIDED)

    @property
    def width(self) -> int:
        """The width is the number of inputs that the tap gives its stage."""
        return self.channels * len(self.window.offsets)


@dataclass(frozen=True, eq=False)
class Layer:
    """A layer computes clip((x @ weights + bias) >> shift, low, high), with a bias and a shift for each output."""

    weights: Ints
    bias: Ints
    shift: Ints
    low: int
    high: int

    @property
    def bound(self) -> int:
        """The bound is the largest magnitude of an output."""
        return max(-self.low, self.high)

    @property
    def gain(self) -> Floats:
        """The gain is 2^-shift, for each output."""
        return np.ldexp(1.0, -self.shift.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Stage:
    """A stage is a perceptron that turns each node's taps into that node's row of one tensor."""

    taps: tuple[Tap, ...]
    layers: tuple[Layer, ...]

    @property
    def channels(self) -> int:
        return len(self.layers[-1].bias)

    @property
    def size(self) -> int:
        """The size is the number of weights, and so of multiply-accumulates for one node."""
        return sum(layer.weights.size for layer in self.layers)


Network = Mapping[int, Stage]
"""A network maps each tensor to the stage that computes it. A stage comes after the ones that it taps."""
Networks = Mapping[int, Network]
"""This holds the context network at `CONTEXT`, and each field at the log2 of its leaves' side."""


class _HasTaps(Protocol):
    @property
    def taps(self) -> tuple[Tap, ...]: ...


def depends_on(network: Mapping[int, _HasTaps], name: int, source: int) -> bool:
    """Tell whether a tensor is `source`, or taps it directly or through other stages."""
    reached = {source}
    for computed, stage in network.items():
        if any(tap.tensor in reached for tap in stage.taps):
            reached.add(computed)
    return name in reached


def decoder_stages(network: Network) -> Network:
    """Return the network without the analysis stages, which see the source's voxels and run only in an encoder."""
    return {name: stage for name, stage in network.items() if not depends_on(network, name, Tensor.VOXELS)}


def decoder_weights(networks: Networks) -> int:
    """Return the number of weights that a decoder uses of a slice's networks, which a level limits."""
    return sum(stage.size for network in networks.values() for stage in decoder_stages(network).values())


def context_condition(height: int, leaf_size_log2: int, latent_quality: int | None) -> Ints:
    """Return the context network's CONDITION for an LoD whose nodes are 2^height voxels wide."""
    heights = np.equal([0, 1, 2, 3, leaf_size_log2, leaf_size_log2 + 1], height)
    return np.concatenate([heights, field_condition(latent_quality)], dtype=np.int16)


def field_condition(latent_quality: int | None) -> Ints:
    """Return a field's CONDITION. A `latent_quality` of None means that no latents are sent."""
    return np.array([0, 0] if latent_quality is None else [1, latent_quality], np.int16)
