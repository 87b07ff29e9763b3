"""Running a perceptron's own learning on shuffled examples, with a rate that falls to nothing."""

from collections.abc import Callable, Sequence

import numpy as np

from tmnf.adaptive.perceptron import Perceptron, untrained_weights
from tmnf.adaptive.starts import Shape
from tmnf.arrays import Array, Floats

_BATCH = 1024
_PEAK_RATE = 5000
_WARM_UP_STEPS = 64

Errors = Callable[[Sequence[Array], Floats], Floats]
"""This gives the errors of a batch's outputs, from its examples."""


def trained_weights(
    shape: Shape, examples: Sequence[Array], errors: Errors, steps: int, random: np.random.Generator
) -> list[Floats]:
    """Each array of `examples` has a row for each example, and the first holds the inputs."""

    def rate(step: int, points: int) -> int:
        return _PEAK_RATE * min(step, _WARM_UP_STEPS) * (steps - step) // (_WARM_UP_STEPS * steps)

    perceptron = Perceptron(untrained_weights(*shape), rate)
    for _ in range(steps):
        rows = random.integers(len(examples[0]), size=_BATCH)
        batch = [np.ascontiguousarray(each.take(rows, axis=0).T) for each in examples]
        perceptron.learn(errors(batch, perceptron.evaluate(batch[0].astype(np.float32))))
    return perceptron.weights
