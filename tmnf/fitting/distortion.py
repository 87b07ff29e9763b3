"""The expected D1 is the distortion of keeping each voxel with its probability, summed over both directions."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tmnf.arrays import Array, Bools, Floats, Ints
from tmnf.compiled import kernel
from tmnf.geometry.neighbours import Window, brick_table

_SEARCH_RANGE = {1: (3, 5.0), 2: (6, 10.0), 3: (10, 16.0)}
"""For each leaf_size_log2, this has the squared distance searched and the squared distance assumed beyond it."""


@functools.cache
def _search_order(size_log2: int) -> tuple[Ints, Floats]:
    """Give each voxel's neighbours from near to far, as a brick table, and their squared distances.

    One more distance follows them, which stands for all voxels beyond the search.
    """
    radius_squared, beyond = _SEARCH_RANGE[size_log2]
    offsets = Window(radius_squared).offsets
    squared = (offsets**2).sum(axis=1)
    order = np.argsort(squared, kind="stable")
    return brick_table(size_log2, offsets[order]).astype(np.uint16), np.append(squared[order], beyond).astype("f4")


@kernel
def _distances(voxels: Array, adjacent: Array, table: Array, squared: Array, bits: int) -> Array:
    """Give the squared distance from each voxel of each leaf to the nearest source point."""
    leaves, volume = voxels.shape
    nearest = np.full((leaves + 1, volume), squared[-1], np.uint8)
    brick = np.empty(27 * volume, np.uint8)
    steps = squared.astype(np.uint8)
    for leaf in range(leaves):
        brick[:] = steps[-1]
        for voxel in range(volume):
            if voxels[leaf, voxel]:
                indices = table[voxel]
                for step in range(len(indices)):
                    brick[indices[step]] = min(brick[indices[step]], steps[step])
        for slot in range(27):
            found = brick[slot << bits :]
            known = nearest[adjacent[leaf, slot]]
            for voxel in range(volume):
                known[voxel] = min(known[voxel], found[voxel])
    return nearest[:-1]


@kernel
def _source_to_kept(
    kept: Array, voxels: Array, adjacent: Array, table: Array, squared: Array, bits: int
) -> tuple[Array, Array]:
    """Give each leaf's expected squared distances from source points to the nearest kept voxel, and the gradient."""
    leaves, volume = voxels.shape
    flat = kept.reshape(-1)
    costs = np.zeros(leaves, np.float32)
    gradient = np.zeros(kept.size + 1, np.float32)
    indices = np.empty(len(squared), np.uint64)
    probabilities = np.empty_like(squared)
    none_before = np.empty_like(squared)
    for leaf in range(leaves):
        for voxel in range(volume):
            if not voxels[leaf, voxel]:
                continue
            steps = 0
            none_kept = np.float32(1)
            while steps < table.shape[1] and none_kept > 5e-3:
                index = table[voxel, steps]
                at = np.uint64(min(np.int64(adjacent[leaf, index >> bits]) << bits | index & volume - 1, kept.size))
                probability = flat[at] if at < kept.size else np.float32(0)
                indices[steps] = at
                probabilities[steps] = probability
                none_before[steps] = none_kept
                none_kept *= np.float32(1) - probability
                steps += 1
            rest = squared[steps]
            for step in range(steps - 1, -1, -1):
                gradient[indices[step]] += none_before[step] * (squared[step] - rest)
                rest += probabilities[step] * (squared[step] - rest)
            costs[leaf] += rest
    return costs, gradient[:-1].reshape(leaves, volume)


@dataclass(frozen=True, eq=False)
class Source:
    """This holds the source points within some leaves. `adjacent` has the rows of the 27 leaves around each."""

    size_log2: int
    voxels: Bools
    adjacent: Ints
    distances: Ints
    """These are the squared distances from each voxel to the nearest source point."""

    @classmethod
    def of(cls, size_log2: int, voxels: Bools, adjacent: Ints) -> "Source":
        return cls(size_log2, voxels, adjacent, _distances(voxels, adjacent, *_search_order(size_log2), 3 * size_log2))

    def distortion(self, kept: Floats, point_cost: float = 0.0) -> tuple[Floats, Floats]:
        """Give each leaf's expected distortion, and the gradient of their sum. A kept voxel adds `point_cost`."""
        source_to_kept, gradient = _source_to_kept(
            kept, self.voxels, self.adjacent, *_search_order(self.size_log2), 3 * self.size_log2
        )
        voxel_costs = self.distances + np.float32(point_cost)
        gradient += voxel_costs
        return source_to_kept + np.einsum("lv,lv->l", kept, voxel_costs), gradient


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
    """Give the total of `Source.distortion` as a tensor that torch can differentiate."""
    total: torch.Tensor = _ExpectedD1.apply(kept, source, point_cost)  # type: ignore[no-untyped-call]
    return total
