"""The paper profile's octree, values, weights and cube generator (clauses 10.1 to 10.4)."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from independent_decoder.conventions import Integers, children, clip, products, require, zeros
from independent_decoder.entropy import RangeDecoder, hashes
from independent_decoder.syntax import GaussianValues, Generator, SliceHeader, scale_offset
from independent_decoder.voxels import positions

# The arrays of clause 10.3, by stage and name.
Weights = dict[tuple[int, str], Integers]


@dataclass(frozen=True)
class WeightArray:
    """A row of the table of clause 10.3. p is random if there is a bound, and the constant otherwise."""

    stage: int
    name: str
    shape: tuple[int, ...]
    bound: int | None = None
    constant: int | Integers = 0

    @property
    def size(self) -> int:
        """The number of weights."""
        return math.prod(self.shape)


def raw_leaves(header: SliceHeader, occupancy_bytes: bytes) -> Integers:
    """The leaves, in Morton order (clause 10.1)."""
    require(0 not in occupancy_bytes, "10.1", "a byte of occupancy_bytes is 0")
    left = np.frombuffer(occupancy_bytes, np.uint8)
    nodes = zeros(1, 3)
    for _ in range(header.depth - header.leaf_size_log2):
        require(len(left) >= len(nodes), "10.1", "a byte of occupancy_bytes is missing")
        taken, left = left[: len(nodes)], left[len(nodes) :]
        nodes = children(nodes)[np.unpackbits(taken) == 1]
    require(not len(left), "10.1", "a byte of occupancy_bytes is left over")
    return nodes


def decode_values(values: GaussianValues, count: int, mu: float, sigma: float) -> Integers:
    """y or z (clause 10.2)."""
    decoder = RangeDecoder("value_data", values.value_data)
    return decoder.decode_gaussians(np.full(count, 28 + scale_offset(sigma)), values.value_limit, math.floor(256 * mu))


def weight_arrays(generator: Generator) -> list[WeightArray]:
    """The arrays of the list of weights, in order (clause 10.3)."""
    k = len(generator.channels)
    arrays = []
    for s, o in enumerate(generator.channels):
        i = generator.channels[s - 1] if s else generator.latent_channels
        arrays.append(WeightArray(s, "Up", (5, 5, 5, i, o), bound=math.isqrt(4096 // (125 * i))))
        arrays.append(WeightArray(s, "UpBias", (o,)))
        if s == 0:
            arrays.append(WeightArray(s, "Gamma", (o, o), constant=20 * np.eye(o, dtype=np.int64)))
            arrays.append(WeightArray(s, "Beta", (o,), constant=64))
        if s >= k - 2:
            arrays.append(WeightArray(s, "Trim", (4, 4, 4, o, o), bound=math.isqrt(4096 // (64 * o))))
            arrays.append(WeightArray(s, "TrimBias", (o,)))
        if s == k - 1:
            arrays.append(WeightArray(s, "Head", (3, 3, 3, o, 1), bound=math.isqrt(4096 // (27 * o))))
            arrays.append(WeightArray(s, "HeadBias", (1,), constant=-128))
    return arrays


def weights_from(generator: Generator, y: Integers) -> Weights:
    """The weights that y gives (clause 10.3)."""
    weights: Weights = {}
    start = 0
    for array in weight_arrays(generator):
        n = np.arange(start, start + array.size, dtype=np.int64).reshape(array.shape)
        start += array.size
        p = array.constant if array.bound is None else ((hashes(n) * (2 * array.bound + 1)) >> 32) - array.bound
        weights[array.stage, array.name] = p + 4 * y[n] if generator.init_separation_flag else 4 * y[n]
    return weights


def cube_logits(generator: Generator, weights: Weights, latents: Integers) -> Integers:
    """The logits of one leaf, in Morton order (clause 10.4)."""
    k = len(generator.channels)
    x = 64 * latents
    for s in range(k):
        n = len(x)
        sums = _upsampling_sums(x, weights[s, "Up"])
        if s < k - 2:
            sums = sums[2 : 2 * n + 2, 2 : 2 * n + 2, 2 : 2 * n + 2]
        x = _scale(sums, weights[s, "UpBias"], 6, -32767 if s == 0 else 0)
        if s == 0:
            norm = (64 * weights[s, "Beta"]) ** 2 + products(x**2, weights[s, "Gamma"] ** 2)
            root = np.array([math.isqrt(value) for value in norm.ravel().tolist()], np.int64).reshape(norm.shape)
            x = clip(-32767, 32767, (x * root + 2048) >> 12)
        if s >= k - 2:
            x = _scale(_kernel_sums(x, weights[s, "Trim"]), weights[s, "TrimBias"], 6, 0)
    padded = np.pad(x, [(1, 1), (1, 1), (1, 1), (0, 0)])
    logits = _scale(_kernel_sums(padded, weights[k - 1, "Head"]), weights[k - 1, "HeadBias"], 4, -32767)
    v = positions(generator.latent_size_log2 + k)
    ordered: Integers = logits[v[:, 0], v[:, 1], v[:, 2], 0]
    return ordered


def _scale(sums: Integers, bias: Integers, b: int, low: int) -> Integers:
    return clip(low, 32767, (sums + 64 * bias + (1 << (b - 1))) >> b)


def _upsampling_sums(x: Integers, up: Integers) -> Integers:
    """The sums of step 1 for e = 0, where X[U] adds to V = 2U + D. Those for e = 2 start two positions further in."""
    n = len(x)
    sums = zeros(2 * n + 3, 2 * n + 3, 2 * n + 3, up.shape[-1])
    for dx, dy, dz in product(range(5), repeat=3):
        sums[dx : dx + 2 * n : 2, dy : dy + 2 * n : 2, dz : dz + 2 * n : 2] += products(x, up[dx, dy, dz])
    return sums


def _kernel_sums(x: Integers, kernel: Integers) -> Integers:
    """The sums of X[V + D][c] * kernel[D][c][o], for each V whose whole kernel lies in X."""
    side = len(x) - len(kernel) + 1
    sums = zeros(side, side, side, kernel.shape[-1])
    for dx, dy, dz in product(range(len(kernel)), repeat=3):
        sums += products(x[dx : dx + side, dy : dy + side, dz : dz + side], kernel[dx, dy, dz])
    return sums
