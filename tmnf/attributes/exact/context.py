"""What the earlier points say about a batch (docs/attributes-exact.md, clause 6.1).

The perceptron sees a point's neighbours as differences from their mean, divided by their spread, so that one set of
weights serves every brightness, contrast and bit depth. A point's *signals* are the position of its first channel,
and those of the others less that one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tmnf.adaptive.arithmetic import FRACTION_BITS, clipped, log_of, rounded
from tmnf.adaptive.perceptron import MAX_ACTIVATION, UNIT
from tmnf.arrays import Array, Floats, Ints
from tmnf.attributes.exact.neighbourhoods import Batch

_NEAR_SLOTS = 9
_MIN_SPREAD = 64


@dataclass(frozen=True, eq=False)
class Context:
    """The surroundings of a batch. In all but the inputs, the first axis is the channel and the last the point."""

    means: Ints
    spreads: Ints
    differences: Floats
    """Each slot's difference from the mean, in units of 1/32 of the spread."""
    trends: Ints
    """Running means over a wider area, handed on from point to point: of the signals, then of the residuals' sizes."""
    inputs: Floats


def _local_means(values: Floats, weights: Floats, totals: Ints) -> Ints:
    """Return weighted means over the slots, rounded down. A float division is exact that far, and much quicker."""
    means: Ints = np.floor(np.einsum("csn,sn->cn", values, weights) / totals).astype(np.int64)
    return means


class History:
    """The signals, residuals and trends of the points so far, by rank, with zeros for an empty slot."""

    def __init__(self, channels: int, points: int, top: int) -> None:
        # With indices of 8 bits, values are below 2^14 and a point's weights sum to less than 2^10.
        self._type: type[np.floating[Any]] = np.float32 if top < 256 else np.float64
        self._signals = np.zeros((channels, points + 1), np.float32)
        self._residuals_and_trends = np.zeros((3 * channels, points + 1), np.float32)
        self._top = top
        self._middle = np.zeros((channels, 1), np.int64)
        self._middle[0] = top << FRACTION_BITS - 1

    def record(self, ranks: slice, context: Context, positions: Ints, residuals: Ints) -> None:
        """Remember a batch that has been coded."""
        limit = self._top << FRACTION_BITS
        residuals = clipped(residuals.copy(), -limit, limit)
        own = np.concatenate([positions[:1], positions[1:] - positions[0], np.abs(residuals)])
        self._signals[:, ranks] = own[: len(positions)]
        self._residuals_and_trends[: len(positions), ranks] = residuals
        self._residuals_and_trends[len(positions) :, ranks] = context.trends + (own - context.trends >> 2)

    def nearest_positions(self, batch: Batch, count: int) -> Ints:
        """Return the positions in each point's first `count` filled slots, by channel."""
        slots = np.argsort(batch.weights == 0, axis=0, kind="stable")[:count]
        positions = self._signals.take(np.take_along_axis(batch.neighbours, slots, axis=0), axis=1).astype(np.int64)
        positions[1:] += positions[0]
        return positions

    def context(self, batch: Batch) -> Context:
        """Return the surroundings of the next batch."""
        means, spreads, differences = self._differences(batch)
        channels, _, points = differences.shape
        near = self._residuals_and_trends.take(batch.neighbours[:_NEAR_SLOTS], axis=1).astype(self._type, copy=False)
        residuals = self._relative(near[:channels].copy(), spreads)
        np.abs(near[:channels], out=near[:channels])
        totals = batch.weights[:_NEAR_SLOTS].sum(axis=0).astype(np.int64)
        near_means = _local_means(near, batch.weights[:_NEAR_SLOTS], np.maximum(totals, 1))
        trends = np.where(totals, near_means[channels:], np.concatenate([means, spreads]))
        log_spreads = log_of(spreads)
        summary = [
            log_spreads - 96,
            2 * (log_of(near_means[:channels] + 2) - log_spreads) + 48,
            2 * (log_of(trends[channels:] + 2) - log_spreads) + 48,
            64 * (trends[:channels] - means) // spreads,
            8 * (means - self._middle) // self._top,
            np.full((1, points), UNIT),
        ]
        parts: list[Array] = [
            differences.reshape(-1, points),
            residuals.reshape(-1, points),
            np.sort(differences[0, :_NEAR_SLOTS], axis=0),
            batch.features,
            clipped(np.concatenate(summary), -MAX_ACTIVATION, MAX_ACTIVATION),
        ]
        return Context(means, spreads, differences, trends, np.concatenate(parts, dtype=np.float32))

    def _differences(self, batch: Batch) -> tuple[Ints, Ints, Floats]:
        """Return the means and spreads of the signals around each point, and each slot's relative difference."""
        totals = batch.weights.sum(axis=0).astype(np.int64)
        alone = totals == 0
        totals += alone
        differences = self._signals.take(batch.neighbours, axis=1).astype(self._type, copy=False)
        means = _local_means(differences, batch.weights, totals) + alone * self._middle
        differences -= means.astype(self._type)[:, None]
        differences *= (batch.weights > 0).astype(self._type)
        spreads = _local_means(np.abs(differences), batch.weights, totals) + (_MIN_SPREAD + 4 * self._top * alone)
        if len(spreads) == 3:
            spreads[1:] = spreads[1] + spreads[2] >> 1  # they share their slots' weights, and so need one unit
        return means, spreads, self._relative(differences, spreads)

    def _relative(self, values: Floats, spreads: Ints) -> Floats:
        """Return values in units of 1/32 of the spread, overwriting them."""
        values /= (spreads.astype(self._type) / UNIT)[:, None]
        return rounded(values, -MAX_ACTIVATION, MAX_ACTIVATION).astype(np.float32, copy=False)
