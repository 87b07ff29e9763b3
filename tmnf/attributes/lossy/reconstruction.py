"""The loop over levels and passes, which the encoder and the decoder share (specification, clauses A.6 and A.8)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tmnf.arrays import Bools, Ints
from tmnf.attributes.lossy.butterflies import Butterflies, scaled_step
from tmnf.attributes.lossy.prediction import Canvas, View, scaled
from tmnf.attributes.lossy.prior import ColourPrior
from tmnf.attributes.lossy.space import VALUE_LIMIT
from tmnf.attributes.lossy.symbols import activity_of
from tmnf.attributes.lossy.tree import Batch, Level
from tmnf.parallel import Workers

GAIN_BITS = 4
NO_SMOOTHING = 8
"""The smoothing_gain that adds nothing; lower ones sharpen."""


@dataclass(frozen=True, eq=False)
class Forecast:
    """What is expected of the blocks of one pass, before their symbols are known."""

    canvas: Canvas
    batches: list[Batch]
    children: Ints
    outputs: Ints
    contrast: Ints
    butterflies: Butterflies

    @property
    def slots(self) -> Bools:
        return self.butterflies.steps > 0


@dataclass(frozen=True, eq=False)
class Coded:
    """The blocks of a pass that have symbols."""

    blocks: Ints
    residuals: Ints
    symbols: Ints


def root_step(step: int, voxel_count: int) -> int:
    return int(scaled_step(step, 1, voxel_count))


def root_values(root_mean: Sequence[int], step: int, voxel_count: int, channels: int) -> Ints:
    values = np.zeros((3, 1), np.int32)
    values[:channels, 0] = (np.array(root_mean) * root_step(step, voxel_count)).clip(-VALUE_LIMIT, VALUE_LIMIT)[:channels]
    return values


def reconstruct(
    levels: Iterable[Level],
    root: Ints,
    channels: int,
    prior: ColourPrior,
    code: Callable[[Forecast], Coded],
    workers: Workers,
) -> Iterator[Canvas]:
    """Each level as it is finished. `code` chooses or reads the symbols of a pass."""
    means, inherited = root, np.zeros((2, 1), np.uint8)
    for level in levels:
        canvas = Canvas(level, channels, means, inherited)
        for batch, children in zip(level.batches, workers.map(partial(_sketch, canvas), level.batches), strict=True):
            canvas.paint(batch, children)
        for batches in level.passes:
            forecast = _forecast(canvas, batches, prior, workers)
            _finish(forecast, code(forecast))
        yield canvas
        means, inherited = canvas.children, canvas.bequest()


def _sketch(canvas: Canvas, batch: Batch) -> Ints:
    """A first estimate of the children, for the blocks that come earlier to see."""
    view = View(canvas, batch)
    return view.balanced(view.smoothed()).astype(np.int32)


def _forecast(canvas: Canvas, batches: list[Batch], prior: ColourPrior, workers: Workers) -> Forecast:
    def predict(batch: Batch) -> tuple[Ints, Ints, Ints]:
        view = View(canvas, batch)
        offsets, outputs = prior.predictor(view, view.inputs())
        children = view.balanced(view.smoothed() + offsets[:, :8]) + scaled(offsets[:, 8:], view.error_magnitude)
        return children, outputs, view.contrast

    children, outputs, contrast = zip(*workers.map(predict, batches), strict=True)
    butterflies = Butterflies(
        np.hstack([batch.butterflies.steps for batch in batches]),
        np.hstack([batch.butterflies.shares for batch in batches]),
    )
    return Forecast(canvas, batches, np.dstack(children), np.vstack(outputs), np.hstack(contrast), butterflies)


def _finish(forecast: Forecast, coded: Coded) -> None:
    children = forecast.children
    children[:, :, coded.blocks] += forecast.butterflies.of_blocks(coded.blocks).synthesise(coded.residuals)
    sums = activity_of(coded.symbols).sum(axis=1)
    activity = np.zeros((2, children.shape[2]), np.int32)
    activity[:, coded.blocks] = sums[0], sums[1] + sums[2]
    first = 0
    for batch in forecast.batches:
        part = slice(first, first + len(batch.parents))
        forecast.canvas.paint(batch, children[:, :, part])
        forecast.canvas.mark(batch, activity[:, part])
        first = part.stop


def filter_terms(canvas: Canvas, prior: ColourPrior, workers: Workers) -> Ints:
    """For each channel and voxel of the last level: the post-filter's correction, and the way to the local average."""
    terms = np.zeros((2, 3, canvas.values.shape[1]), np.int32)

    def fill(batch: Batch) -> None:
        view = View(canvas, batch)
        offsets, _ = prior.post_filter(view, view.inputs())
        children = batch.children.astype(np.intp)  # empty ones land among the parents, which are dropped
        terms[0][:, children] = scaled(offsets[:, :8] + offsets[:, 8:], view.error_magnitude)
        terms[1][:, children] = scaled(view.smoothed(), view.magnitude) + view.mean - view.own

    workers.map(fill, canvas.level.batches)
    terms[:, canvas.channels :] = 0
    return terms[:, :, : canvas.count]


def filtered(values: Ints, terms: Ints, filter_gain: Sequence[int], smoothing_gain: Sequence[int]) -> Ints:
    change = 2 * np.array(filter_gain)[:, None] * terms[0]
    change += (np.array(smoothing_gain)[:, None] - NO_SMOOTHING) * terms[1]
    result: Ints = (values + (change + (1 << GAIN_BITS - 1) >> GAIN_BITS)).clip(-VALUE_LIMIT, VALUE_LIMIT)
    return result
