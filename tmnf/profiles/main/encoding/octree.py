"""Coding the octree: each LoD in whichever mode costs fewer bits."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Floats, Ints, Keys, chunks
from tmnf.bitstream.entropy import RangeEncoder, ideal_bits
from tmnf.bitstream.syntax import Octree
from tmnf.bitstream.tables import MAX_LOGIT, sigmoid_table
from tmnf.geometry import morton
from tmnf.networks.integer import Perceptron
from tmnf.networks.network import Layer
from tmnf.parallel import Workers
from tmnf.profiles.main.dense import Context, DenseModel, coding_order
from tmnf.profiles.main.sparse import Mixer, code_sparse_lod, new_mixer

_FREE_PLANES = 3000
_CANDIDATES_PER_PLANE = 24
"""Starting a plane costs the decoder about as much as this many candidates. Thinner LoDs are never dense."""
_MIN_CHILDREN = 1.7
"""The parents of a surface have at least this many children on average."""
_CHUNK_CANDIDATES = 4096
_SAMPLE_RUN = 1024
_ROUGH_ROWS = 40_000
_TRIAL_PARENTS = 8192
_MAX_TRIAL_RATIO = 1.25
"""The sparse mode is dropped for a large LoD if a trial on some parents takes this many times the dense mode's bits."""


@dataclass(frozen=True, eq=False)
class Lod:
    """This is one LoD to be coded, given as the occupancy of its parents' children."""

    parents: Keys
    decisions: Array
    """There are eight for each parent, and a last 0 that stands for every candidate that does not exist."""
    dense: DenseModel | None
    """This is None where the dense mode is not worth trying."""
    order: Ints | None = None
    """This is the dense mode's coding order."""

    def frequencies(self, child_layers: tuple[Layer, ...]) -> Callable[[Ints], Ints]:
        """Return the function that gives the dense mode's frequency of a 1 for any parents' candidates."""
        assert self.dense
        child_stage = self.dense.perceptron(child_layers)
        table = sigmoid_table().astype(np.int32)
        return lambda rows: table.take(self.evaluate(child_stage, rows)[:, 0].astype(np.intp) + MAX_LOGIT, mode="clip")

    def evaluate(self, child_stage: Perceptron, rows: Ints) -> Floats:
        """Return what the decoder will get from the child stage, for all eight candidates of some parents."""
        assert self.dense
        parents = rows[::8] >> 3
        return child_stage(self._windows(parents).astype(np.float32), child_stage.begin(self.dense.known(parents)))

    @functools.cached_property
    def _windows(self) -> Callable[[Ints], Array]:
        assert self.dense
        return self.dense.windows(self.decisions)


def is_surface(lod: Keys) -> bool:
    """Tell whether the LoD is dense enough to form a surface, which is what the prior's networks can predict."""
    return len(lod) >= _MIN_CHILDREN * len(morton.ancestors(lod))


def split_lods(
    leaves: Keys, depth: int, context: Context, workers: Workers, sparse_lods: int | None = None
) -> list[Lod]:
    """Return the coded LoDs, from the root down. Without `sparse_lods`, any that forms a surface may be dense."""
    lods = []
    nodes = leaves
    for height in range(context.leaf_size_log2, depth):
        parents = morton.ancestors(nodes)
        decisions = np.append(morton.occupancy(parents, nodes), False)
        lod = Lod(parents, decisions, None)
        if is_surface(nodes) if sparse_lods is None else not sparse_lods >> depth - 1 - height & 1:
            order, edges = coding_order(parents)
            if sparse_lods is not None or len(edges) <= _FREE_PLANES + len(order) // _CANDIDATES_PER_PLANE:
                lod = Lod(parents, decisions, DenseModel(context, parents, height, workers), order)
        lods.append(lod)
        nodes = parents
    return lods[::-1]


def sample_of(lods: list[Lod], row_budget: int) -> tuple[list[tuple[Lod, Ints]], float]:
    """Return runs of candidates spread over the dense LoDs, and how many candidates each sampled one stands for."""
    pieces = [(lod, rows) for lod in lods if lod.dense for rows in chunks(8 * len(lod.parents), _SAMPLE_RUN)]
    total = sum(len(rows) for _, rows in pieces)
    sample = pieces[:: max(1, -(-total // row_budget))]
    return sample, total / max(1, sum(len(rows) for _, rows in sample))


def rough_bits(leaves: Keys, context: Context, workers: Workers) -> float:
    """Estimate the bits of the dense ones among the finest LoDs, from a sample."""
    lods = split_lods(leaves, max(context.leaf_size_log2, 2) + 1, context, workers)
    sample, weight = sample_of(lods, _ROUGH_ROWS)
    frequencies = {lod: lod.frequencies(context.child_layers) for lod in lods if lod.dense}
    return weight * sum(ideal_bits(lod.decisions[rows], frequencies[lod](rows)) for lod, rows in sample)


def encode_octree(
    lods: list[Lod], leaf_count: int, child_layers: tuple[Layer, ...], workers: Workers, given_modes: int | None
) -> Octree:
    """Return the octree unit. `given_modes` is the `sparse_lods` that the LoDs were split with."""
    coder = RangeEncoder()
    mixer = new_mixer()
    sparse_lods = 0
    for index, lod in enumerate(lods):
        pieces = chunks(8 * len(lod.parents), _CHUNK_CANDIDATES)
        dense = np.concatenate(workers.map(lod.frequencies(child_layers), pieces)) if lod.dense else None
        if dense is None or (given_modes is None and _sparse_may_win(lod, dense, mixer, workers)):
            sparse, mixer_after = _sparse_decisions(lod, mixer, workers)
            if dense is None or ideal_bits(*sparse) <= ideal_bits(lod.decisions[:-1], dense):
                coder.bits(*sparse)
                mixer = mixer_after
                sparse_lods = sparse_lods | 1 << index
                continue
        coder.bits(lod.decisions[lod.order], dense[lod.order])
    return Octree(leaf_count=leaf_count, sparse_lods=sparse_lods, octree_data=coder.finish())


def _sparse_may_win(lod: Lod, dense: Ints, mixer: Mixer, workers: Workers) -> bool:
    """Tell whether the sparse mode is worth running on the whole LoD. A large LoD is judged by a part of it."""
    if len(lod.parents) < 2 * _TRIAL_PARENTS:
        return True
    first = len(lod.parents) // 2
    rows = slice(8 * first, 8 * (first + _TRIAL_PARENTS))
    part = Lod(lod.parents[first : first + _TRIAL_PARENTS], lod.decisions[rows], None)
    sparse, _ = _sparse_decisions(part, mixer, workers)
    return ideal_bits(*sparse) < _MAX_TRIAL_RATIO * ideal_bits(part.decisions, dense[rows])


def _sparse_decisions(lod: Lod, mixer: Mixer, workers: Workers) -> tuple[tuple[Array, Ints], Mixer]:
    """Return the sparse mode's decisions and frequencies in coding order, and the adapted mixer."""
    decisions = []
    frequencies = []

    def record(rows: Ints, child: int, ones: Ints) -> Array:
        decisions.append(lod.decisions[8 * rows + child])
        frequencies.append(ones.astype(np.int32))
        return decisions[-1]

    _, mixer = code_sparse_lod(lod.parents, mixer, record, workers)
    return (np.concatenate(decisions), np.concatenate(frequencies)), mixer
