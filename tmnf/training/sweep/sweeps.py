"""Training the two starts of the sweep mode."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from tmnf.adaptive.perceptron import UNIT
from tmnf.adaptive.starts import Start
from tmnf.arrays import Array, Floats, Ints
from tmnf.errors import CloudError
from tmnf.profiles.main.encoding.sweep.rings import find_rings
from tmnf.profiles.main.encoding.sweep.writing import Lanes
from tmnf.profiles.main.sweep.forecast import VOXEL, Forecast, Target
from tmnf.profiles.main.sweep.mixture import START_SHARPNESS
from tmnf.training.sweep import scenes
from tmnf.training.sweep.learning import trained_weights
from tmnf.training.sweep.variants import survey_variant, sweep_variant

_EXAMPLES_OF_A_SCAN = 16_000
_STREETS = 2
_UNIT_SHARPNESS = 448
"""A logistic that starts with this sharpness has the scale of the spread."""
_SHARPEST = 124
"""This is the inverse of the least scale, in voxels."""
_LONGEST_CODE = 40
"""An outlier costs about this many nats at most, since each bin has some mass."""


def sweep_lanes(sweeps: Sequence[Floats], count: int, random: np.random.Generator) -> Iterator[Lanes]:
    """Yield about `count` variants of these sweeps and of some generated ones."""
    found = []
    for number, points in enumerate([*sweeps, *(scenes.street_sweep(random, 48, 1500) for _ in range(_STREETS))], 1):
        if not (rings := find_rings(points, np.zeros(3))):
            raise CloudError(f"sweep {number} has no rings")
        found.append((points, rings))
    yield from filter(None, (sweep_variant(random, *found[index % len(found)]) for index in range(count)))


def survey_lanes(surveys: Sequence[Floats], count: int, random: np.random.Generator) -> Iterator[Lanes]:
    """Yield variants of these surveys and of generated ones, in turn."""
    for index in range(count):
        if index % 2:
            yield survey_variant(random, scenes.survey(random, 80, int(random.integers(100, 500))))
        else:
            yield survey_variant(random, surveys[index // 2 % len(surveys)])


def train_start(start: Start, scans: Iterable[Lanes], steps: int, random: np.random.Generator) -> list[list[Floats]]:
    """Return the weights of the three stages."""
    stages = zip(*(_examples(lanes, random) for lanes in scans), strict=True)
    return [
        trained_weights(shape, [np.concatenate(each) for each in zip(*parts, strict=True)], _code_length, steps, random)
        for shape, parts in zip(start.shapes, stages, strict=True)
    ]


def _code_length(outputs: Tensor, terms: Tensor, residuals: Tensor, cell: Tensor) -> Tensor:
    """Return the mean code length under the float model of `Mixture`. Residuals and cells are in spreads."""
    weights, logits, shifts, widening = outputs.split([terms.shape[1], *[residuals.shape[1]] * 3], dim=1)
    misses = residuals - (shifts + (weights * terms).sum(dim=1, keepdim=True) / UNIT) / 2
    start = torch.from_numpy(START_SHARPNESS[: residuals.shape[1], 0] - _UNIT_SHARPNESS)
    inverse_scales = torch.minimum(torch.exp2(start / 16 - widening), _SHARPEST / cell)
    sides = logsigmoid((cell / 2 + misses) * inverse_scales) + logsigmoid((cell / 2 - misses) * inverse_scales)
    joint = logits.log_softmax(dim=1) + sides + torch.log(-torch.expm1(-cell * inverse_scales))
    return -torch.logsumexp(joint, dim=1).clamp(min=-_LONGEST_CODE).mean()


def _examples(lanes: Lanes, random: np.random.Generator) -> list[list[Array]]:
    """Return some forecasts of each stage with their numbers. A forecast does not depend on the perceptrons."""
    stages: list[list[list[Array]]] = [[], [], []]
    share = _EXAMPLES_OF_A_SCAN / len(lanes.voxels)

    def record(stage: int, forecast: Forecast, target: Target) -> Ints:
        numbers = lanes.numbers(target)
        rows = np.flatnonzero(random.random(len(numbers)) < share)
        residuals = (VOXEL * numbers - forecast.anchors) / forecast.spread
        small = [each.T[rows].astype(np.int8) for each in (forecast.inputs, forecast.terms)]
        stages[stage].append(
            small + [each.T[rows].astype(np.float32) for each in (residuals, VOXEL / forecast.spread[None])]
        )
        return numbers

    context = lanes.layout.context(int(lanes.voxels.max()).bit_length())
    for batch in range(lanes.layout.batch_count):
        context.code_batch(batch, record)
    return [[np.concatenate(each) for each in zip(*batches, strict=True)] for batches in stages]
