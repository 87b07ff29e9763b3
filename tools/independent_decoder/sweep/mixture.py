"""Decoding one stage of a batch (clause 6)."""

import numpy as np

from independent_decoder.conventions import Integers, T, clip, require
from independent_decoder.entropy import RangeDecoder
from independent_decoder.exact.conventions import (
    ONE,
    SOFTPLUS,
    WIDTH_COST,
    WIDTH_SLOPE,
    bound,
    logistic,
    rounded,
    softmax,
)
from independent_decoder.exact.perceptron import Perceptron
from independent_decoder.starts import exp, squash
from independent_decoder.sweep.conventions import Forecast

START = np.array([480, 416, 456, 448, 448, 448])


class Mixture:
    """The mixtures of clause 6.1."""

    def __init__(self, forecast: Forecast, perceptron: Perceptron, depth: int) -> None:
        self._end = 2**depth
        log_spread = forecast.log_spread[:, None]
        self._spread = exp(log_spread)
        terms = np.column_stack(forecast.terms)
        anchors = np.column_stack(forecast.anchors)
        own = [forecast.log_spread - 160, ((anchors[:, 0] + 128) % 256 - 128) >> 1, 32, *forecast.others]
        inputs = np.column_stack([squash(terms, self._spread), *np.broadcast_arrays(*own)])
        y = perceptron.evaluate(bound(inputs))
        t, k = terms.shape[1], anchors.shape[1]
        self._linear = bound((32 * terms) // self._spread)
        shift = 32 * y[:, t + k : t + 2 * k] + (y[:, :t] * self._linear).sum(axis=1, keepdims=True)
        self._mean = clip(-256 * self._end, 256 * self._end, anchors + ((shift * self._spread) >> 14))
        self._sharpness = clip(80, 431, START[:k] - log_spread - (y[:, t + 2 * k :] >> 4))
        self._inverse = exp(self._sharpness + 64)
        self._logit = y[:, t : t + k]
        self._weight = softmax(self._logit)

    def _mass(self, lane: int, edges: Integers) -> Integers:
        logits = ((256 * edges[:, None] - 128 - self._mean[lane]) * self._inverse[lane]) >> 24
        mass: Integers = (logistic(logits) * self._weight[lane]).sum(axis=1) >> 16
        return mass

    def decode(self, decoder: RangeDecoder) -> Integers:
        """The three passes of clause 6.2."""

        def choose(edges: Integers, below: Integers) -> tuple[int, int]:
            s = decoder.decode_symbol([0, *(below + np.arange(1, len(below) + 1)).tolist()])
            require(edges[s] < edges[s + 1], "4.14", "a bin holds no number")
            return int(edges[s]), int(edges[s + 1] - edges[s])

        centre = (self._mean + 128) >> 8
        reaches = [2**24 // self._inverse, (6 * 2**24) // self._inverse + 1]
        inner = np.hstack([end for reach in reaches for end in (centre - reach, centre + 1 + reach)])
        bins = [
            choose(np.array([-self._end, *edges, self._end]), self._mass(lane, edges))
            for lane, edges in enumerate(np.sort(clip(-self._end, self._end, inner)))
        ]
        parts = np.arange(9)
        for lane, (first, count) in enumerate(bins):
            if count > 1:
                edges = first + (count * parts) // 8
                mass = self._mass(lane, edges) + np.minimum(edges - first, parts)
                bins[lane] = choose(edges, ((mass[1:8] - mass[0]) * (T - 8)) // (mass[8] - mass[0]))
        return np.array([first + decoder.uniform(count) for first, count in bins])

    def errors(self, numbers: Integers) -> Integers:
        """The errors of clause 6.3."""
        a, b = (
            clip(-(2**14), 2**14, ((256 * numbers[:, None] + side - self._mean) * self._inverse) >> 24)
            for side in (128, -128)
        )
        j = np.minimum(self._sharpness, 400)
        cost = SOFTPLUS[np.minimum(abs(a), 3072)] + SOFTPLUS[np.minimum(abs(b), 3072)] + WIDTH_COST[j]
        share = softmax(self._logit - cost + np.minimum(a, 0) - np.maximum(b, 0))
        above, below = ONE - logistic(a), logistic(b)
        by_mean = ((below - above) * np.minimum((self._spread * self._inverse) >> 24, 2**14) * share) >> 40
        by_scale = ((((b * below - a * above) >> 24) - WIDTH_SLOPE[j]) * share) >> 16
        by_term = rounded(self._linear * by_mean.sum(axis=1, keepdims=True), 512)
        return bound(np.hstack([by_term, rounded(np.hstack([(share - self._weight) >> 8, by_mean >> 1, by_scale]), 8)]))
