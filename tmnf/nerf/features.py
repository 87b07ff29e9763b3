"""A factorised feature grid (Chen et al., 2022) is, for each axis, a line along it times a plane across it.

All nodes are rows of one table: the first axis's line, its plane, the second axis's line, and so on.
"""

import math
from typing import Any

import numpy as np
import torch
from scipy.interpolate import make_interp_spline

from tmnf.arrays import Array, Floats
from tmnf.compiled import kernel
from tmnf.fitting.device import floats
from tmnf.nerf.quadrature import to_numpy

_ONE = np.float32(1)
_PARTS = (0,), (1, 2), (1,), (2, 0), (2,), (0, 1)
"""These are the axes of each line and plane."""


@kernel
def _cell(position: Any, nodes: int) -> tuple[int, Any]:
    scaled = min(max(position, np.float32(0)), _ONE) * np.float32(nodes - 1)
    index = min(int(scaled), nodes - 2)
    return index, scaled - np.float32(index)


@kernel
def _scatter_add(gradients: Array, at: Any, upstream: Array, here: Any, following: Any) -> None:
    """Add to two consecutive rows. Loops that write to one place each are vectorised."""
    rank = np.uint64(len(upstream))
    for n in range(rank):
        gradients[at + n] += here * upstream[n]
    for n in range(rank):
        gradients[at + rank + n] += following * upstream[n]


@kernel
def _look_up(table: Array, shape: Array, positions: Array, features: Array, gradient: Array) -> None:
    """Interpolate `features`. If `gradient` has rows, instead backpropagate `features` into it as their gradient."""
    rank = np.uint64(table.shape[1])
    first = 0
    nodes = table.reshape(-1)
    gradients = gradient.reshape(-1)
    flat = features.reshape(-1)
    across = np.empty(table.shape[1], np.float32)
    along = np.empty(table.shape[1], np.float32)
    for axis in range(3):
        u, v = (axis + 1) % 3, (axis + 2) % 3
        for point in range(len(positions)):
            i, t = _cell(positions[point, axis], shape[axis])
            j, r = _cell(positions[point, u], shape[u])
            k, s = _cell(positions[point, v], shape[v])
            at = np.uint64(3 * point + axis) * rank
            line = np.uint64(first + i) * rank
            near = np.uint64(first + shape[axis] + j * shape[v] + k) * rank
            far = near + np.uint64(shape[v]) * rank
            a, b, c, d = (_ONE - r) * (_ONE - s), (_ONE - r) * s, r * (_ONE - s), r * s
            for n in range(rank):
                across[n] = a * nodes[near + n] + b * nodes[near + rank + n] + c * nodes[far + n]
                across[n] += d * nodes[far + rank + n]
                along[n] = (_ONE - t) * nodes[line + n] + t * nodes[line + rank + n]
            if len(gradients):
                for n in range(rank):
                    across[n] *= flat[at + n]
                    along[n] *= flat[at + n]
                _scatter_add(gradients, line, across, _ONE - t, t)
                _scatter_add(gradients, near, along, a, b)
                _scatter_add(gradients, far, along, c, d)
            else:
                for n in range(rank):
                    flat[at + n] = across[n] * along[n]
        first += shape[axis] + shape[u] * shape[v]


class _LookUp(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: torch.Tensor, shape: Array, positions: Floats) -> torch.Tensor:
        nodes = to_numpy(table)
        context.saved = (nodes, shape, positions)
        features = np.empty((len(positions), 3 * nodes.shape[1]), np.float32)
        _look_up(nodes, shape, positions, features, nodes[:0])
        return torch.from_numpy(features).to(table.device)

    @staticmethod
    def backward(context: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        nodes, shape, positions = context.saved
        _look_up(nodes, shape, positions, to_numpy(upstream[0]), gradient := np.zeros_like(nodes))
        return torch.from_numpy(gradient).to(upstream[0].device), None, None


class FeatureGrid(torch.nn.Module):
    def __init__(self, box: Floats, shape: tuple[int, ...], rank: int) -> None:
        super().__init__()
        self.box, self.shape = box, shape
        self.table = torch.nn.Parameter(0.2 * torch.randn(sum(self._sizes()), rank))

    def _sizes(self) -> list[int]:
        return [math.prod(self.shape[axis] for axis in axes) for axes in _PARTS]

    def forward(self, points: Floats) -> torch.Tensor:
        positions = (points - self.box[0]) / (self.box[1] - self.box[0])
        features: torch.Tensor = _LookUp.apply(self.table, np.array(self.shape), positions)
        return features

    def resample(self, box: Floats, shape: tuple[int, ...]) -> None:
        """Resample the features to a grid of this shape, over a box within the present one."""
        low, high = (box - self.box[0]) / (self.box[1] - self.box[0]) * (np.array(self.shape) - 1)
        rank = self.table.shape[1]
        parts = []
        for axes, part in zip(_PARTS, self.table.detach().split(self._sizes()), strict=True):
            values = to_numpy(part).reshape(*(self.shape[axis] for axis in axes), rank)
            for index, axis in enumerate(axes):
                spline = make_interp_spline(np.arange(self.shape[axis]), values, k=1, axis=index)
                values = spline(np.linspace(low[axis], high[axis], shape[axis]))
            parts.append(values.reshape(-1, rank))
        self.box, self.shape = box, shape
        self.table = torch.nn.Parameter(floats(np.concatenate(parts), self.table.device))
