"""Evaluating an integer network exactly, at the speed of BLAS (specification, clause 7.2)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tmnf.arrays import Array, Floats, Ints, chunks
from tmnf.networks.network import Layer, Network, Tap, depends_on
from tmnf.networks.taps import Gather, Gatherer
from tmnf.parallel import Workers


def exact_type(largest_sum: float) -> type[np.floating[Any]]:
    """Return the narrowest float type in which an integer matrix product with such partial sums is exact.

    Floats hold integers exactly up to 2^24 (float32) or 2^53 (float64), and scaling by a power of two changes
    nothing of that. Below the bound, the product is therefore exact whatever the order of its additions, and the
    same on every BLAS kernel and thread count.
    """
    return np.float32 if largest_sum < 1 << 24 else np.float64


class Perceptron:
    """A perceptron runs a stage's integer layers as float matrix products, which give the same results faster."""

    def __init__(self, layers: tuple[Layer, ...], input_bounds: Ints) -> None:
        self._layers: list[tuple[Array, Array, Array, Array]] = []
        bounds = input_bounds.astype(np.float64)
        for layer in layers:
            dtype = exact_type((bounds @ np.abs(layer.weights, dtype=float) + np.abs(layer.bias, dtype=float)).max())
            weights = (layer.weights * layer.gain).astype(dtype)
            bias = (layer.bias * layer.gain).astype(dtype)
            self._layers.append((weights, bias, np.array(layer.low, dtype), np.array(layer.high, dtype)))
            bounds = np.full(len(bias), layer.bound, np.float64)

    def begin(self, last_inputs: Floats) -> Floats:
        """Return the first layer's partial sums over its bias and its last inputs, which may be known early."""
        weights, bias, _, _ = self._layers[0]
        sums: Floats = last_inputs @ weights[-last_inputs.shape[1] :]
        sums += bias
        return sums

    def __call__(self, x: Floats, partial_sums: Floats | None = None) -> Floats:
        """Return the outputs, from all the inputs, or from the first ones and the partial sums of `begin`."""
        for weights, bias, low, high in self._layers:
            x = x.dot(weights[: x.shape[1]])
            x += bias if partial_sums is None else partial_sums
            np.floor(x, out=x).clip(low, high, out=x)
            partial_sums = None
        return x


class Evaluation:
    """An evaluation is a network on one LoD. Its tensors are computed when first asked for, and kept as int16."""

    def __init__(self, network: Network, gatherer: Gatherer, workers: Workers) -> None:
        self.network = network
        self.gatherer = gatherer
        self.grid = gatherer.grid
        self._workers = workers
        self._tensors: dict[int, Array] = {}

    def given(self, tensor: int, values: Array) -> Evaluation:
        """Return an evaluation in which `tensor` has these values. It shares what does not depend on them."""
        other = Evaluation(self.network, self.gatherer, self._workers)
        valid = {name: kept for name, kept in self._tensors.items() if not depends_on(self.network, name, tensor)}
        other._tensors = valid | {tensor: values}
        return other

    def tensor(self, name: int) -> Array:
        """Return a whole tensor, with a row for each node."""
        if name not in self._tensors:
            compute = self.stage(name)
            values = np.empty((len(self.grid), self.network[name].channels), np.int16)

            def fill(rows: Ints) -> None:
                values[rows[0] : rows[-1] + 1] = compute(rows)

            self._workers.map(fill, chunks(len(self.grid)))
            self._tensors[name] = values
        return self._tensors[name]

    def stage(self, name: int) -> Callable[[Ints], Floats]:
        """Return the function that gives any rows of a tensor, for tensors too large to keep whole."""
        stage = self.network[name]
        bounds = np.repeat([self._bound(tap.tensor) for tap in stage.taps], [tap.width for tap in stage.taps])
        perceptron = Perceptron(stage.layers, bounds)
        taps = [self.tap(tap) for tap in stage.taps]
        return lambda rows: perceptron(np.concatenate([tap(rows) for tap in taps], axis=1, dtype=np.float32))

    def tap(self, tap: Tap) -> Gather:
        """Return the gather of a tap, after computing its tensor if that is needed."""
        return self.gatherer(tap, None if self.gatherer.knows(tap) else self.tensor(tap.tensor))

    def _bound(self, tensor: int) -> int:
        if tensor in self.network:
            return self.network[tensor].layers[-1].bound
        return self.gatherer.bound(tensor, self._tensors.get(tensor))
