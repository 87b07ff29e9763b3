"""The distribution of one coordinate, its bins and its gradient (docs/sweep-mode.md, clause 6).

A coordinate has too many values for a table. It is therefore coded as one of the bins that the logistics' flanks
bound, then as an eighth of that bin, and last as a uniform place.
"""

from typing import Protocol

import numpy as np

from tmnf.adaptive.arithmetic import (
    MAX_LOGIT,
    MIN_SHARPNESS,
    clipped,
    edge_costs,
    edge_slopes,
    log_of,
    power_of,
    rounded,
    softmax,
    tables,
)
from tmnf.adaptive.perceptron import MAX_ACTIVATION
from tmnf.arrays import Floats, Ints
from tmnf.bitstream.tables import TOTAL
from tmnf.profiles.main.sweep.forecast import FRACTION_BITS, VOXEL, Forecast

START_SHARPNESS = np.array([480, 416, 456, 448, 448, 448])[:, None]
"""Untrained, the scales are 1/4, 4 and 0.7 spreads, and then 1."""
_MAX_SHARPNESS = 431
_INVERSE_SCALES = power_of(np.arange(_MAX_SHARPNESS + 1) + 64)
_REACHES = np.array([1 << 24, 6 << 24])[:, None] // _INVERSE_SCALES + np.arange(2)[:, None]
"""Bins end one scale and six scales from each logistic's centre. These are the distances in voxels, by sharpness."""
_PARTS = 8
_PART_ENDS = np.arange(_PARTS + 1)[:, None]
_FAR = 1 << 14
_SIDES = np.array([VOXEL // 2, -VOXEL // 2])[:, None, None]


class Channel(Protocol):
    """A channel writes or reads the symbols of the numbers in some of a batch's columns."""

    def bins(self, columns: Ints, edges: Ints, cumulative: Ints) -> Ints:
        """Return each number's bin. `cumulative` has the mass below each edge but the outer two."""

    def places(self, columns: Ints, firsts: Ints, sizes: Ints) -> Ints:
        """Return how far each number lies above the first of its bin."""


class Mixture:
    """These are the mixtures of one batch, over the numbers from -limit to limit - 1."""

    def __init__(self, forecast: Forecast, outputs: Floats, limit: int) -> None:
        self._forecast = forecast
        self._limit = limit
        terms = len(forecast.terms)
        self._logits, shifts, widening = outputs[terms:].astype(np.int64).reshape(3, *forecast.anchors.shape)
        shifts <<= 5
        shifts += np.einsum("tn,tn->n", outputs[:terms], forecast.terms).astype(np.int64)  # below 2^24
        end = limit << FRACTION_BITS
        self._means = clipped(forecast.anchors + (shifts * forecast.spread >> 14), -end, end)
        sharpness = START_SHARPNESS[: len(shifts)] - log_of(forecast.spread) - (widening >> 4)
        self._sharpness = clipped(sharpness, MIN_SHARPNESS, _MAX_SHARPNESS)
        self._inverse_scales = _INVERSE_SCALES.take(self._sharpness)
        self._weights = softmax(self._logits)

    def code(self, channel: Channel) -> tuple[Ints, bool]:
        """Return the numbers, and whether each bin that was chosen holds any."""
        columns = np.arange(self._means.shape[1])
        edges = self._edges()
        bins = channel.bins(columns, edges, self._mass_below(edges[1:-1], slice(None)))
        numbers = edges[bins, columns]
        sizes = edges[bins + 1, columns] - numbers
        is_valid = bool(sizes.all())
        columns = np.flatnonzero(sizes > 1)
        edges = numbers[columns] + sizes[columns] * _PART_ENDS // _PARTS
        # Each number gets a little mass, since the tables end at 12 nats.
        masses = self._mass_below(edges, columns) + np.minimum(edges - edges[0], _PART_ENDS)
        masses -= masses[0]
        bins = channel.bins(columns, edges, masses[1:-1] * (TOTAL - _PARTS) // masses[-1])
        among = np.arange(len(columns))
        numbers[columns] = firsts = edges[bins, among]
        sizes = edges[bins + 1, among] - firsts
        wide = sizes > 1
        numbers[columns[wide]] += channel.places(columns[wide], firsts[wide], sizes[wide])
        return numbers, is_valid and bool(sizes.all())

    def _edges(self) -> Ints:
        centres = self._means + VOXEL // 2 >> FRACTION_BITS
        reaches = _REACHES.take(self._sharpness, axis=1)
        inner = np.concatenate([centres - reaches, centres + 1 + reaches]).reshape(-1, centres.shape[1])
        edges = np.empty((len(inner) + 2, centres.shape[1]), np.int64)
        edges[0] = -self._limit
        edges[1:-1] = np.sort(clipped(inner, -self._limit, self._limit).T.astype(np.int32, order="C")).T
        edges[-1] = self._limit
        return edges

    def _mass_below(self, edges: Ints, columns: Ints | slice) -> Ints:
        """Return the probability of the numbers below each edge, in units of about 2^-24."""
        inverse_scales = self._inverse_scales[:, columns]
        logits = edges * (inverse_scales << FRACTION_BITS)[:, None]
        logits -= ((self._means[:, columns] + VOXEL // 2) * inverse_scales - (MAX_LOGIT << 24))[:, None]
        logits >>= 24
        sigmoids = tables().sigmoid.take(logits, mode="clip")
        masses: Ints = np.einsum("ken,kn->en", sigmoids, self._weights[:, columns])
        return masses >> 16

    def errors(self, numbers: Ints) -> Floats:
        """Return the derivative of the numbers' log-likelihood by each output of the perceptron."""
        edges = ((numbers << FRACTION_BITS) - self._means + _SIDES) * self._inverse_scales >> 24
        clipped(edges, -_FAR, _FAR)
        shares = softmax(self._logits - edge_costs(edges) - tables().width_cost.take(self._sharpness, mode="clip"))
        by_shift, by_stretch = edge_slopes(edges)
        steepness = np.minimum(self._forecast.spread * self._inverse_scales >> 24, 1 << 14)
        by_mean = by_shift * steepness * shares >> 40
        by_scale = (by_stretch - tables().width_slope.take(self._sharpness, mode="clip")) * shares >> 16
        by_terms = self._forecast.terms * (by_mean.sum(axis=0).astype(np.float32) / 64)
        errors = np.concatenate([by_terms, shares - self._weights >> 8, by_mean >> 1, by_scale], dtype=np.float32)
        errors /= 8
        return rounded(errors, -MAX_ACTIVATION, MAX_ACTIVATION)
