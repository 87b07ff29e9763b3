"""The distortion of keeping each voxel with its probability: expected D1 in both directions, and a price on holes.

D1 alone rewards a thick and porous surface, since the points around a hole are near to it.
"""

import functools
from typing import NamedTuple

import numpy as np
import torch

from tmnf.arrays import Array, Bools, Ints
from tmnf.compiled import kernel
from tmnf.geometry.neighbours import Window, brick_table


class Terms(NamedTuple):
    """These set the distortion for one size of node. Distances and prices are in square voxels."""

    searched: int
    beyond: int
    """This distance is assumed where no point is within the `searched` one."""
    column: int
    """A source point is seen through if no voxel is kept within this many voxels of it along an axis."""
    hole_price: float
    stray_weight: float
    """A kept voxel's distance to the source has this weight, at which the two directions of D1 come out equal."""


TERMS = {
    1: Terms(3, 5, 2, 2.0, 1.0),
    2: Terms(3, 5, 2, 1.5, 1.05),
    3: Terms(6, 10, 3, 4.0, 1.3),
    4: Terms(10, 20, 4, 12.0, 1.7),
}
"""The keys are the log2 of a node's side."""
_NEGLIGIBLE = float(np.log(1e-2))
"""A search goes no further once the chance that it has found no kept voxel is this small."""
_RINGS = ((2, 2), (3, 4), (5, 6), (8, 10))
_SURE = 1 - 1e-4
_AXES = np.stack([np.eye(3, dtype=int), -np.eye(3, dtype=int)], axis=1)


def _near_to_far(size_log2: int) -> tuple[Ints, Ints]:
    """Return the offsets that are searched, and their squared lengths."""
    offsets = Window(TERMS[size_log2].searched).offsets
    squared = (offsets**2).sum(axis=1)
    order = np.argsort(squared, kind="stable")
    return offsets[order], squared[order]


@functools.cache
def _distance_table(size_log2: int) -> tuple[Ints, Ints]:
    offsets, squared = _near_to_far(size_log2)
    return brick_table(size_log2, offsets).astype(np.uint32), np.append(squared, TERMS[size_log2].beyond).astype("u1")


@kernel
def _distances(voxels: Array, adjacent: Array, table: Array, squared: Array) -> Array:
    nodes, volume = voxels.shape
    nearest = np.full((nodes + 1, volume), squared[-1], np.uint8)
    brick = np.empty(27 * volume, np.uint8)
    for node in range(nodes):
        brick[:] = squared[-1]
        for voxel in range(volume):
            if voxels[node, voxel]:
                indices = table[voxel]
                for step in range(len(indices)):
                    brick[indices[step]] = min(brick[indices[step]], squared[step])
        for slot in range(27):
            found = brick[slot * volume :]
            known = nearest[adjacent[node, slot]]
            for voxel in range(volume):
                known[voxel] = min(known[voxel], found[voxel])
    return nearest[:-1]


def source_distances(voxels: Bools, adjacent: Ints) -> Ints:
    """Return the squared distance from each voxel of each node to the nearest of the source's `voxels`."""
    return _distances(voxels, adjacent, *_distance_table(voxels.shape[1].bit_length() // 3))


class _Ring(NamedTuple):
    """A ring is a range of distances that is searched in one step."""

    table: torch.Tensor
    within: torch.Tensor
    """This matrix sums the ring's offsets up to each of its distances."""
    steps: torch.Tensor
    """These lead from each of its distances to the next."""


class _Tables(NamedTuple):
    sides: torch.Tensor
    two_aside: torch.Tensor
    columns: torch.Tensor
    """This has a row for each voxel and axis."""
    rings: list[_Ring]


@functools.cache
def _tables(size_log2: int, device: torch.device) -> _Tables:
    terms = TERMS[size_log2]

    def table(offsets: Ints) -> torch.Tensor:
        return torch.from_numpy(brick_table(size_log2, offsets.reshape(-1, 3))).to(device, torch.int32)

    offsets, squared = _near_to_far(size_log2)
    rings = []
    for low, high in _RINGS:
        inside = (low <= squared) & (squared <= high)
        if not inside.any():
            break
        distances = np.unique(squared[inside])
        following = squared[squared > high].min(initial=terms.beyond)
        within, steps = squared[inside, None] <= distances, np.diff(distances, append=following)
        rings.append(
            _Ring(table(offsets[inside]), *(torch.tensor(each, device=device).float() for each in (within, steps)))
        )
    columns = table(_AXES[:, :, None] * np.arange(2, terms.column + 1)[:, None]).view(3 << 3 * size_log2, -1)
    return _Tables(table(_AXES), table(2 * _AXES), columns, rings)


class Distortion(NamedTuple):
    """Each of these has a value for each eighth of each node."""

    errors: torch.Tensor
    """These are the squared errors in both directions."""
    holes: torch.Tensor
    """This is the expected number of rays along an axis that pass through the surface."""


class Source:
    """A source holds the points within some nodes, as `source_distances`. `adjacent` has the 27 rows around each."""

    def __init__(self, distances: torch.Tensor, adjacent: torch.Tensor) -> None:
        self.distances = distances
        self._adjacent = adjacent.view(-1)
        self._bits = distances.shape[1].bit_length() - 1
        self.terms = TERMS[self._bits // 3]
        self._tables = _tables(self._bits // 3, distances.device)
        self._points = (distances.view(-1) == 0).nonzero()[:, 0].int()
        self.point_count = len(self._points)
        self._sides = self._around(self._points, self._tables.sides)
        # Keeping a voxel costs its distance to the source, and at a source point it saves an error of at least 1.
        self._gains = (distances * self.terms.stray_weight).masked_fill_(distances == 0, -1)
        self._counts = (distances == 0).view(8 * len(distances), -1).sum(dim=1).float()
        # A ray counts where it crosses the surface steeply, away from an edge. An absent node tells nothing of edges.
        padded = torch.nn.functional.pad(distances, (0, 0, 0, 1), value=1).view(-1)
        aside = _take(padded, self._around(self._points, self._tables.two_aside)).view(-1, 3, 2)
        at_an_edge = (aside >= 4).any(dim=2)
        self._faces = (aside > 0).all(dim=2) & ~at_an_edge.roll(1, 1) & ~at_an_edge.roll(2, 1)

    def __call__(self, kept: torch.Tensor) -> Distortion:
        """Return the distortion, given the probability that each voxel of each node is kept."""
        nodes = len(kept)
        flat = torch.nn.functional.pad(kept, (0, 0, 0, 1)).view(-1)

        def log_unkept(places: torch.Tensor) -> torch.Tensor:
            return (_take(flat, places) * -_SURE).log1p()

        def add(total: torch.Tensor, points: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
            return total.index_add(0, points >> self._bits - 3, values)

        errors = (kept * self._gains).view(8 * nodes, -1).sum(dim=1) + self._counts
        own = log_unkept(self._points)
        rows = (own > _NEGLIGIBLE).nonzero()[:, 0]
        points, own = self._points[rows], _take(own, rows)
        sides = log_unkept(self._sides[rows]).view(-1, 3, 2).sum(dim=2)

        along = (own[:, None] + sides).view(-1)
        rays = ((along > _NEGLIGIBLE) & self._faces[rows].view(-1)).nonzero()[:, 0]
        starts = points[rays // 3]
        column = self._around(starts, self._tables.columns, 3 * (starts & (1 << self._bits) - 1) + rays % 3)
        holes = add(torch.zeros_like(errors), starts, (_take(along, rays) + log_unkept(column).sum(dim=1)).exp())

        # The expected squared distance is the sum, over the distances, of the chance that nothing is kept within it.
        none = own + sides.sum(dim=1)
        errors = add(errors, points, none.exp())
        for ring in self._tables.rings:
            rows = (none > _NEGLIGIBLE).nonzero()[:, 0]
            points = points[rows]
            within = _take(none, rows)[:, None] + log_unkept(self._around(points, ring.table)) @ ring.within
            errors = add(errors, points, within.exp() @ ring.steps)
            none = within[:, -1]
        return Distortion(errors.view(nodes, 8), holes.view(nodes, 8))

    def _around(self, points: torch.Tensor, table: torch.Tensor, rows: torch.Tensor | None = None) -> torch.Tensor:
        """Return the voxels that a `brick_table` leads to from these. Its rows are by voxel, unless they are given."""
        last = (1 << self._bits) - 1
        places = table.index_select(0, points & last if rows is None else rows)
        nodes = _take(self._adjacent, (places >> self._bits).add_((points >> self._bits)[:, None], alpha=27))
        return (places & last).add_(nodes, alpha=last + 1)


def _take(values: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    return values.index_select(0, places.view(-1)).view(places.shape)
