"""A perceptron that learns in integers while it codes (docs/attributes-exact.md, clause 7).

Activations have one column for each point of a batch. Inputs, hidden features and output errors are in units of 2^-5,
and outputs in units of 2^-8. With layers of up to 256 inputs, the limits below keep every float32 product exact.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tmnf.adaptive.arithmetic import rounded
from tmnf.arrays import Floats
from tmnf.bitstream.tables import hashes

MAX_BATCH = 1024
MAX_ACTIVATION = 127
"""This bounds the magnitude of inputs, hidden features and errors."""
UNIT = 32
_MAX_OUTPUT = 2047
_FINE = 1 << 12
"""Weights are used in units of 2^-8, and learned in steps that are this much finer."""
_MAX_FINE_WEIGHT = 511 * _FINE

Schedule = Callable[[int, int], int]
"""This gives the learning rate, below 2^14, from the number of the step and the size of its batch."""


def inverse_root(covariance: Floats) -> Floats:
    """Return about 2^12 (covariance / its trace)^(-1/2), by ten coupled Newton-Schulz steps.

    Stopping there limits the gain of the weakest directions to 1.5^10, which is all the damping that is needed. The
    clipping only guarantees that no sum reaches 2^53.
    """
    identity = np.eye(len(covariance))
    root = np.floor(covariance * 2**20 / np.trace(covariance))
    inverse: Floats = identity * 2**17
    for _ in range(10):
        step = (identity * (3 << 19) - np.rint(inverse @ root / 2**18)).clip(-(1 << 21), 1 << 21)
        root = rounded(root @ step / 2**20, -(1 << 21), 1 << 21)
        inverse = rounded(step @ inverse / 2**20, -(1 << 23), 1 << 23)
    return np.rint(inverse / 2**5)


class _Layer:
    """A matrix of weights and the state of its optimiser.

    The gradient is whitened by the covariance of the inputs, as on one side of Shampoo, since the values of
    neighbours are strongly correlated. Each row is then divided by its recent mean magnitude.
    """

    def __init__(self, start: Floats) -> None:
        outputs, inputs = start.shape
        self.weights = np.rint(start / _FINE).astype(np.float32)
        self._fine_weights = start
        self._momentum = np.zeros_like(start)
        self._magnitudes = np.zeros((outputs, 1))
        self._covariance = np.zeros((inputs, inputs))
        self._whitening = np.zeros((inputs, inputs))

    def learn(self, inputs: Floats, errors: Floats, step: int, rate: int) -> None:
        if step % 8 == 0:  # weight decay
            self._fine_weights -= np.rint(self._fine_weights * rate / 2**20)
        if step < 32 or step % 8 == 0:
            self._covariance += inputs @ inputs.T - np.floor(self._covariance / 16)
        if step.bit_count() == 1 or step % 256 == 0:
            self._whitening = inverse_root(self._covariance) / 2**16
        gradient = (errors @ inputs.T).astype(np.float64) @ self._whitening
        np.rint(gradient, out=gradient)  # at most 2^34, and the rate is below 2^14
        magnitudes = np.abs(gradient).sum(axis=1, keepdims=True) // len(inputs)
        self._magnitudes += (magnitudes - self._magnitudes) // min(step, 32)
        self._momentum += gradient
        self._momentum *= 0.5
        np.rint(self._momentum, out=self._momentum)
        change = np.multiply(self._momentum, rate, out=gradient)
        # The present magnitude keeps the step small where a flat region ends.
        change /= np.maximum(self._magnitudes, magnitudes) + 16
        self._fine_weights += np.rint(change, out=change)
        self._fine_weights.clip(-_MAX_FINE_WEIGHT, _MAX_FINE_WEIGHT, out=self._fine_weights)
        self.weights[:] = np.rint(np.multiply(self._fine_weights, 1 / _FINE, out=change), out=change)


def _learning_rate(step: int, points: int) -> int:
    """Return a rate that warms up, decays, and grows with the root of the batch's size."""
    return (200 + 2_700_000 // (300 + step)) * min(step, 32) * math.isqrt(points << 8) // 10240


def untrained_weights(inputs: int, hidden: tuple[int, int], outputs: int) -> list[Floats]:
    """Return noise for the hidden layers, and zeros for the last."""
    noise = [hashes(rows * columns).reshape(rows, columns) for columns, rows in itertools.pairwise((inputs, *hidden))]
    return [*(((each >> 14) - 2.0**17) / _FINE for each in noise), np.zeros((outputs, hidden[1]))]


class Perceptron:
    """Two hidden layers of rectified features and a linear output. `learn` follows `evaluate` on the same batch."""

    def __init__(self, weights: Sequence[Floats], schedule: Schedule = _learning_rate) -> None:
        """`weights` has a matrix for each layer, in units of 2^-8."""
        self._layers = [_Layer(matrix * _FINE) for matrix in weights]
        self._schedule = schedule
        self._activations: list[Floats] = []
        self._steps = 0

    @property
    def weights(self) -> list[Floats]:
        return [layer.weights for layer in self._layers]

    def evaluate(self, inputs: Floats) -> Floats:
        self._activations = [inputs]
        for layer in self._layers[:2]:
            features = rounded(layer.weights / 256 @ self._activations[-1], 0, MAX_ACTIVATION)
            features[0] = UNIT  # its weights are the next layer's biases
            self._activations.append(features)
        return rounded(self._layers[2].weights / UNIT @ self._activations[2], -_MAX_OUTPUT, _MAX_OUTPUT)

    def learn(self, errors: Floats) -> None:
        """Take one step, given the derivative of each point's log-likelihood by each output."""
        self._steps += 1
        rate = self._schedule(self._steps, errors.shape[1])
        layer_errors = [errors]
        for depth in (2, 1):
            earlier = rounded(self._layers[depth].weights.T / 128 @ layer_errors[0], -MAX_ACTIVATION, MAX_ACTIVATION)
            earlier *= self._activations[depth] > 0
            layer_errors.insert(0, earlier)
        for depth, layer in enumerate(self._layers):
            layer.learn(self._activations[depth], layer_errors[depth], self._steps, rate // 2 if depth == 2 else rate)
