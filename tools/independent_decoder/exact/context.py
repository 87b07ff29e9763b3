"""A batch's context, and the perceptron's inputs (clause 6.1)."""

import numpy as np

from independent_decoder.conventions import Integers, zeros
from independent_decoder.exact.conventions import bound, log, rounded
from independent_decoder.exact.neighbours import Batch

NEAR = 9


class DecodedPoints:
    """What each row has in each coded channel once it is decoded (clauses 6.3 and 6.4)."""

    def __init__(self, n: int, coded_channels: int) -> None:
        self.index = zeros(n, coded_channels)
        self.position = zeros(n, coded_channels)
        self.signal = zeros(n, coded_channels)
        self.miss = zeros(n, coded_channels)
        self.trend = zeros(n, coded_channels)
        self.activity = zeros(n, coded_channels)


class Context:
    """The quantities of clause 6.1 for the points of one batch."""

    def __init__(self, batch: Batch, decoded: DecodedPoints, top: int) -> None:
        weight = batch.weight[:, None, :]
        filled = weight > 0

        def in_slots(numbers: Integers) -> Integers:
            values: Integers = numbers[batch.slots].transpose(0, 2, 1) * filled
            return values

        coded_channels = decoded.signal.shape[1]
        middle = np.array([8 * top, 0, 0][:coded_channels], np.int64)
        alone = ~filled.any(axis=2)
        signal = in_slots(decoded.signal)
        self.base: Integers = _mean(weight, signal) + alone * middle
        gap = (signal - self.base[:, :, None]) * filled
        self.spread: Integers = _mean(weight, np.abs(gap)) + 64 + 4 * top * alone
        if coded_channels == 3:
            self.spread[:, 1:] = (self.spread[:, 1:2] + self.spread[:, 2:]) >> 1
        self.difference = bound(rounded(32 * gap, self.spread[:, :, None]))

        near_weight = weight[:, :, :NEAR]
        any_near = near_weight.any(axis=2)
        miss, trend, activity = (in_slots(v)[:, :, :NEAR] for v in (decoded.miss, decoded.trend, decoded.activity))
        self.near_trend = np.where(any_near, _mean(near_weight, trend), self.base)
        self.near_activity = np.where(any_near, _mean(near_weight, activity), self.spread)

        inputs = [
            self.difference,
            rounded(32 * miss, self.spread[:, :, None]),
            np.sort(self.difference[:, 0, :NEAR], axis=1),
            batch.features,
            log(self.spread) - 96,
            2 * (log(_mean(near_weight, np.abs(miss)) + 2) - log(self.spread)) + 48,
            2 * (log(self.near_activity + 2) - log(self.spread)) + 48,
            (64 * (self.near_trend - self.base)) // self.spread,
            (8 * (self.base - middle)) // top,
            np.full(len(batch.rows), 32),
        ]
        self.inputs = bound(np.concatenate([part.reshape(len(batch.rows), -1) for part in inputs], axis=1))


def _mean(weight: Integers, v: Integers) -> Integers:
    """Mean(v), or NearMean(v) if the arrays hold the near slots alone."""
    mean: Integers = (weight * v).sum(axis=2) // np.maximum(1, weight.sum(axis=2))
    return mean
