"""The causal model, which the encoder and the decoder run alike (docs/attributes-exact.md, clause 6).

For each point, a perceptron gives weights on the neighbours, which make a prediction, and the parameters of a mixture
around that prediction. It then learns from the values that were coded.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tmnf.adaptive.arithmetic import FRACTION_BITS, clipped, rounded
from tmnf.adaptive.perceptron import MAX_ACTIVATION, Perceptron, untrained_weights
from tmnf.arrays import Floats, Ints
from tmnf.attributes.exact.cells import Cells
from tmnf.attributes.exact.context import Context, History
from tmnf.attributes.exact.mixture import Mixture, parameter_count
from tmnf.attributes.exact.neighbourhoods import Neighbourhood
from tmnf.attributes.exact.sizes import ModelSize
from tmnf.attributes.exact.symbols import Distribution
from tmnf.parallel import Workers

Code = Callable[[int, Ints, Distribution], Ints]
"""Writes or reads the indices of one channel at some rows, and returns them."""

_COPIES = 4
_EAGER_BATCHES = 128


@dataclass(frozen=True, eq=False)
class Model:
    """What a payload says about its model."""

    size: ModelSize
    copying: bool
    """Whether the mixture has components that repeat a neighbour exactly."""
    cells: tuple[Cells, ...]
    """There is one for each channel."""


def _predictions(context: Context, slot_weights: Floats, top: int) -> Ints:
    """Return the local means, corrected by one set of weights for the first channel and another for the rest."""
    slots = context.differences.shape[1]
    sums = np.empty(context.means.shape, np.float32)  # below 16 x 2^7 x 2^11
    np.einsum("sn,sn->n", context.differences[0], slot_weights[:slots], out=sums[0])
    np.einsum("csn,sn->cn", context.differences[1:], slot_weights[-slots:], out=sums[1:])
    limit = top << FRACTION_BITS
    return clipped(context.means + (sums.astype(np.int64) * context.spreads >> 15), -limit, limit)


def _errors(context: Context, mixture: Mixture) -> Floats:
    """Return the derivative of the log-likelihood by each output of the perceptron."""
    by_parameter, by_prediction = mixture.gradients()
    by_slot = context.differences * (by_prediction.astype(np.float32) / 1024)[:, None]
    parts = [by_slot[0], by_slot[1:].sum(axis=0)][: len(by_slot)]
    errors = np.concatenate([*parts, by_parameter.astype(np.float32) / 8])
    return rounded(errors, -MAX_ACTIVATION, MAX_ACTIVATION)


def code_indices(model: Model, neighbourhood: Neighbourhood, code: Code, workers: Workers) -> Ints:
    """Return the indices, by channel and row. The encoder and the decoder differ only in `code`."""
    channels = len(model.cells)
    top = model.cells[0].top
    indices = np.empty((channels, len(neighbourhood.order)), np.int32)
    history = History(*indices.shape, top)
    slot_outputs = min(channels, 2) * neighbourhood.slots
    outputs = slot_outputs + parameter_count(channels, _COPIES * model.copying)
    perceptron = None
    for number, batch in enumerate(neighbourhood.batches(workers)):
        context = history.context(batch)
        perceptron = perceptron or Perceptron(untrained_weights(len(context.inputs), model.size.hidden, outputs))
        evaluated = perceptron.evaluate(context.inputs)
        predictions = _predictions(context, evaluated[:slot_outputs], top)
        copies = history.nearest_positions(batch, _COPIES) if model.copying else None
        mixture = Mixture(evaluated[slot_outputs:].astype(np.int64), predictions, context.spreads, copies, model.cells)
        rows = neighbourhood.order[batch.ranks]
        for channel in range(channels):
            coded = code(channel, rows, mixture.distribution(channel))
            mixture.observe(channel, coded)
            indices[channel, rows] = coded
        history.record(batch.ranks, context, mixture.positions, mixture.residuals)
        if number < _EAGER_BATCHES or number % model.size.learning_period == 0:
            perceptron.learn(_errors(context, mixture))
    return indices
