"""Coding the octree: each level in whichever mode costs fewer bits."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Floats, Ints, Keys
from tmnf.bitstream.entropy import RangeEncoder, ideal_bits
from tmnf.bitstream.syntax import Octree
from tmnf.bitstream.tables import MAX_LOGIT, sigmoid_table
from tmnf.model import morton
from tmnf.model.dense import DenseModel, child_planes
from tmnf.model.network import Layer, Network, Perceptron, chunks
from tmnf.model.sparse import Counts, code_sparse_level
from tmnf.parallel import Workers

_FREE_PLANES, _CANDIDATES_PER_PLANE = 3000, 24
"""Starting a plane costs the decoder about as much as this many candidates. Thinner levels are never dense."""
_MIN_CHILDREN = 1.7
_CHUNK_CANDIDATES = 4096
_TRIAL_PARENTS, _FAR_BEHIND = 8192, 1.25


@dataclass(frozen=True, eq=False)
class Level:
    parents: Keys
    decisions: Array
    """Eight for each parent, and a last 0 that stands for every candidate that does not exist."""
    dense: DenseModel | None
    """None where the dense mode is not worth trying."""

    def evaluate(self, child_stage: Perceptron, rows: Ints) -> Floats:
        """What the decoder will get from the child stage. Windows are causal, so all decisions may be there already."""
        assert self.dense
        return child_stage(self._windows(rows).astype(np.float32), child_stage.begin(self.dense.inherited(rows)))

    @functools.cached_property
    def _windows(self) -> Callable[[Ints], Array]:
        assert self.dense
        return self.dense.windows(self.decisions)


def is_surface(level: Keys) -> bool:
    """Whether parents have enough children for the networks to have a surface to follow."""
    return len(level) >= _MIN_CHILDREN * len(morton.ancestors(level))


def _has_few_planes(parents: Keys) -> bool:
    planes = np.count_nonzero(morton.run_starts(np.sort(child_planes(parents))))
    return bool(planes <= _FREE_PLANES + 8 * len(parents) // _CANDIDATES_PER_PLANE)


def split_levels(leaves: Keys, depth: int, leaf_size_log2: int, context: Network, workers: Workers) -> list[Level]:
    """The coded levels, from the root down."""
    levels, nodes = [], leaves
    for height in range(leaf_size_log2, depth):
        parents = morton.ancestors(nodes)
        try_dense = is_surface(nodes) and _has_few_planes(parents)
        model = DenseModel(context, parents, height, workers) if try_dense else None
        levels.append(Level(parents, np.append(morton.occupancy(parents, nodes), False), model))
        nodes = parents
    return levels[::-1]


def encode_octree(levels: list[Level], leaf_count: int, child_layers: tuple[Layer, ...], workers: Workers) -> Octree:
    coder, counts, sparse_levels = RangeEncoder(), Counts(), 0
    for index, level in enumerate(levels):
        dense = _dense_frequencies(level, child_layers, workers) if level.dense else None
        if dense is None or _sparse_may_win(level, dense, counts):
            sparse, counts_after = _sparse_decisions(level, counts)
            if dense is None or ideal_bits(*sparse) <= ideal_bits(level.decisions[:-1], dense):
                coder.bits(*sparse)
                counts, sparse_levels = counts_after, sparse_levels | 1 << index
                continue
        order = np.argsort(child_planes(level.parents), kind="stable")
        coder.bits(level.decisions[order], dense[order])
    return Octree(leaf_count=leaf_count, sparse_levels=sparse_levels, octree_data=coder.finish())


def _dense_frequencies(level: Level, child_layers: tuple[Layer, ...], workers: Workers) -> Ints:
    """The frequency of a 1 for each candidate."""
    assert level.dense
    child_stage, table = level.dense.perceptron(child_layers), sigmoid_table().astype(np.int32)

    def frequencies(rows: Ints) -> Ints:
        return table.take(level.evaluate(child_stage, rows)[:, 0].astype(np.intp) + MAX_LOGIT, mode="clip")

    return np.concatenate(workers.map(frequencies, chunks(8 * len(level.parents), _CHUNK_CANDIDATES)))


def _sparse_may_win(level: Level, dense: Ints, counts: Counts) -> bool:
    """False where a part of a large level already shows the sparse mode far behind."""
    if len(level.parents) < 2 * _TRIAL_PARENTS:
        return True
    first = len(level.parents) // 2
    rows = slice(8 * first, 8 * (first + _TRIAL_PARENTS))
    part = Level(level.parents[first : first + _TRIAL_PARENTS], level.decisions[rows], None)
    return ideal_bits(*_sparse_decisions(part, counts)[0]) < _FAR_BEHIND * ideal_bits(part.decisions, dense[rows])


def _sparse_decisions(level: Level, counts: Counts) -> tuple[tuple[Array, Ints], Counts]:
    decisions, frequencies = [], []

    def record(rows: Ints, child: int, ones: Ints) -> Array:
        decisions.append(level.decisions[8 * rows + child])
        frequencies.append(ones.astype(np.int32))
        return decisions[-1]

    _, counts = code_sparse_level(level.parents, counts, record)
    return (np.concatenate(decisions), np.concatenate(frequencies)), counts
