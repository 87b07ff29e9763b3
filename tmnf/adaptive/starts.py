"""Trained starts: the weights with which the perceptrons of the sweep mode and the sparse mode begin.

A file holds the layers of its perceptrons, one after the other and row by row, as 16-bit integers. The files are part
of the format (docs/sweep-mode.md, clause 7).
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tmnf.adaptive.perceptron import Perceptron
from tmnf.arrays import Floats

_FOLDER = Path(__file__).parents[1] / "priors"
_WARM_UP_STEPS = 8


class Shape(NamedTuple):
    inputs: int
    hidden: tuple[int, int]
    outputs: int

    @property
    def layers(self) -> list[tuple[int, int]]:
        """These are the rows and the columns of each matrix."""
        return [(rows, columns) for columns, rows in itertools.pairwise((self.inputs, *self.hidden, self.outputs))]

    @property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.layers)


class Start(NamedTuple):
    name: str
    shapes: tuple[Shape, ...]
    rate: int
    """This is the learning rate for a batch of 256."""

    @property
    def path(self) -> Path:
        return _FOLDER / f"{self.name}.tmnw"

    def perceptrons(self) -> list[Perceptron]:
        values = np.fromfile(self.path, ">i2").astype(np.float64)
        layers = [layer for shape in self.shapes for layer in shape.layers]
        parts = np.split(values, np.cumsum([math.prod(layer) for layer in layers])[:-1])
        matrices = [part.reshape(layer) for part, layer in zip(parts, layers, strict=True)]
        return [Perceptron(matrices[first : first + 3], self._rate) for first in range(0, len(matrices), 3)]

    def _rate(self, step: int, points: int) -> int:
        return self.rate * min(step, _WARM_UP_STEPS) * math.isqrt(points) // (16 * _WARM_UP_STEPS)


def start_bytes(perceptrons: Iterable[Sequence[Floats]]) -> bytes:
    """Return the file for the weights of these perceptrons."""
    return b"".join(matrix.astype(">i2").tobytes() for weights in perceptrons for matrix in weights)
