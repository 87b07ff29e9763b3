"""Decoding the octree, LoD by LoD (specification, clause 8.2)."""

import itertools

import numpy as np

from tmnf.arrays import Bools, Floats, Ints, Keys
from tmnf.bitstream.entropy import RangeDecoder, bit_models
from tmnf.bitstream.syntax import Octree
from tmnf.bitstream.tables import MAX_LOGIT, sigmoid_table
from tmnf.errors import Violation
from tmnf.geometry import morton
from tmnf.parallel import Workers
from tmnf.profiles.main.dense import Context, DenseModel, coding_order
from tmnf.profiles.main.sparse import code_sparse_lod, new_mixer

_BATCH_ROWS = 12_000
"""A batch has about this many candidates. Large LoDs take more, since parents at a boundary are evaluated twice."""


def decode_octree(depth: int, unit: Octree, context: Context, workers: Workers) -> Keys:
    """Decode each LoD in the mode that the unit gives it, and return the leaves."""
    lods = depth - context.leaf_size_log2
    if unit.sparse_lods >> lods:
        raise Violation("sparse_lods", "4.6", f"it names an LoD beyond the {lods} that are coded")
    coder = RangeDecoder(unit.octree_data, "octree_data")
    nodes = np.zeros(1, np.int64)
    mixer = new_mixer(unit.format_version)
    for lod in range(lods):
        if unit.sparse_lods >> lod & 1:
            occupied, mixer = code_sparse_lod(nodes, mixer, lambda _, __, ones: coder.bits(bit_models(ones)), workers)
        else:
            model = DenseModel(context, nodes, depth - lod - 1, workers)
            occupied = _decode_dense_lod(coder, context, model, nodes, workers)
        if not 0 < np.count_nonzero(occupied) <= unit.leaf_count:
            raise Violation("octree_data", "4.6", f"LoD {lod + 1} has no nodes, or more than leaf_count")
        nodes = morton.descendants(nodes, occupied)
    if len(nodes) != unit.leaf_count:
        raise Violation("leaf_count", "4.6", f"it is {unit.leaf_count}, but the octree has {len(nodes)} leaves")
    return nodes


def _decode_dense_lod(
    coder: RangeDecoder, context: Context, model: DenseModel, parents: Keys, workers: Workers
) -> Bools:
    """Return the eight child flags of each parent, decoded plane by plane."""
    child_stage = model.perceptron(context.child_layers)
    models = bit_models(sigmoid_table())
    order, edges = coding_order(parents)
    by_plane = order[order & 7 == 0] >> 3
    rank_by_plane = np.empty_like(by_plane)
    rank_by_plane[by_plane] = np.arange(len(by_plane))

    def prepare(batch_edges: Ints) -> tuple[list[int], Ints, Ints, Floats]:
        """Compute what does not depend on decisions for some planes, so that other threads can run ahead."""
        rows = order[batch_edges[0] : batch_edges[-1]]
        ranks = rank_by_plane.take(rows >> 3)
        first = ranks.min()
        involved = by_plane[first : ranks.max() + 1]
        places = 8 * (ranks - first) + (rows & 7)
        earlier = model.earlier(involved).take(places, axis=0)
        partial_sums = child_stage.begin(model.known(involved).take(places, axis=0))
        return (batch_edges - batch_edges[0]).tolist(), rows, earlier, partial_sums

    batch_rows = max(_BATCH_ROWS, min(len(order) // 64, 8 * _BATCH_ROWS))
    cuts = np.append(np.flatnonzero(morton.run_starts(edges[:-1] // batch_rows)), len(edges) - 1)
    batches = [edges[first : last + 1] for first, last in itertools.pairwise(cuts)]
    decided = np.zeros(len(order) + 8, np.float32)
    for starts, rows, earlier, partial_sums in workers.ahead(prepare, batches):
        for start, end in itertools.pairwise(starts):
            window = decided.take(earlier[start:end], mode="wrap")
            logits = child_stage(window, partial_sums[start:end])[:, 0].astype(np.intp)
            decided[rows[start:end]] = coder.bits(models.take(logits + MAX_LOGIT, axis=0, mode="clip"))
    return decided[:-8].astype(bool).reshape(-1, 8)
