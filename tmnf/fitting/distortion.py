"""Expected D1: the distortion of keeping each voxel with its probability, summed over both directions."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tmnf.arrays import Array, Bools, Floats, Ints
from tmnf.compiled import kernel
from tmnf.geometry.neighbours import Window, brick_table

_REACH = {1: (3, 5.0), 2: (6, 10.0), 3: (10, 16.0)}
"""By leaf_size_log2: the squared distance searched, and the squared distance assumed beyond it."""


@functools.cache
def _search_order(size_log2: int) -> tuple[Ints, Floats]:
    """Each voxel's neighbours from near to far, as a brick table, and their squared distances with one beyond."""
    radius_squared, beyond = _REACH[size_log2]
    offsets = Window(radius_squared).offsets
    squared = (offsets**2).sum(axis=1)
    order = np.argsort(squared, kind="stable")
    return brick_table(size_log2, offsets[order]).astype(np.uint16), np.append(squared[order], beyond).astype("f4")


@kernel
def _distances(voxels: Array, adjacent: Array, table: Array, squared: Array, bits: int) -> Array:
    leaves, volume = voxels.shape
    nearest = np.full((leaves + 1, volume), squared[-1], np.uint8)
    brick = np.empty(27 * volume, np.uint8)
    steps = squared.astype(np.uint8)
    for leaf in range(leaves):
        brick[:] = steps[-1]
        for voxel in range(volume):
            if voxels[leaf, voxel]:
                places = table[voxel]
                for step in range(len(places)):
                    brick[places[step]] = min(brick[places[step]], steps[step])
        for slot in range(27):
            found, known = brick[slot << bits :], nearest[adjacent[leaf, slot]]
            for voxel in range(volume):
                known[voxel] = min(known[voxel], found[voxel])
    return nearest[:-1]


@kernel
def _misses(
    kept: Array, voxels: Array, adjacent: Array, table: Array, squared: Array, bits: int
) -> tuple[Array, Array]:
    """Each leaf's expected squared distances from its source points to the nearest kept voxel, and the gradient."""
    leaves, volume = voxels.shape
    flat = kept.reshape(-1)
    costs = np.zeros(leaves, np.float32)
    gradient = np.zeros(kept.size + 1, np.float32)
    places, chances, unmet = np.empty(len(squared), np.uint64), np.empty_like(squared), np.empty_like(squared)
    for leaf in range(leaves):
        for voxel in range(volume):
            if not voxels[leaf, voxel]:
                continue
            steps, none_yet = 0, np.float32(1)
            while steps < table.shape[1] and none_yet > 5e-3:
                place = table[voxel, steps]
                at = np.uint64(min(np.int64(adjacent[leaf, place >> bits]) << bits | place & volume - 1, kept.size))
                chance = flat[at] if at < kept.size else np.float32(0)
                places[steps], chances[steps], unmet[steps] = at, chance, none_yet
                none_yet *= np.float32(1) - chance
                steps += 1
            rest = squared[steps]
            for step in range(steps - 1, -1, -1):
                gradient[places[step]] += unmet[step] * (squared[step] - rest)
                rest += chances[step] * (squared[step] - rest)
            costs[leaf] += rest
    return costs, gradient[:-1].reshape(leaves, volume)


@dataclass(frozen=True, eq=False)
class Source:
    """The source points within some leaves. `adjacent` has the rows of the 27 leaves around each."""

    size_log2: int
    voxels: Bools
    adjacent: Ints
    distances: Ints
    """From each voxel to the nearest source point, squared."""

    @classmethod
    def of(cls, size_log2: int, voxels: Bools, adjacent: Ints) -> "Source":
        return cls(size_log2, voxels, adjacent, _distances(voxels, adjacent, *_search_order(size_log2), 3 * size_log2))

    def distortion(self, kept: Floats, point_cost: float = 0.0) -> tuple[Floats, Floats]:
        """Each leaf's expected distortion, and the gradient of their sum. Each kept voxel also costs `point_cost`."""
        misses, gradient = _misses(kept, self.voxels, self.adjacent, *_search_order(self.size_log2), 3 * self.size_log2)
        prices = self.distances + np.float32(point_cost)
        gradient += prices
        return misses + np.einsum("lv,lv->l", kept, prices), gradient


class _ExpectedD1(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, kept: torch.Tensor, source: Source, point_cost: float) -> torch.Tensor:
        costs, gradient = source.distortion(kept.detach().cpu().numpy(), point_cost)
        context.gradient = torch.from_numpy(gradient).to(kept.device)
        return kept.new_tensor(costs.sum(dtype=np.float64))

    @staticmethod
    def backward(context: Any, *outer: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return context.gradient * outer[0], None, None


def expected_d1(kept: torch.Tensor, source: Source, point_cost: float = 0.0) -> torch.Tensor:
    """The total of `Source.distortion`, for torch."""
    total: torch.Tensor = _ExpectedD1.apply(kept, source, point_cost)  # type: ignore[no-untyped-call]
    return total
