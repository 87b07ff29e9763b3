"""A batch's mixtures: outputs (clause 6.2), the indices of a channel (clauses 6.3 and 6.4) and errors (clause 6.5)."""

from dataclasses import dataclass

import numpy as np

from independent_decoder.conventions import Integers, T, clip, zeros
from independent_decoder.entropy import RangeDecoder
from independent_decoder.exact.cells import Cells
from independent_decoder.exact.context import Context, DecodedPoints
from independent_decoder.exact.conventions import (
    INVERSE,
    ONE,
    SOFTPLUS,
    WIDTH_COST,
    WIDTH_SLOPE,
    bound,
    log,
    logistic,
    rounded,
    shall,
    softmax,
)
from independent_decoder.exact.neighbours import Batch

LOGISTICS = 3
SPAN = np.array([0, 4, 8, 12, 17, 23, 30, 39, 51, 70, 110], np.int64)


class Layout:
    """The places of the outputs of clause 6.2, which are also those of their errors."""

    def __init__(self, slots: int, coded_channels: int, copy_flag: int) -> None:
        self.count = 0
        self.tap = [self._next(slots) for _ in range(min(coded_channels, 2))]
        self.logit = self._next(LOGISTICS + 4 * copy_flag)
        pairs = [self._next((c + 1) * 2 * LOGISTICS).reshape(c + 1, 2, LOGISTICS) for c in range(coded_channels)]
        self.shift = [pair[:, 0] for pair in pairs]
        self.widen = [pair[:, 1] for pair in pairs]

    def _next(self, count: int) -> Integers:
        self.count += count
        return np.arange(self.count - count, self.count, dtype=np.int64)


@dataclass(frozen=True)
class Outcome:
    """What clause 6.5 needs of one coded channel, with the logistics alone of the components."""

    sharpness: Integers
    upper: Integers
    lower: Integers
    inside: Integers


class Mixture:
    """The mixtures of one batch, whose coded channels are decoded in turn."""

    def __init__(self, batch: Batch, context: Context, layout: Layout, outputs: Integers) -> None:
        self._batch = batch
        self._context = context
        self._layout = layout
        self._tap = [outputs[:, places] for places in layout.tap]
        self._logit = outputs[:, layout.logit]
        self._shift = [outputs[:, places] for places in layout.shift]
        self._widen = [outputs[:, places] for places in layout.widen]
        self._prior = self._share = softmax(self._logit)
        self._residual = zeros(*context.base.shape)
        self._size = zeros(*context.base.shape)
        self._outcomes: list[Outcome] = []

    def decode_channel(self, c: int, cells: Cells, decoder: RangeDecoder, decoded: DecodedPoints) -> None:
        """Decode the batch's indices in one coded channel (clause 6.3), and apply clause 6.4."""
        rows = self._batch.rows
        context = self._context
        spread = context.spread[:, c]
        tapped = (self._tap[min(c, 1)] * context.difference[:, c]).sum(axis=1)
        prediction = clip(-cells.limit, cells.limit, context.base[:, c] + ((spread * tapped) >> 15))
        first = decoded.position[rows, 0] if c else 0
        location, sharpness = self._components(c, prediction + first, decoded)
        i = _decode_indices(decoder, cells, self._share, location, sharpness)

        position = cells.centre[i]
        signal = position - first
        residual = signal - prediction
        miss = clip(-cells.limit, cells.limit, residual)
        self._residual[:, c] = residual
        self._size[:, c] = clip(0, 80, log(4 * np.abs(residual) + spread) - log(spread)) - 20
        decoded.index[rows, c] = i
        decoded.position[rows, c] = position
        decoded.signal[rows, c] = signal
        decoded.miss[rows, c] = miss
        decoded.trend[rows, c] = context.near_trend[:, c] + ((signal - context.near_trend[:, c]) >> 2)
        decoded.activity[rows, c] = context.near_activity[:, c] + ((np.abs(miss) - context.near_activity[:, c]) >> 2)

        i = i[:, None]
        inside = ((i > 0) & (i < cells.top)).astype(np.int64)
        d = position[:, None] - location
        upper = np.where(i == cells.top, 2**14, clip(-(2**14), 2**14, ((d + 8) * INVERSE[sharpness]) >> 20))
        lower = np.where(i == 0, -(2**14), clip(-(2**14), 2**14, ((d - 8) * INVERSE[sharpness]) >> 20))
        self._logit -= _cost(upper) + _cost(-lower) + inside * WIDTH_COST[sharpness]
        self._share = softmax(self._logit)
        self._outcomes.append(Outcome(sharpness[:, :LOGISTICS], upper[:, :LOGISTICS], lower[:, :LOGISTICS], inside))

    def _components(self, c: int, predicted_position: Integers, decoded: DecodedPoints) -> tuple[Integers, Integers]:
        """Location[c] and Sharpness[c] of clause 6.3."""
        spread = self._context.spread[:, c, None]
        shift = self._shift[c]
        widen = self._widen[c]
        moved = (shift[:, 0] * spread + (shift[:, 1:] * self._residual[:, :c, None]).sum(axis=1)) >> 9
        w = (64 * widen[:, 0] + (widen[:, 1:] * self._size[:, :c, None]).sum(axis=1)) >> 10
        sharpness = clip(80, 400, np.array([423, 409, 396]) - log(spread) - w)

        filled = self._batch.weight > 0
        filled_first = np.argsort(~filled, axis=1, kind="stable")[:, : len(self._layout.logit) - LOGISTICS]
        copied = np.take_along_axis(decoded.position[self._batch.slots, c] * filled, filled_first, axis=1)
        location = np.concatenate([predicted_position[:, None] + moved, copied], axis=1)
        return location, np.concatenate([sharpness, np.full_like(copied, 400)], axis=1)

    def errors(self) -> Integers:
        """The error of each output, once all coded channels are decoded (clause 6.5)."""
        layout = self._layout
        spread = self._context.spread
        share = self._share[:, :LOGISTICS]
        errors = zeros(len(share), layout.count)
        errors[:, layout.logit] = rounded((self._share - self._prior) >> 8, 8)
        by_prediction = zeros(*spread.shape)
        for c, outcome in enumerate(self._outcomes):
            j = outcome.sharpness
            above = ONE - logistic(outcome.upper)
            below = logistic(outcome.lower)
            steepness = clip(0, 2**14, (spread[:, c, None] * INVERSE[j]) >> 20)
            by_mean = ((below - above) * steepness * share) >> 40
            g = ((outcome.lower * below - outcome.upper * above) >> 24) - outcome.inside * WIDTH_SLOPE[j]
            by_scale = (g * share) >> 16

            by_prediction[:, c] += by_mean.sum(axis=1)
            errors[:, layout.shift[c][0]] = rounded(by_mean >> 1, 8)
            errors[:, layout.widen[c][0]] = rounded(by_scale, 8)
            for e in range(c):
                passed = (((by_mean * self._shift[c][:, e + 1]).sum(axis=1) >> 9) * spread[:, e]) // spread[:, c]
                by_prediction[:, e] -= passed
                residual = clip(-255, 255, (32 * self._residual[:, e]) // spread[:, c])
                errors[:, layout.shift[c][e + 1]] = rounded((by_mean * residual[:, None]) >> 6, 8)
                errors[:, layout.widen[c][e + 1]] = rounded((by_scale * self._size[:, e, None]) >> 6, 8)

        by_tap = self._context.difference * clip(-8191, 8191, by_prediction)[:, :, None]
        errors[:, layout.tap[0]] = rounded(by_tap[:, 0], 1024)
        if len(layout.tap) > 1:
            errors[:, layout.tap[1]] = rounded(by_tap[:, 1:].sum(axis=1), 1024)
        return bound(errors)


def _decode_indices(
    decoder: RangeDecoder, cells: Cells, share: Integers, location: Integers, sharpness: Integers
) -> Integers:
    """The bins of clause 6.3, and the indices that are decoded with them."""
    n = len(share)
    points = np.arange(n)
    centre = cells.index_at(location[points, share.argmax(axis=1)])[:, None]
    votes = share[:, :LOGISTICS] + 1
    u = ((votes * (400 - sharpness[:, :LOGISTICS])).sum(axis=1) // votes.sum(axis=1))[:, None] >> 3
    reach = np.full((n, 12), 65536)
    reach[:, :11] = np.maximum(np.arange(11), (SPAN * ((2 + (u & 1)) << (u >> 1))) >> 9)
    edge = zeros(n, 26)
    edge[:, 12:0:-1] = clip(1, cells.top, centre - reach)
    edge[:, 13:25] = clip(1, cells.top, centre + reach + 1)
    edge[:, 25] = cells.top + 1

    v = ((cells.start[edge[:, 1:25, None]] - location[:, None]) * INVERSE[sharpness][:, None]) >> 20
    mass = zeros(n, 26)
    mass[:, 1:25] = (share[:, None] * logistic(v)).sum(axis=2) >> 16
    mass[:, 25] = T - 27

    # Before the symbol b + 1 come Mass[b], and 1 for each earlier symbol.
    c = np.column_stack([zeros(n), mass + np.arange(1, 27)])
    index_bin = np.array([decoder.decode_symbol(sums) for sums in c.tolist()], np.int64) - 1
    shall(((index_bin >= 0) & (index_bin <= 24)).all(), "6.3", "the symbol 0 or 26 occurs")
    widths = edge[points, index_bin + 1] - edge[points, index_bin]
    shall(widths.all(), "6.3", "index_bin holds no index")
    return edge[points, index_bin] + np.array([decoder.uniform(width) for width in widths.tolist()], np.int64)


def _cost(v: Integers) -> Integers:
    """Cost(v) of clause 6.4."""
    cost: Integers = SOFTPLUS[clip(0, 3072, np.abs(v))] + np.maximum(0, -v)
    return cost
