"""A scene is all that stays fixed while the leaves and latents of some parents are chosen.

It is plain arrays, so that one process can prepare it for another. The encoder makes one for each tile of a slice,
and the training one for each batch.
"""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys
from tmnf.fitting.distortion import source_distances
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, Grid, Window, parents_window
from tmnf.networks.network import OF_THE_REFERENCE, Tap, Tensor
from tmnf.networks.reference import Reference
from tmnf.networks.taps import Gatherer

Taps = Mapping[int, tuple[Tap, ...]]
"""These are a network's taps, by stage."""


class Nodes(NamedTuple):
    """These are the nodes that a network is evaluated on, with their neighbours and their taps of the reference."""

    neighbours: Ints
    window: Window
    reference: dict[Tap, Array]


class Scene(NamedTuple):
    leaf_size_log2: int
    adjacent: Ints
    """This has the rows of the 27 parents around each."""
    distances: Ints
    """These are `source_distances`, with a row for each parent."""
    context: Nodes
    """These are the parents, and then the nodes of each LoD above them."""
    lod_sizes: list[int]
    candidates: dict[Tap, Array]
    """These are the child stage's taps of the reference."""
    upper_flags: Bools
    """These are the children of the nodes above the parents. The first flags that are set stand for the parents."""
    field: Nodes | None
    """These are all the children of the parents."""


def make_scene(
    parents: Keys, voxels: Bools, size_log2: int, context: Taps, field: Taps, reference: Reference, lods: int
) -> Scene:
    """Return the scene of these parents, from the source's `voxels` in each. It has the rates of this many LoDs."""
    grids = [Grid(morton.ancestors(parents, steps)) for steps in range(lods)]
    adjacent = grids[0].neighbours(np.arange(len(parents)), ADJACENT)
    decided, *child_taps = context[Tensor.CHILD]
    parent_taps = [tap for name, taps in context.items() if name != Tensor.CHILD for tap in taps]
    parent_taps.append(Tap(Tensor.OCCUPANCY, 1, parents_window(decided.window).radius_squared))
    above = [_nodes(grid, parent_taps, reference, size_log2 + 1 + lod) for lod, grid in enumerate(grids)]
    below = [
        _reference_taps(Grid(morton.children(grid.keys)), child_taps, reference, size_log2 + lod) if reference else {}
        for lod, grid in enumerate(grids)
    ]
    sizes = [len(grid) for grid in grids]
    firsts = np.cumsum([0, *sizes], dtype=np.int32)
    neighbours = [
        np.where(lod.neighbours < size, lod.neighbours + first, firsts[-1])
        for lod, size, first in zip(above, sizes, firsts, strict=False)
    ]
    upper_flags = [morton.occupancy(upper.keys, lower.keys) for lower, upper in itertools.pairwise(grids)]
    field_nodes = None
    if field:
        grid = Grid(morton.children(parents))
        field_nodes = _nodes(grid, [tap for taps in field.values() for tap in taps], reference, size_log2)
    return Scene(
        size_log2,
        adjacent,
        source_distances(voxels, adjacent),
        Nodes(np.concatenate(neighbours), above[0].window, _stacked([lod.reference for lod in above])),
        sizes,
        _stacked(below),
        np.concatenate(upper_flags),
        field_nodes,
    )


def _nodes(grid: Grid, taps: list[Tap], reference: Reference, height: int) -> Nodes:
    window = Window(max(tap.radius_squared for tap in taps if tap.tensor not in OF_THE_REFERENCE))
    return Nodes(grid.neighbours(np.arange(len(grid)), window), window, _reference_taps(grid, taps, reference, height))


def _reference_taps(grid: Grid, taps: Iterable[Tap], reference: Reference, height: int) -> dict[Tap, Array]:
    gatherer = Gatherer(grid, reference=reference.get(height))
    return {tap: gatherer(tap)(np.arange(len(grid))) for tap in set(taps) if tap.tensor in OF_THE_REFERENCE}


def _stacked(lods: list[dict[Tap, Array]]) -> dict[Tap, Array]:
    return {tap: np.concatenate([lod[tap] for lod in lods]) for tap in lods[0]}
