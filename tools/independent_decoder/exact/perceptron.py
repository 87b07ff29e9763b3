"""The perceptron that learns as it decodes (clause 7)."""

from collections.abc import Callable
from itertools import pairwise
from math import isqrt

import numpy as np

from independent_decoder.conventions import Integers, clip, products, zeros
from independent_decoder.entropy import hashes
from independent_decoder.exact.conventions import bound, rounded


class Layer:
    """The state of a layer, which starts with these values of Fine."""

    def __init__(self, fine: Integers) -> None:
        o, i = fine.shape
        self.fine = fine
        self.w = rounded(fine, 4096)
        self.momentum = zeros(o, i)
        self.magnitude = zeros(o)
        self.covariance = zeros(i, i)
        self.whitening = zeros(i, i)

    def learn(self, x: Integers, e: Integers, step: int, r: int) -> None:
        """Steps 1 to 4 of clause 7.2."""
        if step % 8 == 0:
            self.fine -= rounded(self.fine * r, 2**20)
        if step < 32 or step % 8 == 0:
            self.covariance += products(x.T, x) - (self.covariance >> 4)
        if step.bit_count() == 1 or step % 256 == 0:
            self.whitening = _whitening(self.covariance)

        raw = products(e.T, x)
        gradient = rounded(products(raw, self.whitening), 2**16)
        present = np.abs(gradient).sum(axis=1) // x.shape[1]
        self.magnitude += (present - self.magnitude) // min(32, step)
        self.momentum = rounded(self.momentum + gradient, 2)
        change = rounded(self.momentum * r, 16 + np.maximum(self.magnitude, present)[:, None])
        self.fine = clip(-511 * 4096, 511 * 4096, self.fine + change)
        self.w = rounded(self.fine, 4096)


class Perceptron:
    """The three layers, with the inputs X that they had in the last evaluation."""

    def __init__(self, fines: list[Integers], rate: Callable[[int, int], int]) -> None:
        """`rate` gives Rate from Step and the number of the batch's points."""
        self._layers = [Layer(fine) for fine in fines]
        self._rate = rate
        self._step = 0
        self._x: list[Integers] = []

    def evaluate(self, inputs: Integers) -> Integers:
        """The outputs for each point of a batch (clause 7.1)."""
        self._x = [inputs]
        for layer in self._layers[:2]:
            hidden = clip(0, 127, rounded(products(self._x[-1], layer.w.T), 256))
            hidden[:, 0] = 32
            self._x.append(hidden)
        return clip(-2047, 2047, rounded(products(self._x[2], self._layers[2].w.T), 32))

    def learn(self, errors: Integers) -> None:
        """Learn from the errors of the last evaluation (clause 7.2)."""
        e = {2: errors}
        for number in (2, 1):
            e[number - 1] = bound(rounded(products(e[number], self._layers[number].w), 128)) * (self._x[number] > 0)
        self._step += 1
        rate = self._rate(self._step, len(errors))
        for number, layer in enumerate(self._layers):
            layer.learn(self._x[number], e[number], self._step, rate // 2 if number == 2 else rate)


def untrained(inputs: int, hidden1: int, hidden2: int, outputs: int) -> Perceptron:
    """The perceptron with which a payload starts."""
    noise = [(hashes(np.arange(o * i).reshape(o, i)) >> 14) - 2**17 for i, o in pairwise((inputs, hidden1, hidden2))]
    return Perceptron(
        [*noise, zeros(outputs, hidden2)],
        lambda step, n: ((200 + 2700000 // (300 + step)) * min(32, step) * isqrt(256 * n)) // 10240,
    )


def _whitening(covariance: Integers) -> Integers:
    """Whitening (clause 7.3)."""
    identity = np.identity(len(covariance), np.int64)
    y = (covariance << 20) // np.trace(covariance)
    z = identity << 17
    for _ in range(10):
        u = clip(-(2**21), 2**21, 3 * 2**19 * identity - rounded(products(z, y), 2**18))
        y = clip(-(2**21), 2**21, rounded(products(y, u), 2**20))
        z = clip(-(2**23), 2**23, rounded(products(u, z), 2**20))
    return rounded(z, 32)
