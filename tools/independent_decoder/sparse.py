"""The octree's sparse mode (clause 8.4)."""

import numpy as np

from independent_decoder import sparse_version1
from independent_decoder.conventions import CHILD_OFFSETS, Integers, T, clip, products, zeros
from independent_decoder.entropy import RangeDecoder, sigmoid
from independent_decoder.exact.conventions import bound, log
from independent_decoder.sparse_version1 import Parents, child_terms
from independent_decoder.starts import squash, started

PAIRS = np.array([0, 1, 2, 1, 2, 0]), np.array([0, 1, 2, 2, 0, 1])


class SparseMode:
    """The state that carries over from one sparse LoD of an octree to the next."""

    def __init__(self) -> None:
        (self._perceptron,) = started("sparse")

    def decode_lod(self, decoder: RangeDecoder, nodes: Integers) -> Integers:
        """The occupancy of the eight children of each node."""
        blocks = [Parents(nodes[first : first + 2**19]) for first in range(0, len(nodes), 2**19)]
        for block in blocks:
            m = len(block.nodes)
            batch_count = max((m + 1023) // 1024, min((m + 15) // 16, 16))
            for b in range(batch_count):
                batch = np.arange(b, m, batch_count, dtype=np.int64)
                block.occupied[batch], e = _decisions(decoder, self._perceptron.evaluate(_inputs(block, batch)))
                if len(nodes) >= 1024:
                    self._perceptron.learn(e)
        return np.concatenate([block.occupied for block in blocks])


def sparse_mode(format_version: int) -> SparseMode | sparse_version1.Perceptron:
    """The state at the start of an octree."""
    return SparseMode() if format_version == 2 else sparse_version1.Perceptron()


def _inputs(block: Parents, batch: Integers) -> Integers:
    """Step 1."""
    nodes = block.nodes
    away = nodes[batch] - nodes.sum(axis=0) // len(nodes)
    distance = 1 + np.abs(away).sum(axis=1, keepdims=True)
    near = block.near(batch)
    count = block.occupied[near].sum(axis=2, keepdims=True)
    centroid = (4 * products(block.occupied[near], 2 * CHILD_OFFSETS - 1)) // np.maximum(count, 1)
    d = (16 * (nodes[near] - nodes[batch, None]) + centroid + 2**15) % 2**16 - 2**15
    v = clip(-1023, 1023, d)
    square = (v * v).sum(axis=2, keepdims=True)
    weight = np.where(square == 0, 0, 2**28 // (square + 128))
    total = 1 + weight.sum(axis=1)

    share = (256 * weight) // total[:, None]
    in_slab = [share * ((d + 8) >> 4 == s) for s in (-1, 0, 1)]
    masses = [each.sum(axis=1) // 3 for each in in_slab]
    tilts = [(16 * (each * centroid).sum(axis=1)) // ((each * (count > 0)).sum(axis=1) + 12) for each in in_slab]

    mean = (4 * (weight * v).sum(axis=1)) // total
    moments = np.einsum("nka,nkb->nab", weight * v, v) // total[:, None] - ((mean[:, :, None] * mean[:, None]) >> 4)
    identity = np.identity(3, np.int64)
    c = np.where(identity, np.maximum(moments, 0) + 16, moments)
    trace = np.trace(c, axis1=1, axis2=2)[:, None]
    scaled = (c << 14) // trace[:, None] + 2 * identity
    adjugate = np.cross(scaled[:, [1, 2, 0]], scaled[:, [2, 0, 1]])
    unit = np.maximum(((scaled[:, 0] * adjugate[:, 0]).sum(axis=1, keepdims=True) >> 14) * trace, 1)
    pull = (adjugate * mean[:, None]).sum(axis=2)
    groups = [
        *(32 * flags for flags in block.adjacent(batch)),
        (64 * away) // distance,
        log(distance) >> 2,
        *masses,
        *tilts,
        squash(2 * pull, unit),
        squash(32 * adjugate[:, PAIRS[0], PAIRS[1]], unit),
        squash((pull * mean).sum(axis=1, keepdims=True) >> 4, unit),
        squash(mean, 64),
        (log(total) - 256) >> 1,
        (log(trace) - 192) >> 1,
        np.full_like(total, 32),
    ]
    return bound(np.concatenate(groups, axis=1))


def _decisions(decoder: RangeDecoder, y: Integers) -> tuple[Integers, Integers]:
    """The occupancy and E of each parent of a batch (step 3)."""
    occupied = zeros(len(y), 8)
    e = zeros(len(y), 52)
    for k in range(8):
        coded, terms = child_terms(occupied, k)
        ones = sigmoid(((y[coded] * terms).sum(axis=1) + 4) >> 3)
        bits = decoder.decode_bits(ones)
        e[coded] += terms * ((96 * (T * bits - ones) + 2**23) >> 24)[:, None]
        occupied[:, k] = 1
        occupied[coded, k] = bits
    return occupied, e
