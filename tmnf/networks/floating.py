"""The float model of an integer network, through which the encoder and the training take gradients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from tmnf.fitting.device import floats
from tmnf.geometry.neighbours import Window
from tmnf.networks.network import Layer, Network, Tap, Tensor
from tmnf.networks.taps import Gatherer


@dataclass(frozen=True, eq=False)
class FloatLayer:
    """A float layer is an affine map and an optional ReLU. It takes its input as groups of columns."""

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
"""An observer is shown each layer's output. Quantisation uses one to calibrate the ranges."""


@dataclass(frozen=True, eq=False)
class FloatStage:
    """A float stage is the perceptron of a `Stage`, in floating point."""

    taps: tuple[Tap, ...]
    layers: tuple[FloatLayer, ...]

    def __call__(self, parts: Sequence[torch.Tensor], observe: Observer | None = None) -> torch.Tensor:
        """Return the stage's tensor, from its input in any number of parts."""
        for layer in self.layers:
            parts = [layer(parts)]
            if observe:
                observe(layer, parts[0])
        return parts[0]


FloatNetwork = Mapping[int, FloatStage]


def float_model(network: Network, device: torch.device) -> FloatNetwork:
    """Return a float model of the network, in its own integer units but without rounding or saturation."""

    def converted(layer: Layer) -> FloatLayer:
        bias = layer.bias * layer.gain - 0.5  # rounding down takes half a unit away on average
        return FloatLayer(floats(layer.weights * layer.gain, device), floats(bias, device), relu=layer.low == 0)

    return {name: FloatStage(stage.taps, tuple(map(converted, stage.layers))) for name, stage in network.items()}


class FloatEvaluation:
    """A float evaluation is a float model on one set of nodes. Its tensors are computed when first asked for.

    `gathered` has the taps that need no gradient of their tensor, by their stage, from a `Gatherer`. For the others,
    `places` is as `Gatherer.places` for all the nodes.
    """

    def __init__(
        self,
        network: FloatNetwork,
        gathered: Mapping[tuple[int, Tap], torch.Tensor],
        tensors: Mapping[int, torch.Tensor],
        places: Callable[[Tap], torch.Tensor],
        observe: Observer | None = None,
    ) -> None:
        self.tensors = dict(tensors)
        self._network = network
        self._gathered = gathered
        self._places = places
        self._observe = observe

    def tensor(self, name: int) -> torch.Tensor:
        """Return a tensor, with a row for each node."""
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
        places = self._places(tap)
        padded = torch.nn.functional.pad(values, (0, 0, 0, 1))
        return padded.index_select(0, places.reshape(-1)).reshape(len(places), -1)


def places_on(gatherer: Gatherer, device: torch.device) -> Callable[[Tap], torch.Tensor]:
    """Return the `places` of a `FloatEvaluation` on all the gatherer's nodes. Taps with one window share them."""
    everything = np.arange(len(gatherer.grid))
    by_window: dict[Window, torch.Tensor] = {}

    def places(tap: Tap) -> torch.Tensor:
        if tap.window not in by_window:
            by_window[tap.window] = torch.from_numpy(gatherer.places(tap, everything)).to(device, torch.int64)
        return by_window[tap.window]

    return places
