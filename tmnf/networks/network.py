"""Integer networks on an octree level (specification, clause 7)."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats, Ints, chunks
from tmnf.geometry.neighbours import Grid, Window
from tmnf.networks.reference import LIMIT, ReferenceLevel
from tmnf.parallel import Workers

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


def exact_type(largest_sum: float) -> type[np.floating[Any]]:
    """The narrowest float type in which a matrix product of integers is exact, given a bound on its partial sums.

    Floats hold integers exactly up to 2^24 (float32) or 2^53 (float64), and scaling by a power of two changes
    nothing of that. Below the bound, the product is therefore exact whatever the order of its additions, and the
    same on every BLAS kernel and thread count.
    """
    return np.float32 if largest_sum < 1 << 24 else np.float64


class Perceptron:
    """A stage's layers at BLAS speed."""

    def __init__(self, layers: tuple[Layer, ...], input_bounds: Ints) -> None:
        self._layers: list[tuple[Array, Array, Array, Array]] = []
        bounds = input_bounds.astype(np.float64)
        for layer in layers:
            kind = exact_type((bounds @ np.abs(layer.weights, dtype=float) + np.abs(layer.bias, dtype=float)).max())
            weights, bias = (layer.weights * layer.gain).astype(kind), (layer.bias * layer.gain).astype(kind)
            self._layers.append((weights, bias, np.array(layer.low, kind), np.array(layer.high, kind)))
            bounds = np.full(len(bias), layer.bound, np.float64)

    def begin(self, last_inputs: Floats) -> Floats:
        """The first layer's sums over its bias and its last inputs, for callers who have those before the others."""
        weights, bias, _, _ = self._layers[0]
        sums: Floats = last_inputs @ weights[-last_inputs.shape[1] :]
        sums += bias
        return sums

    def __call__(self, x: Floats, begun: Floats | None = None) -> Floats:
        """The outputs, from all the inputs, or from the first ones and what `begin` made of the rest."""
        for weights, bias, low, high in self._layers:
            x = x.dot(weights[: x.shape[1]])
            x += bias if begun is None else begun
            np.floor(x, out=x).clip(low, high, out=x)
            begun = None
        return x


class Evaluation:
    """A network on one level. Tensors are computed when first asked for, and kept as int16."""

    def __init__(
        self, network: Network, grid: Grid, condition: Ints, workers: Workers, reference: ReferenceLevel | None = None
    ) -> None:
        self.network, self.grid, self._reference = network, grid, reference
        self._condition, self._workers = condition, workers
        self._tensors: dict[int, Array] = {}

    def given(self, tensor: int, values: Array) -> "Evaluation":
        """An evaluation in which `tensor` has these values. It shares what does not depend on them."""
        other = Evaluation(self.network, self.grid, self._condition, self._workers, self._reference)
        valid = {name: kept for name, kept in self._tensors.items() if not depends_on(self.network, name, tensor)}
        other._tensors = valid | {tensor: values}
        return other

    def tensor(self, name: int) -> Array:
        if name not in self._tensors:
            compute = self.stage(name)
            values = np.empty((len(self.grid), self.network[name].channels), np.int16)

            def fill(rows: Ints) -> None:
                values[rows[0] : rows[-1] + 1] = compute(rows)

            self._workers.map(fill, chunks(len(self.grid)))
            self._tensors[name] = values
        return self._tensors[name]

    def stage(self, name: int) -> Callable[[Ints], Floats]:
        """The function that gives any rows of a tensor, for tensors too large to keep whole."""
        stage = self.network[name]
        bounds = np.repeat([self._bound(tap.tensor) for tap in stage.taps], [tap.width for tap in stage.taps])
        perceptron, taps = Perceptron(stage.layers, bounds), [self.tap(tap) for tap in stage.taps]
        return lambda rows: perceptron(np.concatenate([tap(rows) for tap in taps], axis=1, dtype=np.float32))

    def tap(self, tap: Tap) -> Callable[[Ints], Array]:
        """The function that gives a tap's values for any rows. It may be called from several threads."""
        window = tap.window
        if tap.tensor == Tensor.OCCUPANCY:
            return lambda rows: self.grid.occupied(rows, window)
        if tap.tensor == Tensor.CONDITION:
            return lambda rows: np.broadcast_to(self._condition[: tap.channels], (len(rows), tap.channels))
        if tap.tensor in OF_THE_REFERENCE:
            return reference_tap(tap, self._reference, self.grid)
        values = self.tensor(tap.tensor)[:, : tap.channels]
        if not tap.radius_squared:
            return lambda rows: values[rows]
        padded = np.pad(values, ((0, 1), (0, 0)))
        return lambda rows: padded.take(self.grid.neighbours(rows, window), axis=0).reshape(len(rows), -1)

    def _bound(self, tensor: int) -> int:
        if tensor in self.network:
            return self.network[tensor].layers[-1].bound
        if tensor == Tensor.OCCUPANCY:
            return 1
        if tensor in OF_THE_REFERENCE:
            return LIMIT
        values = self._condition if tensor == Tensor.CONDITION else self._tensors[tensor]
        return max(-int(values.min()), int(values.max()))


def reference_tap(tap: Tap, reference: ReferenceLevel | None, nodes: Grid) -> Callable[[Ints], Array]:
    """The function that gives a tap of the reference for any rows of `nodes`."""
    assert reference, "only the networks of predicted frames have such taps"
    if tap.tensor == Tensor.REFERENCE_PARTS:
        return reference.parts(nodes)
    return reference.around(nodes, tap.window, tap.channels)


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
    """What the context network is told of a level whose nodes are 2^height voxels wide."""
    return np.equal([0, 1, 2, 3, leaf_size_log2, leaf_size_log2 + 1], height).astype(np.int16)


def field_condition(latent_quality: int | None) -> Ints:
    """What a field is told of its latents; None means that none are sent."""
    return np.array([0, 0] if latent_quality is None else [1, latent_quality], np.int16)
