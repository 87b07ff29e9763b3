"""The octree of the main profile (clause 8.2), and its dense mode (clause 8.3)."""

import numpy as np

from independent_decoder.conventions import Integers, children, planes, require, zeros
from independent_decoder.entropy import RangeDecoder, sigmoid
from independent_decoder.motion import Reference
from independent_decoder.networks import Evaluation
from independent_decoder.prior import CHILD, DECIDED, INHERITED, PARENT, Network
from independent_decoder.sparse import sparse_mode
from independent_decoder.syntax import Octree


def decode_leaves(
    depth: int, n: int, octree: Octree, context: Network, of_z: list[int], reference: Reference | None
) -> Integers:
    """The leaves, in Morton order (clause 8.2)."""
    decoder = RangeDecoder("octree_data", octree.octree_data)
    perceptron = sparse_mode(octree.format_version)
    nodes = zeros(1, 3)
    for d in range(depth - n):
        if (octree.sparse_lods >> d) & 1:
            occupied = perceptron.decode_lod(decoder, nodes)
        else:
            occupied = _dense_lod(decoder, nodes, depth - d - 1, n, context, of_z, reference)
        nodes = children(nodes)[occupied.ravel() == 1]
        require(len(nodes), "4.6", f"LoD {d + 1} has no node")
        require(len(nodes) <= octree.leaf_count, "4.6", f"LoD {d + 1} has more nodes than leaf_count")
    require(len(nodes) == octree.leaf_count, "4.6", f"leaf_count is {octree.leaf_count}, not {len(nodes)}")
    return nodes


def _dense_lod(
    decoder: RangeDecoder,
    parents: Integers,
    height: int,
    n: int,
    context: Network,
    of_z: list[int],
    reference: Reference | None,
) -> Integers:
    """The occupancy of each candidate (clause 8.3)."""
    condition = [int(height == value) for value in (0, 1, 2, 3, n, n + 1)] + of_z
    parent = Evaluation(context, parents, height + 1, condition, reference).tensor(PARENT)

    candidates = children(parents)
    decided = zeros(len(candidates), 1)
    evaluation = Evaluation(context, candidates, height, condition, reference)
    evaluation.tensors[INHERITED] = parent.reshape(len(candidates), -1)
    evaluation.tensors[DECIDED] = decided

    plane = planes(candidates)
    order = np.argsort(plane, kind="stable")
    for numbers in np.split(order, np.flatnonzero(np.diff(plane[order])) + 1):
        child = evaluation.evaluate(CHILD, candidates[numbers])
        decided[numbers, 0] = decoder.decode_bits(sigmoid(child[:, 0]))
    return decided
