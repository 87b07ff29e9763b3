"""From a trained float network to the integer one that a prior ships."""

from collections.abc import Sequence

import numpy as np
import torch

from tmnf.arrays import Floats, Ints
from tmnf.bitstream.tables import MAX_LOGIT, SCALES_PER_OCTAVE, UNIT_SCALE
from tmnf.networks import reference
from tmnf.networks.floating import FloatLayer, FloatNetwork
from tmnf.networks.network import (
    ANALYSIS_UNIT,
    CONTEXT_LOGIT_UNIT,
    FIELD_LOGIT_UNIT,
    OF_THE_REFERENCE,
    Layer,
    Network,
    Stage,
    Tensor,
)
from tmnf.training.examples import Example
from tmnf.training.losses import MAX_QUALITY, Objective
from tmnf.training.recipes import Recipe
from tmnf.training.trainer import draw_batches

FEATURE_LIMIT = 1023
"""With 10-bit features, rounding after training costs next to nothing, and sums still fit float32."""
_USUAL_LATENT_LIMIT = 15
_CALIBRATION_BATCHES = 48

_OUTPUTS: dict[int, tuple[int, int, int]] = {
    Tensor.CHILD: (CONTEXT_LOGIT_UNIT, 0, MAX_LOGIT),
    Tensor.LOGITS: (FIELD_LOGIT_UNIT, 0, 32767),
    Tensor.SCALES: (SCALES_PER_OCTAVE, UNIT_SCALE, 127),
    Tensor.ANALYSIS: (ANALYSIS_UNIT, 0, _USUAL_LATENT_LIMIT * ANALYSIS_UNIT),
}
"""Each entry is (unit, zero, limit). An integer output is unit x natural value + zero, within plus or minus limit."""


def _peaks(recipe: Recipe, network: FloatNetwork, examples: Sequence[Example]) -> dict[FloatLayer, Floats]:
    """Return the largest magnitude of each layer's outputs on some training batches."""
    peaks: dict[FloatLayer, Floats] = {}

    def observe(layer: FloatLayer, output: torch.Tensor) -> None:
        peaks[layer] = np.maximum(peaks.get(layer, 0), output.abs().amax(dim=0).cpu().numpy())

    rng = np.random.default_rng(0)
    objective = Objective(recipe, network, next(iter(network.values())).layers[0].bias.device, observe)
    with torch.no_grad():
        for batch in draw_batches(recipe, examples, _CALIBRATION_BATCHES, rng):
            objective(batch, 1, rng)
    return peaks


def quantise(recipe: Recipe, network: FloatNetwork, examples: Sequence[Example]) -> Network:
    """Return the integer network that follows a trained one, with ranges calibrated on the examples."""
    peaks = _peaks(recipe, network, examples)
    # A tensor's units are the integer values of a natural 1 in each channel, and its limit is its largest integer.
    units: dict[int, Floats] = dict.fromkeys(OF_THE_REFERENCE, np.full(1, float(reference.UNIT)))
    limits: dict[int, int] = {Tensor.LATENTS: _USUAL_LATENT_LIMIT} | dict.fromkeys(OF_THE_REFERENCE, reference.LIMIT)
    if recipe.leaf_size_log2:
        units[Tensor.CONDITION] = np.array([1.0, MAX_QUALITY])
        limits[Tensor.CONDITION] = MAX_QUALITY
    stages = {}
    for name, stage in network.items():
        unit = np.concatenate(
            [np.resize(units.get(tap.tensor, np.ones(1))[: tap.channels], tap.width) for tap in stage.taps]
        )
        bounds = np.concatenate([np.full(tap.width, limits.get(tap.tensor, 1)) for tap in stage.taps])
        layers = []
        for layer in stage.layers:
            peak = peaks[layer].astype(np.float64)
            zero = 0
            limit = FEATURE_LIMIT
            if layer is stage.layers[-1] and name == Tensor.PARENT:
                peak = np.tile(peak.reshape(8, -1).max(axis=0), 8)  # the children share one layer, so one unit
            output_unit = FEATURE_LIMIT / (1.1 * np.maximum(peak, peak.mean() / 4 + 1e-3))
            if layer is stage.layers[-1] and name in _OUTPUTS:
                output_unit[:], zero, limit = _OUTPUTS[name]
            weights = layer.weights.detach().cpu().numpy() * output_unit / unit[:, None]
            bias = layer.bias.detach().cpu().numpy() * output_unit + zero + 0.5  # the half makes the shift round
            layers.append(_integer_layer(weights, bias, bounds, 0 if layer.relu else -limit, limit))
            unit = output_unit
            bounds = np.full(len(bias), limit)
        stages[name] = Stage(stage.taps, tuple(layers))
        for tensor in (name, Tensor.INHERITED) if name == Tensor.PARENT else (name,):
            units[tensor] = unit
            limits[tensor] = limit
    return stages


def _integer_layer(weights: Floats, bias: Floats, bounds: Ints, low: int, high: int) -> Layer:
    """Round a layer so finely that an output moves by under half a unit, as far as int16 and float32 allow."""
    usual_inputs = np.maximum(bounds / 8, 0.5)
    enough = 4 * np.sqrt((usual_inputs**2).sum() / 12)
    fits_int16 = 32767 / (np.abs(weights).max(axis=0) + 1e-9)
    fits_float32 = ((1 << 24) - bounds.sum()) / (bounds @ np.abs(weights) + np.abs(bias) + 1e-9)
    shift = np.log2(np.minimum(enough, np.minimum(fits_int16, fits_float32))).clip(0, 31).astype(np.uint8)
    gain = 2.0**shift
    return Layer(
        np.rint(weights * gain).clip(-32767, 32767).astype(np.int16),
        np.floor(bias * gain).astype(np.int32),
        shift,
        low,
        high,
    )
