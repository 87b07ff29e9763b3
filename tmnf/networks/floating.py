"""The floating-point twin of an integer network."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from tmnf.fitting.device import floats
from tmnf.geometry.neighbours import Grid, Window
from tmnf.networks.network import Layer, Network, Tap, Tensor


@dataclass(frozen=True, eq=False)
class FloatLayer:
    weights: torch.Tensor
    bias: torch.Tensor
    relu: bool

    def __call__(self, parts: Sequence[torch.Tensor]) -> torch.Tensor:
        # One product for each part spares their concatenation, and the gradients of those that need none.
        y = self.bias
        for part, weights in zip(parts, self.weights.split([part.shape[1] for part in parts]), strict=True):
            y = torch.addmm(y, part, weights) if y is self.bias else y.addmm_(part, weights)
        return y.relu_() if self.relu else y


Observer = Callable[[FloatLayer, torch.Tensor], None]


@dataclass(frozen=True, eq=False)
class FloatStage:
    taps: tuple[Tap, ...]
    layers: tuple[FloatLayer, ...]

    def __call__(self, parts: Sequence[torch.Tensor], observe: Observer | None = None) -> torch.Tensor:
        """The stage's tensor, from its input in any number of parts."""
        for layer in self.layers:
            parts = [layer(parts)]
            if observe:
                observe(layer, parts[0])
        return parts[0]


FloatNetwork = Mapping[int, FloatStage]


def twin_of(network: Network, device: torch.device) -> FloatNetwork:
    """The network in its own integer units, without rounding or saturation."""

    def twin(layer: Layer) -> FloatLayer:
        bias = layer.bias * layer.gain - 0.5  # rounding down takes half a unit away on average
        return FloatLayer(floats(layer.weights * layer.gain, device), floats(bias, device), relu=layer.low == 0)

    return {name: FloatStage(stage.taps, tuple(map(twin, stage.layers))) for name, stage in network.items()}


class FloatEvaluation:
    """A twin on one set of nodes. Tensors are computed when first asked for.

    `gathered` holds taps that are already gathered, such as the occupancy, by their stage. For the others,
    `neighbours` gives a window's row numbers, with the number of rows where there is no node.
    """

    def __init__(
        self,
        network: FloatNetwork,
        gathered: Mapping[tuple[int, Tap], torch.Tensor],
        tensors: Mapping[int, torch.Tensor],
        neighbours: Callable[[Window], torch.Tensor] | None = None,
        observe: Observer | None = None,
    ) -> None:
        self.tensors = dict(tensors)
        self._network, self._gathered, self._neighbours, self._observe = network, gathered, neighbours, observe

    def tensor(self, name: int) -> torch.Tensor:
        if name not in self.tensors:
            stage = self._network[name]
            self.tensors[name] = stage([self._tap(name, tap) for tap in stage.taps], self._observe)
        return self.tensors[name]

    def _tap(self, name: int, tap: Tap) -> torch.Tensor:
        if (name, tap) in self._gathered:
            return self._gathered[name, tap]
        if tap.tensor == Tensor.INHERITED:
            return self.tensor(Tensor.PARENT).reshape(-1, tap.channels)
        values = self.tensor(tap.tensor)
        if values.shape[1] > tap.channels:
            values = values[:, : tap.channels]
        if not tap.radius_squared:
            return values
        assert self._neighbours, "a window needs neighbours"
        return _gather(values, self._neighbours(tap.window))


def _gather(values: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """Each node's neighbours' values side by side, with zeros where `rows` is one past the end."""
    padded = torch.nn.functional.pad(values, (0, 0, 0, 1))
    return padded.index_select(0, rows.reshape(-1)).reshape(len(rows), -1)


def neighbours_in(grid: Grid, device: torch.device) -> Callable[[Window], torch.Tensor]:
    """The `neighbours` of a `FloatEvaluation` on all nodes of a grid."""
    everything = np.arange(len(grid))
    return functools.cache(lambda window: torch.from_numpy(grid.neighbours(everything, window)).to(device, torch.int64))
