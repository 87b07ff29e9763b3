"""Fitting the weight update y of the context network's last layer to the octree that is being coded."""

import math

import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.bitstream.elements import write
from tmnf.bitstream.entropy import same_scales
from tmnf.bitstream.syntax import MAX_SYMBOL, UpdatedLayer
from tmnf.networks.network import CONTEXT_LOGIT_UNIT, Layer, Tensor
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.octree import Lod, sample_of
from tmnf.profiles.main.encoding.units import Update, update_unit
from tmnf.profiles.shared.gaussians import best_q, symbol_limit

_BIAS_INPUT_LOG2 = 7
"""The bias is fitted as the weight of a constant input, of about a feature's usual size."""
_FRAMING_BYTES = 9
"""An update also pays for its unit's type and size, and for a q unit with one float."""
_NEWTON_STEPS = 6


def fit_update(
    lods: list[Lod], layers: tuple[Layer, ...], row_budget: int, uses: int, workers: Workers
) -> tuple[Update, ...]:
    """Return the update that saves the most bits on `uses` such slices, or none if none saves more than it costs."""
    if not row_budget or not any(lod.dense for lod in lods):
        return ()
    sample, weight = sample_of(lods, row_budget)
    hidden = {lod: lod.dense.perceptron(layers[:-1]) for lod in lods if lod.dense}
    features = np.concatenate(workers.map(lambda piece: piece[0].evaluate(hidden[piece[0]], piece[1]), sample))
    decisions = np.concatenate([lod.decisions[rows] for lod, rows in sample])

    last = layers[-1]
    to_nats = last.gain[0] / CONTEXT_LOGIT_UNIT
    inputs = np.pad(features, ((0, 0), (0, 1)), constant_values=1 << _BIAS_INPUT_LOG2) * to_nats
    logits = inputs[:, :-1] @ last.weights[:, 0] + last.bias[0] * to_nats
    change = _logistic_regression(inputs, logits, decisions, deviation=float(last.weights.std()) / 4 + 1)

    def cost(change: Array) -> float:
        return _bits(logits + inputs @ change, decisions) * weight * uses

    best: tuple[Update, ...] = ()
    lowest = cost(np.zeros_like(change))
    for step_log2 in range(8):
        y = np.rint(change / 2**step_log2).clip(-MAX_SYMBOL, MAX_SYMBOL).astype(np.int32)
        update = (_update(y[:, None], len(layers) - 1, step_log2),)
        if (bits := cost(y << step_log2) + 8 * (len(write(update_unit(update))) + _FRAMING_BYTES)) < lowest:
            best = update
            lowest = bits
    return best


def _bits(logits: Floats, decisions: Array) -> float:
    """Return the cross-entropy of the decisions in bits, for logits in nats."""
    return float(np.logaddexp(0, np.where(decisions, -logits, logits)).sum() / np.log(2))


def _logistic_regression(inputs: Floats, logits: Floats, decisions: Array, deviation: float) -> Floats:
    """Return the most probable change of the weights under a Gaussian prior, by Newton's method with step halving."""

    def cost(change: Floats) -> float:
        return _bits(logits + inputs @ change, decisions) * math.log(2) + float(change @ change) / deviation**2 / 2

    change = np.zeros(inputs.shape[1])
    lowest = cost(change)
    for _ in range(_NEWTON_STEPS):
        ones = (1 + np.tanh((logits + inputs @ change) / 2)) / 2
        hessian = (inputs.T * (ones * (1 - ones))) @ inputs + np.eye(len(change)) / deviation**2
        step = np.linalg.solve(hessian, (decisions - ones) @ inputs - change / deviation**2)
        for halvings in range(8):
            if (reached := cost(change + step / 2**halvings)) < lowest:
                change = change + step / 2**halvings
                lowest = reached
                break
    return change


def _update(y: Ints, index: int, step_log2: int) -> Update:
    target = UpdatedLayer(
        updated_tensor=Tensor.CHILD,
        updated_field_flag=0,
        updated_layer_index=index,
        weight_step_log2=step_log2,
        bias_step_log2=step_log2 + _BIAS_INPUT_LOG2,
    )
    return Update(target, y, best_q(y, same_scales(y.shape, 1), symbol_limit(y)))
