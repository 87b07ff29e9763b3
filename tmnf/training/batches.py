"""Batches of octree nodes, cut from training examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Bools, Ints, chunks
from tmnf.fitting.distortion import Source
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, Grid
from tmnf.networks.network import Tap, Tensor, context_condition
from tmnf.networks.taps import Gatherer
from tmnf.training.examples import Example, View, draw_view
from tmnf.training.recipes import Recipe

_FIELD_PATCHES = 4
"""A field's batch has this many compact patches, or runs in Morton order, since leaves tap their neighbours."""
_CONTEXT_ROWS = (20_000, 10_000, 9000, 6000, 2000, 500)
"""At most about this many parents are taken from each LoD of a cloud, by height."""

Gathered = dict[tuple[int, Tap], Array]
"""This holds the values of the input taps, by stage and tap."""


@dataclass(frozen=True, eq=False)
class ContextBatch:
    """A context batch has a row for each parent: the context network's inputs, and the eight flags to predict."""

    gathered: Gathered
    children: Bools


@dataclass(frozen=True, eq=False)
class FieldBatch:
    """A field batch has a row for each leaf, and for each cell with source points that the search switched off."""

    gathered: Gathered
    source: Source
    is_leaf: Bools


def _known_taps(recipe: Recipe, name: int, gatherer: Gatherer, rows: Ints) -> Gathered:
    return gatherer.gather_known([(name, tap) for tap in recipe.stages[name].taps], rows)


def context_rows(recipe: Recipe, view: View, height: int, rng: np.random.Generator) -> ContextBatch:
    """Return a random sample of an LoD's parents. A child's window holds the true flags, but only of earlier planes."""
    lod = morton.ancestors(view.leaves, height - view.leaf_size_log2)
    parents = morton.ancestors(lod)
    runs = chunks(len(parents), 64)
    chosen = np.sort(rng.permutation(len(runs))[: -(-_CONTEXT_ROWS[height] // 64)])
    rows = np.concatenate([runs[index] for index in chosen])
    children = morton.occupancy(parents, lod)
    candidates = (8 * rows[:, None] + np.arange(8)).ravel()
    above = Gatherer(Grid(parents), context_condition(height, view.leaf_size_log2), view.reference.get(height + 1))
    below = Gatherer(Grid(morton.children(parents)), reference=view.reference.get(height))
    decided = recipe.stages[Tensor.CHILD].taps[0]
    gathered = _known_taps(recipe, Tensor.PARENT, above, rows) | _known_taps(recipe, Tensor.CHILD, below, candidates)
    gathered[Tensor.CHILD, decided] = below(decided, np.append(children, False))(candidates)
    return ContextBatch({key: values.reshape(len(rows), -1) for key, values in gathered.items()}, children[rows])


def context_batches(
    recipe: Recipe, examples: Sequence[Example], count: int, rng: np.random.Generator
) -> Iterator[ContextBatch]:
    """Yield `count` batches of shuffled parents, from all LoDs of several views."""
    parts: list[ContextBatch] = []
    while sum(len(part.children) for part in parts) < count * recipe.batch_nodes:
        view = draw_view(examples, recipe.predicted, rng)
        parts += [context_rows(recipe, view, height, rng) for height in range(view.leaf_size_log2, len(_CONTEXT_ROWS))]
    gathered = {key: np.concatenate([part.gathered[key] for part in parts]) for key in parts[0].gathered}
    children = np.concatenate([part.children for part in parts])
    for rows in rng.permutation(len(children))[: count * recipe.batch_nodes].reshape(count, -1):
        yield ContextBatch({key: values.take(rows, axis=0) for key, values in gathered.items()}, children[rows])


def _field_patches(recipe: Recipe, view: View) -> Iterator[FieldBatch]:
    """Cut a view into patches. A cell outside a patch counts as absent in the patch's `adjacent`."""
    size_log2 = view.leaf_size_log2
    leaves = Grid(view.leaves)
    cells = Grid(np.union1d(view.leaves, morton.ancestors(view.voxels, size_log2)))
    inside = morton.occupancy(cells.keys, view.voxels, size_log2)
    leaf_rows = morton.find(view.leaves, cells.keys)
    gathered: Gathered = {}
    gatherer = Gatherer(leaves, reference=view.reference.get(size_log2))
    for name in recipe.stages:
        gathered |= _known_taps(recipe, name, gatherer, leaf_rows.clip(0, len(leaves) - 1))
    for rows in chunks(len(cells), recipe.batch_nodes // _FIELD_PATCHES):
        adjacent = cells.neighbours(rows, ADJACENT) - np.int32(rows[0])
        run = slice(rows[0], rows[-1] + 1)
        adjacent[(adjacent < 0) | (adjacent >= len(rows))] = len(rows)
        yield FieldBatch(
            {key: values[run] for key, values in gathered.items()},
            Source.of(size_log2, inside[run], adjacent),
            leaf_rows[run] < len(leaves),
        )


def _join(patches: Sequence[FieldBatch]) -> FieldBatch:
    """Return the patches as one batch, with their neighbours' rows renumbered."""
    sources = [patch.source for patch in patches]
    firsts = np.cumsum([0] + [len(source.voxels) for source in sources], dtype=np.int32)
    adjacent = [
        np.where(source.adjacent < len(source.voxels), source.adjacent + first, firsts[-1])
        for source, first in zip(sources, firsts, strict=False)
    ]
    return FieldBatch(
        {key: np.concatenate([patch.gathered[key] for patch in patches]) for key in patches[0].gathered},
        Source(
            sources[0].size_log2,
            np.concatenate([source.voxels for source in sources]),
            np.concatenate(adjacent),
            np.concatenate([source.distances for source in sources]),
        ),
        np.concatenate([patch.is_leaf for patch in patches]),
    )


def field_batches(
    recipe: Recipe, examples: Sequence[Example], count: int, rng: np.random.Generator
) -> Iterator[FieldBatch]:
    """Yield `count` batches of shuffled patches, from several views."""
    patches: list[FieldBatch] = []
    while len(patches) < count * _FIELD_PATCHES:
        patches += _field_patches(recipe, draw_view(examples, recipe.predicted, rng))
    for chosen in rng.permutation(len(patches))[: count * _FIELD_PATCHES].reshape(count, -1):
        yield _join([patches[index] for index in chosen])
