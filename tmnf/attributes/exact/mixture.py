"""The joint distribution of a point's channels, and its gradient (docs/attributes-exact.md, clauses 6.2 and 6.4).

It is one mixture for all channels. Each channel that is coded therefore tells the next which component is likely,
and its residual also moves the next one's means and scales.
"""

from collections.abc import Sequence

import numpy as np

from tmnf.adaptive.arithmetic import (
    MAX_SHARPNESS,
    MIN_SHARPNESS,
    clipped,
    edge_costs,
    edge_slopes,
    log_of,
    softmax,
    tables,
)
from tmnf.arrays import Ints
from tmnf.attributes.exact.cells import Cells
from tmnf.attributes.exact.symbols import LOGISTICS, Distribution

_START_SHARPNESS = np.array([423, 409, 396])[:, None]
"""Untrained, the scales are about 0.18, 0.34 and 0.6 of the spread."""
_FAR = 1 << 14
_SIDES = np.array([8, -8])[:, None, None]


def parameter_count(channels: int, copies: int) -> int:
    """Return the number of the perceptron's outputs that a mixture takes."""
    return LOGISTICS + copies + LOGISTICS * channels * (channels + 1)


class Mixture:
    """The mixtures of one batch. `distribution` and `observe` take turns, once for each channel.

    After the logistics come the *copies*: components that hold all their mass at one neighbour's positions.
    """

    def __init__(
        self, parameters: Ints, predictions: Ints, spreads: Ints, copies: Ints | None, cells: Sequence[Cells]
    ) -> None:
        channels, points = predictions.shape
        components = LOGISTICS if copies is None else LOGISTICS + copies.shape[1]
        self._logits = parameters[:components]
        # Channel c has c + 1 pairs of terms, for its means and its scales: a constant, then each earlier channel's.
        self._terms = parameters[components:].reshape(-1, 2, LOGISTICS, points)
        self._predictions = predictions
        self._spreads = spreads
        self._cells = cells
        self._log_spreads = log_of(spreads)
        self._weights = self._prior = softmax(self._logits)
        self._means = np.empty((channels, components, points), np.int64)
        if copies is not None:
            self._means[:, LOGISTICS:] = copies
        self._sharpness = np.full_like(self._means, MAX_SHARPNESS)
        self._edge_logits = np.empty((2, *self._means.shape), np.int64)
        self._inside = np.empty((channels, 1, points), bool)
        self._residual_sizes = np.empty_like(predictions)
        self._first: Ints | int = 0
        """The first channel's positions once they are known, since the others are predicted relative to them."""
        self.positions = np.empty_like(predictions)
        self.residuals = np.empty_like(predictions)

    def distribution(self, channel: int) -> Distribution:
        """Return a channel's distribution, given the earlier ones."""
        terms = self._terms[channel * (channel + 1) // 2 :]
        shifts = terms[0, 0] * self._spreads[channel]
        widening = terms[0, 1] << 6
        for earlier in range(channel):
            shifts += terms[1 + earlier, 0] * self.residuals[earlier]
            widening += terms[1 + earlier, 1] * self._residual_sizes[earlier]
        self._means[channel, :LOGISTICS] = (shifts >> 9) + (self._predictions[channel] + self._first)
        sharpness = _START_SHARPNESS - self._log_spreads[channel] - (widening >> 10)
        self._sharpness[channel, :LOGISTICS] = clipped(sharpness, MIN_SHARPNESS, MAX_SHARPNESS)
        return Distribution(self._weights, self._means[channel], self._sharpness[channel], self._cells[channel])

    def observe(self, channel: int, indices: Ints) -> None:
        """Weigh each component by how likely it found a channel's indices."""
        positions = self._cells[channel].centres.take(indices)
        self.positions[channel] = positions
        self.residuals[channel] = positions - self._first - self._predictions[channel]
        relative = log_of(4 * np.abs(self.residuals[channel]) + self._spreads[channel]) - self._log_spreads[channel]
        self._residual_sizes[channel] = np.minimum(relative, 80) - 20
        if channel == 0:
            self._first = positions
        sharpness = self._sharpness[channel]
        edges = (positions - self._means[channel] + _SIDES) * tables().inverse_scale.take(sharpness) >> 20
        clipped(edges, -_FAR, _FAR)
        # The last index takes the upper tail, and the first the lower.
        highest = indices == self._cells[channel].top
        lowest = indices == 0
        np.copyto(edges[0], _FAR, where=highest)
        np.copyto(edges[1], -_FAR, where=lowest)
        self._edge_logits[:, channel] = edges
        self._inside[channel] = ~(highest | lowest)
        self._logits = self._logits - edge_costs(edges) - tables().width_cost.take(sharpness) * self._inside[channel]
        self._weights = softmax(self._logits)

    def gradients(self) -> tuple[Ints, Ints]:
        """Return the log-likelihood's derivatives, in units of 2^-8, by the parameters and by prediction / spread."""
        shares = self._weights[:LOGISTICS]
        sharpness = self._sharpness[:, :LOGISTICS]
        edges = self._edge_logits[:, :, :LOGISTICS]
        by_shift, by_stretch = edge_slopes(edges)
        steepness = np.minimum(self._spreads[:, None] * tables().inverse_scale.take(sharpness) >> 20, 1 << 14)
        by_mean = by_shift * steepness * shares >> 40
        by_scale = by_stretch - tables().width_slope.take(sharpness) * self._inside
        by_scale = by_scale * shares >> 16
        by_terms = np.empty_like(self._terms)
        by_prediction = by_mean.sum(axis=1)
        for channel in range(len(by_mean)):
            first = channel * (channel + 1) // 2
            by_terms[first, 0] = by_mean[channel] >> 1
            by_terms[first, 1] = by_scale[channel]
            for earlier in range(channel):
                relative = clipped((self.residuals[earlier] << 5) // self._spreads[channel], -255, 255)
                by_terms[first + 1 + earlier, 0] = by_mean[channel] * relative >> 6
                by_terms[first + 1 + earlier, 1] = by_scale[channel] * self._residual_sizes[earlier] >> 6
                passed_on = (by_mean[channel] * self._terms[first + 1 + earlier, 0]).sum(axis=0) >> 9
                by_prediction[earlier] -= passed_on * self._spreads[earlier] // self._spreads[channel]
        by_logits = self._weights - self._prior >> 8
        return np.vstack([by_logits, by_terms.reshape(-1, by_terms.shape[-1])]), clipped(by_prediction, -8191, 8191)
