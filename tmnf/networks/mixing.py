"""A perceptron of two layers that starts untrained, and learns in integers while it codes (specification, clause 8.4).

Inputs are in units of 2^-6, hidden features of 2^-8, weights of 2^-20, outputs of 2^-28 and errors of 2^-16. Arrays
have one column for each lane, because numpy is fastest along a long last axis.
"""

import copy

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.bitstream.tables import hashes

MAX_LANES = 512
_HIDDEN = 64
_CONSTANT_INPUT, _CONSTANT_FEATURE = 128, 1024
_MAX_FEATURE, _MAX_WEIGHT, _MAX_BIAS = 4095, 1 << 23, 1 << 30


def _product(a: Array, b: Array) -> Ints:
    """Exact in any order: with inputs within 256 of their mean, the limits keep each sum of magnitudes below 2^45."""
    return (a.astype(np.float64, copy=False) @ b.astype(np.float64, copy=False)).astype(np.int64)


class Mixer:
    """`evaluate` and `learn` take turns, once for each batch."""

    def __init__(self, inputs: int, outputs: int) -> None:
        noise = hashes((inputs + 1) * _HIDDEN).reshape(-1, _HIDDEN)
        # One row for each input, then one for each output, so that both layers learn in one step.
        self._weights = np.vstack([(noise >> 14) - (1 << 17), np.zeros((outputs, _HIDDEN), np.int64)])
        self._peaks, self._mean = np.zeros_like(self._weights), np.zeros((inputs, 1), np.int64)
        self.multiply_accumulates = (2 * (inputs + 1) + 3 * outputs) * _HIDDEN
        """For one lane, each weight serves the output and the gradient, and the second layer's the error too."""
        self._biases, self._batches = np.zeros((_HIDDEN, 0), np.int64), 0

    def with_lanes(self, lanes: int) -> "Mixer":
        """A copy for a new LoD. Each lane has biases of its own, which learn what sets its region apart."""
        mixer = copy.copy(self)  # only the biases are ever changed in place
        mixer._biases = np.zeros((_HIDDEN, lanes), np.int64)
        return mixer

    def evaluate(self, inputs: Ints) -> Ints:
        lanes = inputs.shape[1]
        # Centred inputs are learned from sooner.
        self._mean = self._mean + (inputs.sum(axis=1, keepdims=True) // lanes - self._mean + 2 >> 2)
        self._inputs = np.vstack([inputs - self._mean, np.full(lanes, _CONSTANT_INPUT)], dtype=np.float64)
        sums = _product(self._weights[: len(self._inputs)].T, self._inputs) + self._biases[:, :lanes]
        self._hidden = (sums >> 18).clip(0, _MAX_FEATURE).astype(np.float64)
        self._hidden[0] = _CONSTANT_FEATURE
        return _product(self._weights[len(self._inputs) :], self._hidden)

    def learn(self, errors: Ints) -> None:
        """One step of gradient descent, given by how much each output should have been higher."""
        backpropagated = (_product(self._weights[len(self._inputs) :].T, errors) >> 20) * (self._hidden > 0)
        biases = self._biases[:, : errors.shape[1]]
        np.clip(biases + (backpropagated << 7), -_MAX_BIAS, _MAX_BIAS, out=biases)
        gradient = np.vstack([_product(self._inputs, backpropagated.T), _product(errors, self._hidden.T)])
        # Measured against its own recent peak, the weight of a rare input learns as fast as that of a common one.
        self._peaks = np.maximum(self._peaks - (self._peaks >> 6), np.abs(gradient))
        self._batches += 1
        rate = 1024 + (1 << 21) // (50 + self._batches)
        self._weights = (self._weights + rate * gradient // (self._peaks + (1 << 22))).clip(-_MAX_WEIGHT, _MAX_WEIGHT)
