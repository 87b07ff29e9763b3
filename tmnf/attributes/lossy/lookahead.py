"""Advice for encoding a cloud again, from the gradient of the cost through the whole decoder.

The quantiser alone weighs a symbol's own bits and error. But a block's values also predict its later neighbours and
all the finer levels, and its activity chooses their tables. One encoding, run backwards, measures these effects.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.attributes.lossy.butterflies import RESIDUAL_BITS, SLOTS
from tmnf.attributes.lossy.gradients import Backward, WindowPulls, through_sketch
from tmnf.attributes.lossy.prediction import Canvas, View
from tmnf.attributes.lossy.prior import ColourPrior
from tmnf.attributes.lossy.quantiser import PRICE, Advice, Choice, Quantiser, bits_of
from tmnf.attributes.lossy.reconstruction import Forecast, spans
from tmnf.attributes.lossy.symbols import FLAG, SCALE_BITS, SCALE_COUNT, SCALES, TOKENS, SymbolModel, tokens_of
from tmnf.attributes.lossy.tree import Batch
from tmnf.attributes.lossy.windows import CELLS
from tmnf.parallel import Workers

_TOLL_GAIN = 2
"""The average shrinks all advice towards none, which tolls need less than offsets do."""


@dataclass(frozen=True, eq=False)
class _Record:
    """One batch, as it was coded."""

    batch: Batch
    sketch: Ints
    symbols: Ints
    slopes: Floats
    """The derivative of the block's bits with respect to each output that chooses a table."""


def _slopes(frequencies: Floats) -> Floats:
    """The derivative of each entry's bits with respect to the scale of its table."""
    bits = bits_of(frequencies).reshape(-1, SCALE_COUNT, frequencies.shape[1])
    return np.asarray(np.gradient(bits, 1 << SCALE_BITS, axis=1)).reshape(frequencies.shape)


class Lookahead(Quantiser):
    """A quantiser that keeps what the backward pass needs."""

    def __init__(self, values: Floats, model: SymbolModel, advice: Mapping[int, Advice]) -> None:
        super().__init__(values, model, advice)
        # The initial tables are smooth, unlike those that have counted.
        self._flag_slopes, self._token_slopes = _slopes(self.writer.tables.flags), _slopes(self.writer.tables.tokens)
        self._passes: dict[Canvas, list[list[_Record]]] = {}

    def choose(self, forecast: Forecast) -> Choice:
        choice, canvas = super().choose(forecast), forecast.canvas
        count, blocks = len(choice.flag_scales), choice.coded.blocks
        slopes, symbols = np.zeros((SCALES.stop, count), np.float16), np.zeros((3, SLOTS, count), np.int8)
        slopes[FLAG] = self._flag_slopes[choice.flag_scales, 0]
        slopes[FLAG, blocks] = self._flag_slopes[choice.flag_scales[blocks], 1]
        for turn, chosen in choice.turns:
            entries = TOKENS * turn.tables + tokens_of(np.abs(chosen))
            slopes[SCALES.start + SLOTS * turn.channel + turn.slot, turn.blocks] = self._token_slopes.take(entries)
        symbols[:, :, blocks] = choice.coded.symbols.clip(-127, 127)
        self._passes.setdefault(canvas, []).append(
            [
                _Record(batch, canvas.values.take(batch.children, axis=1), symbols[:, :, span], slopes[:, span])
                for batch, span in spans(forecast.batches)
            ]
        )
        return choice

    def advise(
        self, canvases: list[Canvas], errors: Floats, share: float, step: int, prior: ColourPrior, workers: Workers
    ) -> dict[int, Advice]:
        """From the errors that were left in the voxels. The canvases, from the root down, are used up.

        One gradient holds only near the symbols that it was taken at, so it gets `share` of a running average.
        """
        backward, advice = Backward(prior.predictor), {}
        pulls = errors.astype(np.float32)
        on_bequest: Floats = np.zeros((2, errors.shape[1]), np.float32)
        while canvases:
            canvas = canvases.pop()
            level, firsts = canvas.level, canvas.level.child_counts.cumsum() - canvas.level.child_counts
            on_activity = np.add.reduceat(on_bequest, firsts, axis=1)
            offsets = canvas.children - self.means(level)
            rewind = _Rewind(canvas, pulls, on_activity, step, backward)
            for records in reversed(self._passes.pop(canvas, [])):
                rewind.undo_pass(records, workers)
            rewind.undo_sketch(workers)
            offsets += rewind.when_coded / np.diff(level.starts)
            tolls = (-2 * _TOLL_GAIN * rewind.tolls / step**2).clip(-PRICE, PRICE)
            advice[level.height] = self._blended(level.height, Advice(offsets.astype(np.float32), tolls), share)
            pulls = rewind.values[:, canvas.count :] + np.add.reduceat(rewind.values[:, : canvas.count], firsts, axis=1)
            on_bequest = on_activity / np.minimum(level.child_counts, 2).astype(np.float32)
            on_bequest[0] += rewind.activity[2]
        return advice

    def _blended(self, height: int, new: Advice, share: float) -> Advice:
        offsets, tolls = share * new.offsets, share * new.tolls
        if old := self._advice.get(height):
            return Advice(offsets + (1 - share) * old.offsets, tolls + (1 - share) * old.tolls)
        return Advice(offsets, tolls)


class _Rewind:
    """One level, undone pass by pass, with the pulls on what its canvas holds."""

    def __init__(self, canvas: Canvas, on_children: Floats, on_activity: Floats, step: int, backward: Backward) -> None:
        self._canvas, self._step, self._backward = canvas, step, backward
        self.values = np.pad(on_children, ((0, 0), (0, on_activity.shape[1])))
        self.activity = np.pad(on_activity, ((0, 1), (0, 0)))
        self.when_coded, self.tolls = on_children.copy(), on_activity.copy()

    def undo_pass(self, records: list[_Record], workers: Workers) -> None:
        taken = []
        for record in records:
            batch = record.batch
            self._canvas.paint(batch, record.sketch)
            self._canvas.states[:3, batch.parents] = 0
            self.tolls[:, batch.parents] = self.activity[:2, batch.parents]
            children = batch.children[batch.weights > 0]
            self.when_coded[:, children] = self.values[:, children]
            taken.append((record, self._take(batch)))
        for record, pulls in zip(records, workers.ahead(lambda each: self._through(*each), taken), strict=True):
            _scatter(self.values, record.batch.window, pulls.values)
            _scatter(self.activity, record.batch.window[CELLS:] - self._canvas.count, pulls.activity)

    def undo_sketch(self, workers: Workers) -> None:
        def through(batch: Batch, pulls: Floats) -> Floats:
            return through_sketch(batch, self._canvas.fill.take(batch.window[:CELLS]).astype(np.float32), pulls)

        taken = [(batch, self._take(batch)) for batch in self._canvas.level.batches]
        for (batch, _), pulls in zip(taken, workers.ahead(lambda each: through(*each), taken), strict=True):
            _scatter(self.values, batch.window, pulls)

    def _take(self, batch: Batch) -> Floats:
        """Remove the pulls on a batch's children, whose earlier values the batch overwrote."""
        pulls: Floats = self.values.take(batch.children, axis=1) * (batch.weights > 0)
        self.values[:, batch.children[batch.weights > 0]] = 0
        return pulls

    def _through(self, record: _Record, on_children: Floats) -> WindowPulls:
        # Where a slot has a symbol, another prediction changes the symbol's bits and not the error.
        batch, symbols = record.batch, record.symbols
        left = batch.butterflies.analyse(on_children / np.maximum(batch.weights, 1).astype(np.float32))
        change = (PRICE * np.sign(symbols) / np.sqrt(np.maximum(np.abs(symbols), 1)) - left) * (symbols != 0)
        moves = batch.butterflies.synthesise(np.rint(change * (1 << RESIDUAL_BITS)).astype(np.int64))
        on_scales = record.slopes.astype(np.float32) * (-PRICE * self._step**2 / 2)
        return self._backward(
            View(self._canvas, batch), on_children + (moves * batch.weights).astype(np.float32), on_scales
        )


def _scatter(totals: Floats, nodes: Ints, pulls: Floats) -> None:
    places = nodes.astype(np.intp).ravel()
    for total, row in zip(totals, pulls, strict=True):
        np.add.at(total, places, row.ravel())
