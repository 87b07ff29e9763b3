"""A block's view (clause A.6.1), and the evaluation of a network on it (clause A.6.2)."""

import numpy as np

from independent_decoder.conventions import Integers, clip
from independent_decoder.lossy.blocks import CELL_POSITIONS, CHILD_PLACES, Blocks
from independent_decoder.lossy.conventions import log, round_shift
from independent_decoder.lossy.prior import AttributeNetwork

# The factor by which K[m][p] exceeds the fill of cell p.
NEARNESS = np.maximum(0, 2 - np.abs(CELL_POSITIONS[CHILD_PLACES, None] - CELL_POSITIONS)).prod(axis=2)


class View:
    """The view of some blocks, from the values as they are now. Mean and the magnitudes suit an array A[c][m]."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self.v = blocks.values()
        self.mean = blocks.parents.v[blocks.numbers, :, None]
        d = self.v - self.mean
        self._sum = np.abs(d).sum(axis=2)
        magnitude = self._sum.sum(axis=1) + 8 * blocks.block_step
        self.magnitude = magnitude[:, None, None]
        self.error_magnitude = np.minimum(magnitude, 32 * blocks.block_step)[:, None, None]
        self.contrast = log(magnitude) - log(blocks.block_step)
        self._f = clip(-511, 511, (d * (2**30 // self.magnitude)) >> 18)
        k = blocks.fill[:, None] * NEARNESS
        weighted = np.einsum("nmp,ncp->ncm", k, self._f[:, :, :64])
        self.smooth: Integers = 16 * weighted // np.maximum(1, k.sum(axis=2))[:, None]

    def balanced(self, a: Integers) -> Integers:
        """Balanced(A)."""
        w = self._blocks.w[:, None]
        total = w.sum(axis=2, keepdims=True)
        b = round_shift(a * self.magnitude, 16)
        values: Integers = self.mean + b - ((w * b).sum(axis=2, keepdims=True) + (total >> 1)) // total
        return values

    def evaluate(self, network: AttributeNetwork) -> tuple[Integers, Integers]:
        """Out and Offset."""
        out = self._input()
        for layer in network.layers:
            out = layer.outputs(out)
        response = network.kernels.outputs(self._f)
        mixed = (out[:, None, :72] * response).reshape(-1, 3, 9, 8).sum(axis=3)
        return out, out[:, 72:99].reshape(-1, 3, 9) + (mixed >> 5)

    def _input(self) -> Integers:
        blocks = self._blocks
        parents = blocks.parents
        n = len(blocks.numbers)
        block_step = blocks.block_step[:, None]
        flags = [*(blocks.children.height == i for i in range(4)), parents.channels == 1]
        entries = [
            self._f.reshape(n, -1),
            blocks.fill,
            parents.done[blocks.around],
            parents.activity[blocks.around, 0],
            parents.activity[blocks.around, 1],
            parents.inherited[blocks.around, 0],
            16 * blocks.butterflies.slot_step // block_step,
            log(self._sum + block_step) - log(block_step),
            self.contrast - 48,
            self.mean[:, :, 0] >> np.array([13, 11, 11]),
            parents.inherited[blocks.numbers, 1],
            log(parents.weight[blocks.numbers]),
            np.tile(flags, (n, 1)),
        ]
        x = np.column_stack(entries)
        x[:, 445:] = clip(-127, 127, x[:, 445:])
        return x
