"""The perceptron of version 1's sparse mode, which starts untrained and learns (specification, clause 12.1).

Inputs are in units of 2^-6, hidden features of 2^-8, weights of 2^-20, outputs of 2^-28 and errors of 2^-16. Arrays
have one column for each lane, because numpy is fastest along a long last axis.
"""

import copy

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.bitstream.tables import hashes

MAX_LANES = 512
_HIDDEN = 64
_CONSTANT_INPUT = 128
_CONSTANT_FEATURE = 1024
_MAX_FEATURE = 4095
_MAX_WEIGHT = 1 << 23
_MAX_BIAS = 1 << 30


def _product(a: Array, b: Array) -> Ints:
    """Return the matrix product, which is exact in any order of additions.

    With inputs within 256 of their mean, the limits keep each sum of magnitudes below 2^45.
    """
    return (a.astype(np.float64, copy=False) @ b.astype(np.float64, copy=False)).astype(np.int64)


class Mixer:
    """A mixer is the sparse mode's adaptive perceptron. Each batch calls `evaluate` and then `learn`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        noise = hashes((inputs + 1) * _HIDDEN).reshape(-1, _HIDDEN)
        # One row for each input, then one for each output, so that both layers learn in one step.
        self._weights = np.vstack([(noise >> 14) - (1 << 17), np.zeros((outputs, _HIDDEN), np.int64)])
        self._peaks = np.zeros_like(self._weights)
        self._mean = np.zeros((inputs, 1), np.int64)
        self._biases = np.zeros((_HIDDEN, 0), np.int64)
        self._batches = 0

    def with_lanes(self, lanes: int) -> Mixer:
        """Return a copy for a new LoD. Each lane has biases of its own, which adapt to its region of the cloud."""
        mixer = copy.copy(self)  # only the biases are ever changed in place
        mixer._biases = np.zeros((_HIDDEN, lanes), np.int64)
        return mixer

    def evaluate(self, inputs: Ints) -> Ints:
        """Return the outputs for one batch, and keep the activations that `learn` needs."""
        lanes = inputs.shape[1]
        # Subtracting a running mean from the inputs speeds up the learning.
        self._mean = self._mean + (inputs.sum(axis=1, keepdims=True) // lanes - self._mean + 2 >> 2)
        self._inputs = np.vstack([inputs - self._mean, np.full(lanes, _CONSTANT_INPUT)], dtype=np.float64)
        sums = _product(self._weights[: len(self._inputs)].T, self._inputs) + self._biases[:, :lanes]
        self._hidden = (sums >> 18).clip(0, _MAX_FEATURE).astype(np.float64)
        self._hidden[0] = _CONSTANT_FEATURE
        return _product(self._weights[len(self._inputs) :], self._hidden)

    def learn(self, errors: Ints) -> None:
        """Take one step of gradient descent. `errors` says by how much each output should have been higher."""
        backpropagated = (_product(self._weights[len(self._inputs) :].T, errors) >> 20) * (self._hidden > 0)
        biases = self._biases[:, : errors.shape[1]]
        np.clip(biases + (backpropagated << 7), -_MAX_BIAS, _MAX_BIAS, out=biases)
        gradient = np.vstack([_product(self._inputs, backpropagated.T), _product(errors, self._hidden.T)])
        # Each gradient is normalised by its recent peak, so the weight of a rare input learns as fast as any other.
        self._peaks = np.maximum(self._peaks - (self._peaks >> 6), np.abs(gradient))
        self._batches += 1
        learning_rate = 1024 + (1 << 21) // (50 + self._batches)
        step = learning_rate * gradient // (self._peaks + (1 << 22))
        self._weights = (self._weights + step).clip(-_MAX_WEIGHT, _MAX_WEIGHT)
