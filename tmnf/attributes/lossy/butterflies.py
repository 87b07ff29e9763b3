"""RAHT's weighted butterflies on the eight children of a block (specification, clause A.5).

They work on means and not on orthonormal coefficients: a slot holds the difference between the means of two halves,
and has a step that makes up for their weights. Arrays have a block in each column.
"""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Floats, Ints

SLOTS = 7
"""Slot 0 splits the block along x, 1 and 2 split its halves along y, and 3 to 6 split its quarters along z."""
RESIDUAL_BITS = 6
"""Residuals are in 64ths of a step."""
_SHARE_BITS = 24
_STAGES = (slice(0, 1), slice(1, 3), slice(3, 7))


def scaled_step(step: int, numerator: Ints | int, denominator: Ints | int) -> Ints:
    """step x sqrt(numerator / denominator), and at least 1. A double's root of so few bits rounds down exactly."""
    root = np.sqrt((np.int64(1) << 36) * numerator // denominator).astype(np.int64)
    scaled: Ints = np.maximum(step * root >> 18, 1)
    return scaled


@dataclass(frozen=True, eq=False)
class Butterflies:
    steps: Ints
    """For each slot, the step of its difference, or 0 if one of its halves is empty."""
    shares: Ints
    """For each slot, the upper half's share of the weight."""

    @classmethod
    def of(cls, weights: Ints, step: int) -> Butterflies:
        """For children that hold these numbers of voxels."""
        children = weights.astype(np.int64)
        quarters = children[::2] + children[1::2]
        halves = np.concatenate([quarters[::2] + quarters[1::2], quarters, children])
        lower, upper = halves[::2], halves[1::2]
        total, product = lower + upper, lower * upper
        steps = scaled_step(step, total, np.maximum(product, 1)) * (product > 0)
        return cls(steps.astype(np.int32), ((upper << _SHARE_BITS) // np.maximum(total, 1)).astype(np.int32))

    def of_blocks(self, blocks: Ints) -> Butterflies:
        return Butterflies(self.steps.take(blocks, axis=1), self.shares.take(blocks, axis=1))

    def synthesise(self, residuals: Ints) -> Ints:
        """What the slots' residuals add to each child."""
        differences = residuals * self.steps + (1 << RESIDUAL_BITS - 1) >> RESIDUAL_BITS
        differences.clip(-1 << 22, 1 << 22, out=differences)
        drops = differences * self.shares + (1 << _SHARE_BITS - 1) >> _SHARE_BITS
        means = np.zeros_like(differences[:, :1])
        for stage in _STAGES:
            means = np.repeat(means - drops[:, stage], 2, axis=1)
            means[:, 1::2] += differences[:, stage]
        return means

    def analyse(self, children: Array) -> Floats:
        """The slots of these values, in steps. Only encoders and training need it, so it is not exact."""
        means, shares = children.astype(np.float32), np.ldexp(self.shares.astype(np.float32), -_SHARE_BITS)
        slots = np.empty((len(means), *self.steps.shape), np.float32)
        for stage in reversed(_STAGES):
            slots[:, stage] = means[:, 1::2] - means[:, ::2]
            means = means[:, ::2] + shares[stage] * slots[:, stage]
        slots *= (self.steps > 0) / np.maximum(self.steps, 1).astype(np.float32)
        return slots
