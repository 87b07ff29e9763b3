"""Coding the octree: each level in whichever mode costs fewer bits."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Floats, Ints, Keys, chunks
from tmnf.bitstream.entropy import RangeEncoder, ideal_bits
from tmnf.bitstream.syntax import Octree
from tmnf.bitstream.tables import MAX_LOGIT, sigmoid_table
from tmnf.geometry import morton
from tmnf.networks.mixing import Mixer
from tmnf.networks.network import Layer, Perceptron
from tmnf.parallel import Workers
from tmnf.profiles.main.dense import Context, DenseModel, coding_order
from tmnf.profiles.main.sparse import code_sparse_level, new_mixer

_FREE_PLANES, _CANDIDATES_PER_PLANE = 3000, 24
"""Starting a plane costs the decoder about as much as this many candidates. Thinner levels are never dense."""
_MIN_CHILDREN = 1.7
_CHUNK_CANDIDATES, _SAMPLE_RUN, _ROUGH_ROWS = 4096, 1024, 40_000
_TRIAL_PARENTS, _FAR_BEHIND = 8192, 1.25


@dataclass(frozen=True, eq=False)
class Level:
    parents: Keys
    decisions: Array
    """Eight for each parent, and a last 0 that stands for every candidate that does not exist."""
    dense: DenseModel | None
    """None where the dense mode is not worth trying."""
    order: Ints | None = None
    """The dense mode's coding order."""

    def frequencies(self, child_layers: tuple[Layer, ...]) -> Callable[[Ints], Ints]:
        """The function that gives the dense mode's frequency of a 1 for any candidates."""
        assert self.dense
        child_stage, table = self.dense.perceptron(child_layers), sigmoid_table().astype(np.int32)
        return lambda rows: table.take(self.evaluate(child_stage, rows)[:, 0].astype(np.intp) + MAX_LOGIT, mode="clip")

    def evaluate(self, child_stage: Perceptron, rows: Ints) -> Floats:
        """What the decoder will get from the child stage. Windows are causal, so all decisions may be there already."""
        assert self.dense
        return child_stage(self._windows(rows).astype(np.float32), child_stage.begin(self.dense.known(rows)))

    @functools.cached_property
    def _windows(self) -> Callable[[Ints], Array]:
        assert self.dense
        return self.dense.windows(self.decisions)


def is_surface(level: Keys) -> bool:
    """Whether parents have enough children for the networks to have a surface to follow."""
    return len(level) >= _MIN_CHILDREN * len(morton.ancestors(level))


def split_levels(
    leaves: Keys, depth: int, context: Context, workers: Workers, sparse_levels: int | None = None
) -> list[Level]:
    """The coded levels, from the root down. Without `sparse_levels`, those that look like a surface may be dense."""
    levels, nodes = [], leaves
    for height in range(context.leaf_size_log2, depth):
        parents = morton.ancestors(nodes)
        decisions = np.append(morton.occupancy(parents, nodes), False)
        level = Level(parents, decisions, None)
        if is_surface(nodes) if sparse_levels is None else not sparse_levels >> depth - 1 - height & 1:
            order, edges = coding_order(parents)
            if sparse_levels is not None or len(edges) <= _FREE_PLANES + len(order) // _CANDIDATES_PER_PLANE:
                level = Level(parents, decisions, DenseModel(context, parents, height, workers), order)
        levels.append(level)
        nodes = parents
    return levels[::-1]


def sample_of(levels: list[Level], row_budget: int) -> tuple[list[tuple[Level, Ints]], float]:
    """Runs of candidates spread over the dense levels, and how many candidates each of them stands for."""
    pieces = [(level, rows) for level in levels if level.dense for rows in chunks(8 * len(level.parents), _SAMPLE_RUN)]
    total = sum(len(rows) for _, rows in pieces)
    sample = pieces[:: max(1, -(-total // row_budget))]
    return sample, total / max(1, sum(len(rows) for _, rows in sample))


def rough_bits(leaves: Keys, context: Context, workers: Workers) -> float:
    """The bits of the dense ones among the last levels, from a sample."""
    levels = split_levels(leaves, max(context.leaf_size_log2, 2) + 1, context, workers)
    sample, weight = sample_of(levels, _ROUGH_ROWS)
    frequencies = {level: level.frequencies(context.child_layers) for level in levels if level.dense}
    return weight * sum(ideal_bits(level.decisions[rows], frequencies[level](rows)) for level, rows in sample)


def encode_octree(
    levels: list[Level], leaf_count: int, child_layers: tuple[Layer, ...], workers: Workers, given_modes: int | None
) -> Octree:
    """`given_modes` is the `sparse_levels` that the levels were split with."""
    coder, mixer, sparse_levels = RangeEncoder(), new_mixer(), 0
    for index, level in enumerate(levels):
        pieces = chunks(8 * len(level.parents), _CHUNK_CANDIDATES)
        dense = np.concatenate(workers.map(level.frequencies(child_layers), pieces)) if level.dense else None
        if dense is None or (given_modes is None and _sparse_may_win(level, dense, mixer, workers)):
            sparse, mixer_after = _sparse_decisions(level, mixer, workers)
            if dense is None or ideal_bits(*sparse) <= ideal_bits(level.decisions[:-1], dense):
                coder.bits(*sparse)
                mixer, sparse_levels = mixer_after, sparse_levels | 1 << index
                continue
        coder.bits(level.decisions[level.order], dense[level.order])
    return Octree(leaf_count=leaf_count, sparse_levels=sparse_levels, octree_data=coder.finish())


def _sparse_may_win(level: Level, dense: Ints, mixer: Mixer, workers: Workers) -> bool:
    """False where a part of a large level already shows the sparse mode far behind."""
    if len(level.parents) < 2 * _TRIAL_PARENTS:
        return True
    first = len(level.parents) // 2
    rows = slice(8 * first, 8 * (first + _TRIAL_PARENTS))
    part = Level(level.parents[first : first + _TRIAL_PARENTS], level.decisions[rows], None)
    return ideal_bits(*_sparse_decisions(part, mixer, workers)[0]) < _FAR_BEHIND * ideal_bits(
        part.decisions, dense[rows]
    )


def _sparse_decisions(level: Level, mixer: Mixer, workers: Workers) -> tuple[tuple[Array, Ints], Mixer]:
    decisions, frequencies = [], []

    def record(rows: Ints, child: int, ones: Ints) -> Array:
        decisions.append(level.decisions[8 * rows + child])
        frequencies.append(ones.astype(np.int32))
        return decisions[-1]

    _, mixer = code_sparse_level(level.parents, mixer, record, workers)
    return (np.concatenate(decisions), np.concatenate(frequencies)), mixer
