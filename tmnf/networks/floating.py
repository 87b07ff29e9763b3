"""The float model of an integer network, through which the encoder and the training take gradients.

It works on any part of a fixed set of nodes, so that trying other leaves needs no new search for neighbours.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tmnf.fitting.device import floats
from tmnf.geometry.neighbours import Window, child_columns, parents_window
from tmnf.networks.network import Network, Tap, Tensor, depends_on
from tmnf.networks.units import OUTPUTS, Output, along_taps, input_units

_FEATURE = Output(128, 0, 0)
"""This unit brings the hidden features of a 10-bit network to the size that they had in training."""


@dataclass(frozen=True, eq=False)
class FloatLayer:
    """A float layer is a `Layer` in natural units, without rounding or saturation."""

    weights: torch.Tensor
    bias: torch.Tensor
    relu: bool

    def __call__(self, parts: Sequence[torch.Tensor]) -> torch.Tensor:
        """Return the outputs, from the inputs as groups of columns."""
        # One product for each part spares their concatenation, and the gradients of those that need none.
        y = self.bias
        blocks = self.weights.split([part.shape[1] for part in parts]) if parts[1:] else [self.weights]
        for part, weights in zip(parts, blocks, strict=True):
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
    """Return the float model of a network."""
    is_field = Tensor.LOGITS in network and Tensor.CHILD not in network
    units = input_units(is_field) | {Tensor.INHERITED: np.full(1, float(_FEATURE.unit))}
    model = {}
    for name, stage in network.items():
        unit = along_taps(stage.taps, units)
        layers = []
        for layer in stage.layers:
            output = OUTPUTS.get(name, _FEATURE) if layer is stage.layers[-1] else _FEATURE
            weights = layer.weights * layer.gain * np.resize(unit, (len(layer.weights), 1)) / output.unit
            bias = (layer.bias * layer.gain - 0.5 - output.zero) / output.unit  # rounding down takes half a unit away
            layers.append(FloatLayer(floats(weights, device), floats(bias, device), relu=layer.low == 0))
            unit = np.full(1, float(output.unit))
        model[name] = FloatStage(stage.taps, tuple(layers))
        units[name] = unit
    return model


class FloatLod:
    """A float LoD holds the neighbours of a fixed set of nodes, and the taps that are already gathered, on a device."""

    def __init__(self, neighbours: torch.Tensor, window: Window, gathered: Mapping[Tap, torch.Tensor]) -> None:
        self.gathered = gathered
        self._window = window
        self._places = {window.radius_squared: neighbours}

    def __len__(self) -> int:
        return len(self._places[self._window.radius_squared])

    def places(self, radius_squared: int) -> torch.Tensor:
        """Return the row at each offset of a window from each node, or the number of nodes where there is none."""
        if radius_squared not in self._places:
            columns = np.flatnonzero((self._window.offsets**2).sum(axis=1) <= radius_squared)
            self._places[radius_squared] = self._places[self._window.radius_squared][:, columns].contiguous()
        return self._places[radius_squared]

    def only(self, rows: torch.Tensor, flags: torch.Tensor, taps: Iterable[Tap]) -> FloatLod:
        """Return the LoD of the nodes in `rows`, whose taps of OCCUPANCY pass their gradient on to all the `flags`."""
        padded = torch.nn.functional.pad(flags.view(-1), (0, 1))
        gathered = {tap: values[rows] for tap, values in self.gathered.items()}
        radius_squared = 0
        for tap in set(taps) - gathered.keys():
            if tap.tensor == Tensor.OCCUPANCY:
                places = self.places(tap.radius_squared).index_select(0, rows)
                gathered[tap] = padded.index_select(0, places.view(-1)).view(places.shape)
            else:
                radius_squared = max(radius_squared, tap.radius_squared)
        ranks = torch.full_like(padded, len(rows), dtype=torch.int32)
        ranks[rows] = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
        places = self.places(radius_squared).index_select(0, rows)
        return FloatLod(ranks.index_select(0, places.view(-1)).view(places.shape), Window(radius_squared), gathered)

    def around(self, values: torch.Tensor, radius_squared: int) -> torch.Tensor:
        """Return for each node the rows of `values` in its window, side by side."""
        gathered: torch.Tensor = _Around.apply(values, self.places(radius_squared))
        return gathered

    def earlier(self, flags: torch.Tensor, window: Window) -> torch.Tensor:
        """Return the flags in each candidate's causal window, from the eight flags of each node."""
        around = self.around(flags, parents_window(window).radius_squared)
        return around.gather(1, _child_columns(window, flags.device).expand(len(flags), -1)).view(8 * len(flags), -1)


@functools.cache
def _child_columns(window: Window, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(child_columns(window)).to(device)


class _Around(torch.autograd.Function):
    """A window is symmetric, so the gradient of its gather is a gather too, which is faster than a scatter."""

    @staticmethod
    def forward(context: Any, values: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        context.places = places
        return torch.nn.functional.pad(values, (0, 0, 0, 1)).index_select(0, places.view(-1)).view(len(places), -1)

    @staticmethod
    def backward(context: Any, *outer: torch.Tensor) -> tuple[torch.Tensor, None]:
        nodes, offsets = context.places.shape
        opposite = torch.arange(offsets - 1, -1, -1, dtype=context.places.dtype, device=outer[0].device)
        rows = torch.nn.functional.pad(outer[0], (0, 0, 0, 1)).view((nodes + 1) * offsets, -1)
        gathered = rows.index_select(0, opposite.add(context.places, alpha=offsets).view(-1))
        return gathered.view(nodes, offsets, -1).sum(dim=1), None


class FloatEvaluation:
    """A float evaluation is a float model on a float LoD. Its tensors are computed when first asked for.

    `tensors` has the inputs. OCCUPANCY is 0 at a node that is absent, which no other node sees.
    """

    def __init__(
        self, network: FloatNetwork, lod: FloatLod, tensors: Mapping[int, torch.Tensor], observe: Observer | None = None
    ) -> None:
        self.tensors = dict(tensors)
        self._network = network
        self._lod = lod
        self._observe = observe
        self._gathered = dict(lod.gathered)

    def tensor(self, name: int) -> torch.Tensor:
        """Return a tensor, with a row for each node."""
        if name not in self.tensors:
            stage = self._network[name]
            self.tensors[name] = stage([self._tap(tap) for tap in stage.taps], self._observe)
        return self.tensors[name]

    def replace(self, name: int, values: torch.Tensor) -> None:
        """Give a tensor new values, and forget all that was computed from it."""
        self.tensors = {key: kept for key, kept in self.tensors.items() if not depends_on(self._network, key, name)}
        self.tensors[name] = values
        stale = [tap for tap in self._gathered if depends_on(self._network, tap.tensor, name)]
        for tap in stale:
            del self._gathered[tap]

    def _tap(self, tap: Tap) -> torch.Tensor:
        if tap not in self._gathered:
            values = self.tensor(tap.tensor)
            if values.shape[1] > tap.channels:
                values = values[:, : tap.channels]
            if tap.radius_squared:
                if tap.tensor != Tensor.OCCUPANCY:
                    values = values * self.tensors[Tensor.OCCUPANCY].detach()
                values = self._lod.around(values, tap.radius_squared)
            self._gathered[tap] = values
        return self._gathered[tap]
