"""The sparse mode of format version 1 (clause 12.1)."""

from math import isqrt

import numpy as np

from independent_decoder.conventions import (
    CHILD_OFFSETS,
    Integers,
    LoD,
    T,
    children,
    clip,
    morton_keys,
    products,
    window,
    zeros,
)
from independent_decoder.entropy import RangeDecoder, hashes, sigmoid

NEAR_STEPS = np.array([*range(-6, 0), *range(1, 7)], np.int64)

# Which of the 27 x 8 pairs of an offset D and a child k give the 56 inputs.
ADJACENT_CHILDREN = np.flatnonzero(
    ((children(window(3)) >= -1) & (children(window(3)) <= 2)).all(axis=1) & np.repeat(window(3).any(axis=1), 8)
)


class Parents:
    """The parents of one LoD, and what has been decided of them."""

    def __init__(self, nodes: Integers) -> None:
        self.nodes = nodes
        self._lod = LoD(nodes)
        self._second_list = np.argsort(morton_keys(nodes + 349525))
        self._second_place = np.argsort(self._second_list)
        # A decided parent has an occupied child, so a row of zeros means that it is not decided.
        self.occupied = zeros(len(nodes), 8)

    def adjacent(self, batch: Integers) -> tuple[Integers, Integers]:
        """The 27 flags of the nodes around each parent of the batch, and the 56 of their children that touch it."""
        around = self.nodes[batch, None, :] + window(3)
        touching = self._lod.gather(self.occupied, around).reshape(len(batch), -1)[:, ADJACENT_CHILDREN]
        return (self._lod.find(around) >= 0).astype(np.int64), touching

    def near(self, batch: Integers) -> Integers:
        """The numbers of the near nodes of each parent of the batch (clause 8.4)."""
        first = clip(0, len(self.nodes) - 1, batch[:, None] + NEAR_STEPS)
        second = self._second_list[clip(0, len(self.nodes) - 1, self._second_place[batch, None] + NEAR_STEPS)]
        return np.concatenate([first, second], axis=1)

    def inputs(self, batch: Integers) -> Integers:
        """The 117 inputs I of each parent of the batch (step 1)."""
        nodes = self.nodes
        present, adjacent = self.adjacent(batch)
        near = self.near(batch)
        d = nodes[near] - nodes[batch, None, :]
        distance = (d * d).sum(axis=2)
        pull = np.where(distance == 0, 0, 2**20 // np.maximum(distance, 1))
        total = 1 + pull.sum(axis=1, keepdims=True)

        u = products(self.occupied[near], CHILD_OFFSETS)
        v = products(self.occupied[near], 1 - CHILD_OFFSETS)
        centroid = (128 * (u - v)) // np.maximum(u + v, 1)
        in_slab = (2 + clip(-2, 2, d))[..., None] == np.arange(5)
        slab_pull = pull[:, :, None, None] * in_slab
        mass = slab_pull.sum(axis=1).reshape(-1, 15)
        known = (slab_pull * (u + v > 0)[..., None]).sum(axis=1).reshape(-1, 15)
        tilt = (slab_pull * centroid[..., None]).sum(axis=1).reshape(-1, 15)

        groups = [
            96 * present,
            64 * adjacent,
            (256 * mass) // total,
            tilt // (known + (total >> 4) + 1),
            (128 * total) // (total + 2 ** np.array([22, 19, 16, 12], np.int64)),
        ]
        return np.concatenate(groups, axis=1, dtype=np.int64)


class Perceptron:
    """The state that carries over from one sparse LoD of an octree to the next."""

    def __init__(self) -> None:
        self._w = zeros(170, 64)
        self._w[:118] = (hashes(np.arange(118 * 64, dtype=np.int64)).reshape(118, 64) >> 14) - 2**17
        self._peak = zeros(170, 64)
        self._mean = zeros(117)
        self._age = 0

    def decode_lod(self, decoder: RangeDecoder, nodes: Integers) -> Integers:
        """The occupancy of the eight children of each node."""
        parents = Parents(nodes)
        m = len(nodes)
        lanes = int(clip(32, 512, isqrt(m)))
        batch_count = (m + lanes - 1) // lanes
        bias = zeros(lanes, 64)
        for b in range(batch_count):
            batch = np.arange(b, m, batch_count, dtype=np.int64)
            lane = batch // batch_count

            inputs = parents.inputs(batch)
            self._mean += (inputs.sum(axis=0) // len(batch) - self._mean + 2) >> 2
            x = np.column_stack([inputs - self._mean, np.full(len(batch), 128)])

            h = clip(0, 4095, (bias[lane] + products(x, self._w[:118])) >> 18)
            h[:, 0] = 1024
            parents.occupied[batch], e = _decisions(decoder, products(h, self._w[118:].T))

            delta = np.where(h == 0, 0, products(e, self._w[118:]) >> 20)
            bias[lane] = clip(-(2**30), 2**30, bias[lane] + 128 * delta)
            self._learn(np.concatenate([products(x.T, delta), products(e.T, h)]))
        return parents.occupied

    def _learn(self, g: Integers) -> None:
        """The end of step 4."""
        self._age += 1
        self._peak = np.maximum(np.abs(g), self._peak - (self._peak >> 6))
        step = ((1024 + 2**21 // (50 + self._age)) * g) // (self._peak + 2**22)
        self._w = clip(-(2**23), 2**23, self._w + step)


def child_terms(occupied: Integers, k: int) -> tuple[Integers, Integers]:
    """The parents whose child k is decoded, and for each a flag for each output that is a term (clause 8.4)."""
    c = occupied.sum(axis=1)
    coded = np.flatnonzero((c > 0) | (k < 7))
    f = k * (k + 5) // 2
    terms = zeros(len(occupied), 52)
    terms[np.arange(len(occupied)), f + clip(0, 2, c)] = 1
    terms[:, f + 3 : f + 3 + k] = occupied[:, :k]
    return coded, terms[coded]


def _decisions(decoder: RangeDecoder, y: Integers) -> tuple[Integers, Integers]:
    """The occupancy and E of each parent of a batch (step 3)."""
    occupied = zeros(len(y), 8)
    e = zeros(len(y), 52)
    for k in range(8):
        coded, terms = child_terms(occupied, k)
        ones = sigmoid((y[coded] * terms).sum(axis=1) >> 23)
        bits = decoder.decode_bits(ones)
        e[coded] += terms * ((T * bits - ones) >> 8)[:, None]
        occupied[:, k] = 1
        occupied[coded, k] = bits
    return occupied, e
