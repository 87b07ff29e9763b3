"""Training the two starts of the sweep mode."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tmnf.adaptive.starts import Start
from tmnf.arrays import Array, Floats, Ints
from tmnf.errors import CloudError
from tmnf.geometry.morton import MAX_DEPTH
from tmnf.profiles.main.encoding.sweep.rings import find_rings
from tmnf.profiles.main.encoding.sweep.writing import Lanes
from tmnf.profiles.main.sweep.forecast import Forecast, Target
from tmnf.profiles.main.sweep.mixture import Mixture
from tmnf.training.sweep import scenes
from tmnf.training.sweep.learning import trained_weights
from tmnf.training.sweep.variants import survey_variant, sweep_variant

_EXAMPLES_OF_A_SCAN = 16_000
_STREETS = 2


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
        generated = index % 2 or not surveys
        points = scenes.survey(random, 80, random.integers(100, 500)) if generated else surveys[index // 2 % len(surveys)]
        yield survey_variant(random, points)


def train_start(start: Start, scans: Iterable[Lanes], steps: int, random: np.random.Generator) -> list[list[Floats]]:
    """Return the weights of the three stages."""
    stages = zip(*(_examples(lanes, random) for lanes in scans), strict=True)
    return [
        trained_weights(shape, [np.concatenate(each) for each in zip(*parts, strict=True)], _errors, steps, random)
        for shape, parts in zip(start.shapes, stages, strict=True)
    ]


def _errors(batch: Sequence[Array], outputs: Floats) -> Floats:
    inputs, terms, anchors, spread, numbers = batch
    forecast = Forecast(inputs, terms.astype(np.float32), anchors, spread)
    return Mixture(forecast, outputs, 1 << MAX_DEPTH).errors(numbers)


def _examples(lanes: Lanes, random: np.random.Generator) -> list[list[Array]]:
    """Return some forecasts of each stage with their numbers. A forecast does not depend on the perceptrons."""
    stages: list[list[list[Array]]] = [[], [], []]
    share = _EXAMPLES_OF_A_SCAN / len(lanes.voxels)

    def record(stage: int, forecast: Forecast, target: Target) -> Ints:
        numbers = lanes.numbers(target)
        rows = np.flatnonzero(random.random(len(numbers)) < share)
        inputs, terms, *rest = (each.T[rows] for each in (*forecast, numbers))
        stages[stage].append([inputs.astype(np.int8), terms.astype(np.int8), *rest])
        return numbers

    context = lanes.layout.context(int(lanes.voxels.max()).bit_length())
    for batch in range(lanes.layout.batch_count):
        context.code_batch(batch, record)
    return [[np.concatenate(each) for each in zip(*batches, strict=True)] for batches in stages]
