"""Decoding the octree, level by level (specification, clause 8.2)."""

import itertools

import numpy as np

from tmnf.arrays import Bools, Floats, Ints, Keys
from tmnf.bitstream.entropy import RangeDecoder, bit_models
from tmnf.bitstream.syntax import Header, Octree
from tmnf.bitstream.tables import MAX_LOGIT, sigmoid_table
from tmnf.errors import BitstreamError
from tmnf.model import morton
from tmnf.model.dense import DenseModel, child_planes
from tmnf.model.network import Network, Tensor
from tmnf.model.sparse import Counts, code_sparse_level
from tmnf.parallel import Workers

_BATCH_ROWS = 12_000
"""Candidates prepared at once, and more on large levels: parents at a batch's edge are evaluated in both batches."""


def decode_octree(header: Header, unit: Octree, context: Network, workers: Workers) -> Keys:
    """The leaves."""
    levels = header.depth - header.leaf_size_log2
    if unit.sparse_levels >> levels:
        raise BitstreamError(f"sparse_levels: it names a level beyond the {levels} that are coded")
    coder = RangeDecoder(unit.octree_data, "octree_data")
    nodes, counts = np.zeros(1, np.int64), Counts()
    for level in range(levels):
        if unit.sparse_levels >> level & 1:
            occupied, counts = code_sparse_level(nodes, counts, lambda _, __, ones: coder.bits(bit_models(ones)))
        else:
            occupied = _decode_dense_level(coder, context, nodes, header.depth - level - 1, workers)
        if not 0 < np.count_nonzero(occupied) <= unit.leaf_count:
            raise BitstreamError(f"octree_data: level {level + 1} has no nodes, or more than leaf_count")
        nodes = morton.descendants(nodes, occupied)
    if len(nodes) != unit.leaf_count:
        raise BitstreamError(f"leaf_count: it is {unit.leaf_count}, but the octree has {len(nodes)} leaves")
    return nodes


def _decode_dense_level(coder: RangeDecoder, context: Network, parents: Keys, height: int, workers: Workers) -> Bools:
    model = DenseModel(context, parents, height, workers)
    child_stage, models = model.perceptron(context[Tensor.CHILD].layers), bit_models(sigmoid_table())
    planes = child_planes(parents)
    order = np.argsort(planes, kind="stable")
    edges = np.append(np.flatnonzero(morton.run_starts(planes[order])), len(order))

    def prepare(batch_edges: Ints) -> tuple[list[int], Ints, Ints, Floats]:
        """Everything about some planes that does not depend on decisions, so other threads can run ahead."""
        rows = order[batch_edges[0] : batch_edges[-1]]
        return (
            (batch_edges - batch_edges[0]).tolist(),
            rows,
            model.earlier(rows),
            child_stage.begin(model.inherited(rows)),
        )

    cuts = np.append(
        np.flatnonzero(morton.run_starts(edges[:-1] // max(_BATCH_ROWS, min(len(order) // 64, 8 * _BATCH_ROWS)))),
        len(edges) - 1,
    )
    batches = [edges[first : last + 1] for first, last in itertools.pairwise(cuts)]
    decided = np.zeros(len(order) + 1, np.float32)
    for starts, rows, earlier, begun in workers.ahead(prepare, batches):
        for start, end in itertools.pairwise(starts):
            window = decided.take(earlier[start:end], mode="wrap")
            logits = child_stage(window, begun[start:end])[:, 0].astype(np.intp)
            decided[rows[start:end]] = coder.bits(models.take(logits + MAX_LOGIT, axis=0, mode="clip"))
    return decided[:-1].astype(bool).reshape(-1, 8)
