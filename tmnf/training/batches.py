"""Batches of octree nodes, cut from training clouds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys
from tmnf.fitting.distortion import Source
from tmnf.model import morton
from tmnf.model.grid import ADJACENT, Grid
from tmnf.model.network import Tap, Tensor, chunks, context_condition
from tmnf.training.clouds import draw_view
from tmnf.training.recipes import Recipe

_FIELD_PATCHES = 4
"""A field's batch is a few runs of leaves in Morton order: compact patches, since leaves see their neighbours."""
_CONTEXT_ROWS = (10_000, 8000, 9000, 6000, 2000, 500)
"""Parents taken from each level of a cloud, finest first."""


@dataclass(frozen=True, eq=False)
class ContextBatch:
    gathered: dict[Tap, Array]
    children: Bools


@dataclass(frozen=True, eq=False)
class FieldBatch:
    gathered: dict[Tap, Array]
    source: Source


def _taps_of(recipe: Recipe, tensor: Tensor) -> set[Tap]:
    return {tap for shape in recipe.stages.values() for tap in shape.taps if tap.tensor == tensor}


def context_rows(recipe: Recipe, level: Keys, height: int, rng: np.random.Generator) -> ContextBatch:
    """Some parents of a level. A child's window holds the true bits, but only of planes before its own."""
    parents = morton.ancestors(level)
    runs = chunks(len(parents), 64)
    chosen = np.sort(rng.permutation(len(runs))[: -(-_CONTEXT_ROWS[height] // 64)])
    rows = np.concatenate([runs[index] for index in chosen])
    children = morton.occupancy(parents, level)
    above, below = Grid(parents), Grid(morton.children(parents))
    gathered = {tap: above.occupied(rows, tap.window) for tap in _taps_of(recipe, Tensor.OCCUPANCY)}
    for tap in _taps_of(recipe, Tensor.CONDITION):
        gathered[tap] = np.tile(context_condition(height), (len(rows), 1))
    decided, candidates = np.append(children, False), (8 * rows[:, None] + np.arange(8)).ravel()
    for tap in _taps_of(recipe, Tensor.DECIDED):
        windows = [decided.take(below.neighbours(candidates[part], tap.window)) for part in chunks(len(candidates))]
        gathered[tap] = np.concatenate(windows).reshape(len(rows), -1)
    return ContextBatch(gathered, children[rows])


def context_batches(
    recipe: Recipe, clouds: Sequence[Ints], count: int, rng: np.random.Generator
) -> Iterator[ContextBatch]:
    parts: list[ContextBatch] = []
    while sum(len(part.children) for part in parts) < count * recipe.batch_nodes:
        level = draw_view(clouds, rng)
        for height in range(len(_CONTEXT_ROWS)):
            parts.append(context_rows(recipe, level, height, rng))
            level = morton.ancestors(level)
    gathered = {tap: np.concatenate([part.gathered[tap] for part in parts]) for tap in parts[0].gathered}
    children = np.concatenate([part.children for part in parts])
    for rows in rng.permutation(len(children))[: count * recipe.batch_nodes].reshape(count, -1):
        yield ContextBatch({tap: values.take(rows, axis=0) for tap, values in gathered.items()}, children[rows])


def _field_patches(recipe: Recipe, voxels: Keys) -> Iterator[FieldBatch]:
    size_log2 = recipe.leaf_size_log2
    grid = Grid(morton.ancestors(voxels, size_log2))
    inside = morton.occupancy(grid.keys, voxels, size_log2)
    for rows in chunks(len(grid), recipe.batch_nodes // _FIELD_PATCHES):
        adjacent = grid.neighbours(rows, ADJACENT) - np.int32(rows[0])
        adjacent[(adjacent < 0) | (adjacent >= len(rows))] = len(rows)
        gathered = {tap: grid.occupied(rows, tap.window) for tap in _taps_of(recipe, Tensor.OCCUPANCY)}
        yield FieldBatch(gathered, Source.of(size_log2, inside[rows], adjacent))


def _join(patches: Sequence[FieldBatch]) -> FieldBatch:
    sources = [patch.source for patch in patches]
    firsts = np.cumsum([0] + [len(source.voxels) for source in sources], dtype=np.int32)
    adjacent = [
        np.where(source.adjacent < len(source.voxels), source.adjacent + first, firsts[-1])
        for source, first in zip(sources, firsts, strict=False)
    ]
    return FieldBatch(
        {tap: np.concatenate([patch.gathered[tap] for patch in patches]) for tap in patches[0].gathered},
        Source(
            sources[0].size_log2,
            np.concatenate([source.voxels for source in sources]),
            np.concatenate(adjacent),
            np.concatenate([source.distances for source in sources]),
        ),
    )


def field_batches(recipe: Recipe, clouds: Sequence[Ints], count: int, rng: np.random.Generator) -> Iterator[FieldBatch]:
    patches: list[FieldBatch] = []
    while len(patches) < count * _FIELD_PATCHES:
        patches += _field_patches(recipe, draw_view(clouds, rng))
    for chosen in rng.permutation(len(patches))[: count * _FIELD_PATCHES].reshape(count, -1):
        yield _join([patches[index] for index in chosen])
