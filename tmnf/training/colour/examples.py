"""Training examples, recorded while the integer codec encodes a cloud with the networks as they are so far."""

import numpy as np
import torch

from tmnf.arrays import Array, Floats, Ints, Keys
from tmnf.attributes.lossy import encoder, space, syntax, tree
from tmnf.attributes.lossy.butterflies import Butterflies
from tmnf.attributes.lossy.prediction import OFFSET_BITS, Canvas, View
from tmnf.attributes.lossy.prior import ColourPrior
from tmnf.attributes.lossy.quantiser import Quantiser
from tmnf.attributes.lossy.reconstruction import Coded, Forecast, reconstruct, root_values
from tmnf.attributes.lossy.tree import Batch
from tmnf.parallel import Workers

OFFSET_UNIT = 1024
"""The integer offset for a correction of 1 in the float networks."""
_EXAMPLES_PER_LEVEL = 8000
_BUSY_CONTRAST = 54
"""Blocks with less contrast seldom have symbols, and are recorded less often."""

Columns = dict[str, Array]


class Replay:
    """A store of examples in which new ones push out old ones at random."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self.size = capacity, 0
        self._columns: Columns = {}

    def add(self, examples: Columns, rng: np.random.Generator) -> None:
        rows = self.size + np.arange(len(examples["inputs"]))
        self.size = min(self.size + len(rows), self._capacity)
        rows = np.where(rows < self._capacity, rows, rng.integers(self._capacity, size=len(rows)))
        for name, values in examples.items():
            if name not in self._columns:
                self._columns[name] = np.empty((self._capacity, *values.shape[1:]), values.dtype)
            self._columns[name][rows] = values

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, torch.Tensor]:
        rows = rng.integers(self.size, size=count)
        return {name: torch.from_numpy(values.take(rows, axis=0)).float() for name, values in self._columns.items()}


def _by_row(**columns: Array) -> Columns:
    """From the codec's layout, which has blocks on the last axis."""
    kinds = {name: np.int16 if name == "inputs" else np.float32 for name in columns}
    return {name: np.moveaxis(values, -1, 0).astype(kinds[name], order="C") for name, values in columns.items()}


def _subset(batches: list[Batch], blocks: Ints, step: int) -> Batch:
    def joined(name: str) -> Ints:
        return np.hstack([getattr(batch, name) for batch in batches]).take(blocks, axis=-1)

    weights = joined("weights")
    return Batch(joined("parents"), joined("window"), weights, Butterflies.of(weights, step), joined("step"))


def _unit(magnitude: Ints) -> Floats:
    """The value of a correction of 1."""
    return magnitude * (OFFSET_UNIT / (1 << OFFSET_BITS))


class Recorder(Quantiser):
    """Encodes a cloud, and keeps examples for the predictor and for the post-filter."""

    def __init__(self, voxels: Keys, samples: Ints, qp: float, prior: ColourPrior, rng: np.random.Generator) -> None:
        self._values = space.to_values(samples, 8, round(space.CHROMA_UNIT * 2 ** rng.uniform(-0.3, 0.3)))
        super().__init__(self._values, prior.symbols, {})
        self._voxels, self._channels, self._prior, self._rng = voxels, samples.shape[1], prior, rng
        self._step, self._coded_blocks = syntax.step_of(encoder.step_index_of(qp)), 0
        self.predictor: list[Columns] = []
        self.post_filter: list[Columns] = []

    def run(self) -> None:
        mean = encoder.root_mean_of(self._values, self._step)
        root, workers = root_values(mean, self._step, len(self._voxels), self._channels), Workers()
        levels = tree.levels(self._voxels, self._step, workers)
        for canvas in reconstruct(levels, root, self._channels, self._prior, self, workers):
            if canvas.level.height == 0:
                self._record_filter(canvas)
            elif canvas.level.height == 1 and self._coded_blocks < canvas.count / 200 and self._rng.uniform() < 0.7:
                break  # the last level would take most of the time, and have next to no symbols
            self._coded_blocks = 0

    def __call__(self, forecast: Forecast) -> Coded:
        coded, canvas = super().__call__(forecast), forecast.canvas
        self._coded_blocks += len(coded.blocks)
        is_sparse = canvas.level.child_counts.mean() < 2  # where windows are empty, contrast tells nothing
        chances = np.exp2((forecast.contrast - _BUSY_CONTRAST) / 8).clip(0.5 if is_sparse else 0.1, 1)
        chances *= min(_EXAMPLES_PER_LEVEL / tree.PASSES / chances.sum(), 1)
        blocks = np.flatnonzero(self._rng.uniform(size=len(chances)) < chances)
        if not len(blocks):
            return coded
        symbols = np.zeros((3, *forecast.slots.shape), np.int32)
        symbols[:, :, coded.blocks] = coded.symbols
        batch = _subset(forecast.batches, blocks, self._step)
        view, total = View(canvas, batch), batch.weights.sum(axis=0)
        errors = self.targets(canvas.level).take(batch.children, axis=1, mode="clip") - view.balanced(view.smoothed())
        per_mean = np.sqrt(total) / self._step
        examples = _by_row(
            inputs=view.inputs(),
            contrast=view.contrast,
            errors=batch.butterflies.analyse(errors),
            analysis=batch.butterflies.analyse(np.eye(8)[:, :, None] * _unit(view.magnitude)),
            mean_error=(errors * batch.weights).sum(axis=1) / total * per_mean,
            mean_unit=_unit(view.error_magnitude) * per_mean,
            symbols=symbols[:, :, blocks],
            present=(np.arange(3) < canvas.channels)[:, None, None] & (batch.butterflies.steps > 0),
        )
        self.predictor.append(examples)
        return coded

    def _record_filter(self, canvas: Canvas) -> None:
        batches = canvas.level.batches
        count = sum(len(batch.parents) for batch in batches)
        if not count:
            return
        batch = _subset(batches, self._rng.permutation(count)[: _EXAMPLES_PER_LEVEL // 2], self._step)
        view = View(canvas, batch)
        present = (np.arange(3) < canvas.channels)[:, None, None] & (batch.weights > 0)
        errors = (self._values.take(batch.children, axis=1, mode="clip") - view.own) * present
        # In units of the cloud's own error, so that a decibel counts about the same at every rate.
        deviation = np.sqrt((errors**2).sum() / present.sum()) + self._step / 20
        units = present * _unit(view.error_magnitude) / deviation
        self.post_filter.append(_by_row(inputs=view.inputs(), errors=errors / deviation, units=units))
