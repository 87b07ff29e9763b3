"""Weights that are tied by the 48 symmetries of the cube, so that one example teaches all its orientations.

Each symmetry permutes a layer's inputs and its outputs, and may change their signs. Weights that it exchanges are kept
equal, which makes the layer equivariant (Cohen and Welling, 2016). The decoder sees an ordinary dense layer.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from tmnf.arrays import Ints
from tmnf.fitting.device import floats
from tmnf.geometry import morton
from tmnf.networks.network import Tap, Tensor
from tmnf.training.recipes import Stages

_SYMMETRIES = np.array(
    [
        np.eye(3, dtype=int)[list(axes)] * signs
        for axes in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
    ]
)
_ORBITS = ((1, 1, 1), (1, 1, 0), (1, 1, 0), (1, 0, 0), (1, 1, 0), (2, 1, 1))
"""These points have 8, 12, 6 or 24 images. A hidden feature has one channel for each image of a point."""
_MOMENTS = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (1, 0, 1), (1, 1, 0)])
"""Latents turn as x, y, z, yz, zx and xy do: they can shift a surface along its normal, and tilt it."""


class Action(NamedTuple):
    """For each symmetry and channel, this has the channel that it becomes, and the sign that it takes."""

    places: Ints
    signs: Ints

    @property
    def channels(self) -> int:
        return int(self.places.shape[1])

    def first(self, channels: int) -> Action:
        if self.places[:, :channels].max() >= channels:
            raise ValueError(f"the first {channels} channels of a tensor are not closed under the symmetries")
        return Action(self.places[:, :channels], self.signs[:, :channels])

    def each_with(self, inner: Action) -> Action:
        """Return the action on a row that has all of `inner`'s channels for each of these."""
        places = self.places[:, :, None] * inner.channels + inner.places[:, None]
        signs = self.signs[:, :, None] * inner.signs[:, None]
        return Action(places.reshape(len(places), -1), signs.reshape(len(signs), -1))


def _joined(actions: Sequence[Action]) -> Action:
    starts = np.cumsum([0, *(action.channels for action in actions)])
    places = [action.places + start for action, start in zip(actions, starts, strict=False)]
    return Action(np.hstack(places), np.hstack([action.signs for action in actions]))


def _on_points(points: Ints) -> Action:
    codes = (points @ _SYMMETRIES) @ (1 << 16, 1 << 8, 1)
    order = np.argsort(codes[0])
    return Action(order[np.searchsorted(codes[0], codes, sorter=order)], np.ones_like(codes))


def _on_cells(count: int) -> Action:
    cells = morton.to_points(np.arange(count))
    return _on_points(2 * cells - cells.max())


def _on_constants(count: int) -> Action:
    places = np.tile(np.arange(count), (len(_SYMMETRIES), 1))
    return Action(places, np.ones_like(places))


def _on_moments(count: int) -> Action:
    powers = _MOMENTS[:count]
    places = ((powers @ np.abs(_SYMMETRIES))[:, :, None] == powers).all(axis=3).argmax(axis=2)
    return Action(places, (_SYMMETRIES.sum(axis=2)[:, None] ** powers).prod(axis=2))


@functools.cache
def _on_features(count: int) -> Action:
    """The orbits are taken in turn while they fit. The first is that of the channels that neighbours tap."""
    orbits = [_on_points(np.unique(point @ _SYMMETRIES, axis=0)) for point in _ORBITS]
    chosen: list[Action] = []
    for orbit in orbits * count:
        if orbit.channels <= count:
            chosen.append(orbit)
            count -= orbit.channels
    return _joined([*chosen, _on_constants(count)])


def _on_input(tap: Tap) -> Action:
    moments = _joined([_on_constants(1), _on_moments(3)])
    match tap.tensor:
        case Tensor.OCCUPANCY | Tensor.CONDITION:
            return _on_constants(tap.channels)
        case Tensor.LATENTS:
            return _on_moments(tap.channels)
        case Tensor.VOXELS:
            return _on_cells(tap.channels)
        case Tensor.REFERENCE:
            return moments
        case Tensor.REFERENCE_PARTS:
            return _on_cells(8).each_with(moments)
    raise ValueError(f"a tied stage cannot tap tensor {tap.tensor}, which is causal or not tied")


def _on_output(name: int, count: int) -> Action:
    match name:
        case Tensor.LOGITS:
            return _on_cells(count)
        case Tensor.ANALYSIS:
            return _on_moments(count)
        case Tensor.SCALES:
            return Action(_on_moments(count).places, _on_constants(count).signs)
        case Tensor.PARENT:
            return _on_cells(8).each_with(_on_features(count // 8))
    return _on_features(count)


class Tie:
    """A tie relates a matrix to its free columns, which are one for each set of outputs that the symmetries exchange.

    The matrix has a row for each input, and a last one for the bias.
    """

    def __init__(self, inputs: Action, outputs: Action, device: torch.device) -> None:
        entries = _joined([inputs, _on_constants(1)]).each_with(outputs)
        firsts = entries.places.min(axis=0)
        # An entry that some symmetry takes to its own negative gets the sign 0.
        signs = np.sign((entries.signs * (entries.places == firsts)).sum(axis=0)).reshape(-1, outputs.channels)
        sets = np.unique(firsts, return_inverse=True)[1].reshape(signs.shape)
        columns = np.unique(outputs.places.min(axis=0))
        self._whole = _Entries.of(sets, signs, device)
        self._free = _Entries.of(sets[:, columns], signs[:, columns], device)
        self.free_shape = self._free.signs.shape

    def free(self, whole: torch.Tensor) -> torch.Tensor:
        """Return the free columns of the nearest tied matrix."""
        return self._free.filled(self._whole.means(whole))

    def whole(self, free: torch.Tensor) -> torch.Tensor:
        """Return the tied matrix with the nearest free columns."""
        return self._whole.filled(self._free.means(free))


class _Entries(NamedTuple):
    """Each entry of a matrix belongs to a set whose entries are equal but for their signs."""

    sets: torch.Tensor
    signs: torch.Tensor
    sizes: torch.Tensor

    @classmethod
    def of(cls, sets: Ints, signs: Ints, device: torch.device) -> _Entries:
        flat = sets.ravel().astype(np.int32)
        return cls(
            torch.tensor(flat, device=device),
            floats(np.ascontiguousarray(signs), device),
            floats(np.bincount(flat), device),
        )

    def means(self, matrix: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(self.sizes).index_add_(0, self.sets, (matrix * self.signs).view(-1)) / self.sizes

    def filled(self, values: torch.Tensor) -> torch.Tensor:
        return values.index_select(0, self.sets).view_as(self.signs) * self.signs


def ties_of(stages: Stages, device: torch.device) -> dict[tuple[int, int], Tie]:
    """Return the tie of each layer of the tied stages, by the stage's tensor and the layer's index."""
    tensors: dict[int, Action] = {}
    ties = {}

    def on_tap(tap: Tap) -> Action:
        channels = tensors[tap.tensor].first(tap.channels) if tap.tensor in tensors else _on_input(tap)
        return _on_points(tap.window.offsets).each_with(channels)

    for name, shape in stages.items():
        if shape.tied:
            hidden = [_on_features(count) for count in shape.widths[:-1]]
            actions = [_joined([on_tap(tap) for tap in shape.taps]), *hidden, _on_output(name, shape.widths[-1])]
            for index, (inputs, outputs) in enumerate(itertools.pairwise(actions)):
                ties[name, index] = Tie(inputs, outputs, device)
            tensors[name] = actions[-1]
    return ties
