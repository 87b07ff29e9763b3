"""The loop over levels and passes, which the encoder and the decoder share (specification, clauses A.6 and A.8)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Bools, Ints
from tmnf.attributes.lossy.butterflies import scaled_step
from tmnf.attributes.lossy.prediction import Canvas, View, predict, scaled
from tmnf.attributes.lossy.prior import ColourPrior
from tmnf.attributes.lossy.space import VALUE_LIMIT
from tmnf.attributes.lossy.symbols import activity_of
from tmnf.attributes.lossy.tree import Batch, Level
from tmnf.parallel import Workers

GAIN_BITS = 4
NO_SMOOTHING = 8
"""The smoothing_gain that adds nothing; lower ones sharpen."""
NO_FILTER = (0, 0, 0), (NO_SMOOTHING,) * 3


@dataclass(frozen=True, eq=False)
class Forecast:
    """What is expected of the blocks of one pass, before their symbols are known."""

    canvas: Canvas
    batches: list[Batch]
    children: Sequence[Ints]
    """The predicted values, batch by batch."""
    outputs: Ints
    contrast: Ints
    slots: Bools
    """Which slots each block has."""


@dataclass(frozen=True, eq=False)
class Coded:
    """The blocks of a pass that have symbols."""

    blocks: Ints
    residuals: Ints
    symbols: Ints


def spans(batches: list[Batch]) -> Iterator[tuple[Batch, slice]]:
    """Each batch of a pass, with the numbers of its blocks within the pass."""
    first = 0
    for batch in batches:
        yield batch, slice(first, first + len(batch.parents))
        first += len(batch.parents)


def root_step(step: int, voxel_count: int) -> int:
    return int(scaled_step(step, 1, voxel_count))


def root_values(root_mean: Sequence[int], step: int, voxel_count: int, channels: int) -> Ints:
    values, means = np.zeros((3, 1), np.int32), np.array(root_mean[:channels]) * root_step(step, voxel_count)
    values[:channels, 0] = means.clip(-VALUE_LIMIT, VALUE_LIMIT)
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
    means = root
    inherited: Ints = np.zeros((2, 1), np.uint8)
    for level in levels:
        canvas = Canvas(level, channels, means, inherited)
        _sketch(canvas, workers)
        for batches in level.passes:
            forecast = _forecast(canvas, batches, prior, workers)
            _finish(forecast, code(forecast), workers)
        yield canvas
        means, inherited = canvas.children, canvas.bequest()


def _sketch(canvas: Canvas, workers: Workers) -> None:
    """Paint a first estimate of every block's children, for the blocks of earlier passes to see."""

    def estimate(batch: Batch) -> tuple[Batch, Ints]:
        view = View(canvas, batch)
        return batch, view.balanced(view.smoothed()).astype(np.int32)

    workers.map(lambda estimated: canvas.paint(*estimated), workers.map(estimate, canvas.level.batches))


def _forecast(canvas: Canvas, batches: list[Batch], prior: ColourPrior, workers: Workers) -> Forecast:
    def expect(batch: Batch) -> tuple[Ints, Ints, Ints]:
        view = View(canvas, batch)
        return *predict(view, prior.predictor), view.contrast

    children, outputs, contrast = zip(*workers.map(expect, batches), strict=True)
    slots = np.hstack([batch.butterflies.steps > 0 for batch in batches])
    return Forecast(canvas, batches, children, np.vstack(outputs), np.hstack(contrast), slots)


def _finish(forecast: Forecast, coded: Coded, workers: Workers) -> None:
    def paint(number: int) -> None:
        batch, span = parts[number]
        own = slice(*np.searchsorted(coded.blocks, (span.start, span.stop)))
        blocks, children = coded.blocks[own] - span.start, forecast.children[number]
        children[:, :, blocks] += batch.butterflies.of_blocks(blocks).synthesise(coded.residuals[:, :, own])
        sums = activity_of(coded.symbols[:, :, own]).sum(axis=1)
        activity = np.zeros((2, len(batch.parents)), np.int32)
        activity[:, blocks] = sums[0], sums[1] + sums[2]
        forecast.canvas.paint(batch, children)
        forecast.canvas.mark(batch, activity)

    parts = list(spans(forecast.batches))
    workers.map(paint, range(len(parts)))


def filter_terms(canvas: Canvas, prior: ColourPrior, workers: Workers) -> Ints:
    """For each channel and voxel of the last level: the post-filter's correction, and the way to the local average."""
    terms = np.zeros((2, 3, canvas.values.shape[1]), np.int32)

    def fill(batch: Batch) -> None:
        view = View(canvas, batch)
        offsets, _ = prior.post_filter(view, view.inputs())
        children = batch.children.astype(np.intp)  # empty ones land among the parents, which are dropped
        correction = scaled(offsets[:, :8] + offsets[:, 8:], view.error_magnitude)
        terms[0][:, children] = correction.clip(-VALUE_LIMIT, VALUE_LIMIT)
        terms[1][:, children] = scaled(view.smoothed(), view.magnitude) + view.mean - view.own

    workers.map(fill, canvas.level.batches)
    terms[:, canvas.channels :] = 0
    return terms[:, :, : canvas.count]


def filtered(values: Ints, terms: Ints, filter_gain: Sequence[int], smoothing_gain: Sequence[int]) -> Ints:
    change = 2 * np.array(filter_gain)[:, None] * terms[0]
    change += (np.array(smoothing_gain)[:, None] - NO_SMOOTHING) * terms[1]
    result: Ints = (values + (change + (1 << GAIN_BITS - 1) >> GAIN_BITS)).clip(-VALUE_LIMIT, VALUE_LIMIT)
    return result
