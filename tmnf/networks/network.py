"""The structure of an integer network, which works on one LoD of an octree (specification, clause 7)."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.geometry.neighbours import Window

CONTEXT = 0
"""The context network stands among a frame's networks where a field for leaves of one voxel would."""

CONTEXT_LOGIT_UNIT = 32
FIELD_LOGIT_UNIT = 256
ANALYSIS_UNIT = 1024
"""Training leaves many proposed latents just either side of a half, so they need fine steps."""


class Tensor(enum.IntEnum):
    """The tensors with a fixed meaning. Each has one row for each node; higher numbers are hidden features."""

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
    """Part of a stage's input: the first channels of a tensor, at each offset of a window."""

    tensor: int
    channels: int
    radius_squared: int = 0

    @property
    def window(self) -> Window:
        return Window(self.radius_squared, causal=self.tensor == Tensor.DECIDED)

    @property
    def width(self) -> int:
        return self.channels * len(self.window.offsets)


@dataclass(frozen=True, eq=False)
class Layer:
    """clip((x @ weights + bias) >> shift, low, high), with one bias and one shift for each output."""

    weights: Ints
    bias: Ints
    shift: Ints
    low: int
    high: int

    @property
    def bound(self) -> int:
        return max(-self.low, self.high)

    @property
    def gain(self) -> Floats:
        return np.ldexp(1.0, -self.shift.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Stage:
    """A perceptron that turns each node's taps into its row of one tensor."""

    taps: tuple[Tap, ...]
    layers: tuple[Layer, ...]

    @property
    def channels(self) -> int:
        return len(self.layers[-1].bias)

    @property
    def size(self) -> int:
        """Its weights, which is also its multiply-accumulates for one node."""
        return sum(layer.weights.size for layer in self.layers)


Network = Mapping[int, Stage]
"""Stages by the tensor that they compute, each after the ones that it taps."""
Networks = Mapping[int, Network]
"""The context network at `CONTEXT`, and fields at their leaf_size_log2."""


def depends_on(network: Network, name: int, source: int) -> bool:
    """Whether a tensor taps `source`, directly or through other stages."""
    reached = {source}
    for computed, stage in network.items():
        if any(tap.tensor in reached for tap in stage.taps):
            reached.add(computed)
    return name in reached


def decoder_stages(network: Network) -> Network:
    """Without those that only an encoder runs."""
    return {name: stage for name, stage in network.items() if not depends_on(network, name, Tensor.VOXELS)}


def decoder_weights(networks: Networks, leaf_size_log2: int) -> int:
    return sum(stage.size for which in {CONTEXT, leaf_size_log2} for stage in decoder_stages(networks[which]).values())


def context_condition(height: int, leaf_size_log2: int) -> Ints:
    """What the context network is told of an LoD whose nodes are 2^height voxels wide."""
    return np.equal([0, 1, 2, 3, leaf_size_log2, leaf_size_log2 + 1], height).astype(np.int16)


def field_condition(latent_quality: int | None) -> Ints:
    """What a field is told of its latents; None means that none are sent."""
    return np.array([0, 0] if latent_quality is None else [1, latent_quality], np.int16)
