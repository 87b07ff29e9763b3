"""Training the float model of an adaptive perceptron on shuffled examples, and rounding its weights."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from tmnf.adaptive.perceptron import MAX_ACTIVATION, UNIT
from tmnf.adaptive.starts import Shape
from tmnf.arrays import Array, Floats
from tmnf.fitting.soap import Soap

_BATCH = 1024
_PEAK_RATE = 0.008
_WEIGHT_DECAY = 0.01
_WARM_UP_STEPS = 50
_WEIGHT_UNIT = 256
_MAX_WEIGHT = 511 / _WEIGHT_UNIT
_MAX_OUTPUT = 8


def trained_weights(
    shape: Shape, examples: Sequence[Array], loss: Callable[..., Tensor], steps: int, random: np.random.Generator
) -> list[Floats]:
    """Each array of `examples` has a row for each example. The first holds the inputs, and `loss` takes the rest."""
    matrices = [random.normal(size=layer) / np.sqrt(layer[1]) for layer in shape.layers]
    matrices[-1] /= 10
    weights = [torch.tensor(matrix, dtype=torch.float32, requires_grad=True) for matrix in matrices]
    optimiser = Soap(weights, _WEIGHT_DECAY)
    for step in range(steps):
        rows = random.integers(len(examples[0]), size=_BATCH)
        inputs, *rest = (torch.from_numpy(each.take(rows, axis=0)) for each in examples)
        loss(_outputs(weights, inputs / UNIT), *rest).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step(_PEAK_RATE * min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / steps))
        for matrix in weights:
            matrix.data.clamp_(-_MAX_WEIGHT, _MAX_WEIGHT)
    return [np.rint(matrix.detach().numpy() * _WEIGHT_UNIT) for matrix in weights]


def _outputs(weights: Sequence[Tensor], features: Tensor) -> Tensor:
    for matrix in weights[:-1]:
        rectified = (features @ matrix[1:].T).clamp(0, MAX_ACTIVATION / UNIT)
        features = torch.nn.functional.pad(rectified, (1, 0), value=1)
    return (features @ weights[-1].T).clamp(-_MAX_OUTPUT, _MAX_OUTPUT)
