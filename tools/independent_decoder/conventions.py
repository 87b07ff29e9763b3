"""Requirements (clause 1), and arithmetic, nodes and windows (clause 2)."""

from functools import cache
from itertools import product
from math import isqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]

T = 1 << 24
COORDINATE_BITS = 21
POWERS_OF_TWO: Integers = 1 << np.arange(63, dtype=np.int64)
CHILD_OFFSETS: Integers = np.array([(k >> 2, (k >> 1) & 1, k & 1) for k in range(8)], np.int64)


class RefusalError(Exception):
    """A stream or a prior breaks a requirement or a range of the given clause."""

    def __init__(self, clause: str, reason: str) -> None:
        super().__init__(f"clause {clause}: {reason}")


def require(condition: object, clause: str, reason: str) -> None:
    """Check one "shall"."""
    if not condition:
        raise RefusalError(clause, reason)


def zeros(*shape: int) -> Integers:
    """An array of integers that are all 0."""
    return np.zeros(shape, np.int64)


def clip(low: int, high: int, v: ArrayLike) -> Integers:
    """Clip(low, high, v) of clause 2.1."""
    clipped: Integers = np.minimum(np.maximum(np.asarray(v, np.int64), low), high)
    return clipped


def root(v: Integers) -> Integers:
    """Root(v) of clause 2.1."""
    return np.array([isqrt(entry) for entry in v.ravel().tolist()], np.int64).reshape(v.shape)


def exponent(v: Integers) -> Integers:
    """The e for which 2^e <= v < 2^(e + 1), on which both attribute models build their Log."""
    return np.searchsorted(POWERS_OF_TWO, v, side="right").astype(np.int64) - 1


def products(x: Integers, weight: Integers) -> Integers:
    """The sums over i of x[...][i] * weight[i][j]."""
    sums: Integers = np.einsum("ni,ij->nj", x.reshape(-1, x.shape[-1]), weight)
    return sums.reshape(*x.shape[:-1], weight.shape[1])


def children(nodes: Integers) -> Integers:
    """The eight children of each node in turn (clause 2.2), which keeps Morton order."""
    return (2 * nodes[:, None, :] + CHILD_OFFSETS).reshape(-1, 3)


def morton_keys(nodes: Integers) -> Integers:
    """The Morton key of each node (clause 2.2)."""
    keys = zeros(len(nodes))
    for b in range(int(nodes.max(initial=0)).bit_length()):
        bits = (nodes >> b) & 1
        keys |= (bits[:, 0] << (3 * b + 2)) | (bits[:, 1] << (3 * b + 1)) | (bits[:, 2] << (3 * b))
    return keys


def distinct(triples: Integers) -> tuple[Integers, Integers]:
    """The distinct triples in Morton order, and for each given triple its number among them."""
    _, first, numbers = np.unique(morton_keys(triples), return_index=True, return_inverse=True)
    return triples[first], numbers.astype(np.int64)


def planes(nodes: Integers) -> Integers:
    """The plane of each node or offset (clause 2.2)."""
    return 4 * nodes[:, 0] + 2 * nodes[:, 1] + nodes[:, 2]


@cache
def window(r: int) -> Integers:
    """Window(r) of clause 2.3."""
    reach = range(-isqrt(r), isqrt(r) + 1)
    return np.array([d for d in product(reach, repeat=3) if sum(v * v for v in d) <= r], np.int64)


@cache
def causal_window(r: int) -> Integers:
    """CausalWindow(r) of clause 2.3."""
    offsets: Integers = window(r)[planes(window(r)) < 0]
    return offsets


class LoD:
    """A level of detail: a set of nodes (clause 2.2), which is not empty and can be searched."""

    def __init__(self, nodes: Integers) -> None:
        self.nodes = nodes
        keys = self._search_keys(nodes)
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    @staticmethod
    def _search_keys(triples: Integers) -> Integers:
        # Any key that tells nodes apart will do, and this one is cheaper than Morton's.
        x, y, z = triples[..., 0], triples[..., 1], triples[..., 2]
        keys = (x << 2 * COORDINATE_BITS) | (y << COORDINATE_BITS) | z
        return np.where((x | y | z) >> COORDINATE_BITS == 0, keys, -1)

    def find(self, triples: Integers) -> Integers:
        """The number of the node at each triple, or -1 where the LoD has none."""
        keys = self._search_keys(triples)
        at = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[at] == keys, self._order[at], -1)

    def gather(self, tensor: Integers, triples: Integers) -> Integers:
        """The tensor's channels at each triple, or zeros where the LoD has no node."""
        numbers = self.find(triples)
        values: Integers = tensor[numbers]
        values[numbers < 0] = 0
        return values
