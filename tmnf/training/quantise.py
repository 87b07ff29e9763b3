"""From trained float networks to the integer ones that a prior ships."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch

from tmnf.arrays import Floats
from tmnf.networks import reference
from tmnf.networks.floating import FloatLayer, FloatNetwork
from tmnf.networks.network import CONTEXT, MAX_QUALITY, OF_THE_REFERENCE, Layer, Network, Networks, Stage, Tensor
from tmnf.networks.units import OUTPUTS, USUAL_LATENT_LIMIT, along_taps, input_units
from tmnf.profiles.main.encoding.costs import Models
from tmnf.training.batches import Batch
from tmnf.training.losses import SearchedBatch
from tmnf.training.recipes import Recipe

FEATURE_LIMIT = 1023
"""With 10-bit features, rounding after training costs next to nothing, and sums still fit float32."""


def quantise(recipe: Recipe, models: Models, batches: Iterable[Batch], device: torch.device) -> Networks:
    """Return the integer networks that follow the trained ones, with ranges calibrated on the batches."""
    peaks: dict[FloatLayer, Floats] = {}

    def observe(layer: FloatLayer, output: torch.Tensor) -> None:
        largest = output.detach().abs().amax(dim=0).cpu().numpy()
        peaks[layer] = np.maximum(peaks.get(layer, 0), largest)

    for index, batch in enumerate(batches):
        if recipe.field and not index:  # at least one batch must run every stage
            batch = batch._replace(latent_quality=MAX_QUALITY, lagrangian=recipe.lagrangians[1], is_searched=True)
        SearchedBatch(recipe, batch, models._replace(observe=observe), device).learn(1, True, torch.Generator(device))
    field = {recipe.leaf_size_log2: _integer_network(models.field, peaks, is_field=True)} if recipe.field else {}
    return {CONTEXT: _integer_network(models.context, peaks, is_field=False)} | field


def _integer_network(network: FloatNetwork, peaks: Mapping[FloatLayer, Floats], is_field: bool) -> Network:
    # A tensor's units are the integer values of a natural 1 in each channel, and its limits are its largest integers.
    units = input_units(is_field)
    limits: dict[int, Floats] = {
        Tensor.LATENTS: np.full(1, USUAL_LATENT_LIMIT),
        Tensor.CONDITION: units[Tensor.CONDITION],
    }
    limits |= dict.fromkeys(OF_THE_REFERENCE, np.full(1, reference.LIMIT))
    stages = {}
    for name, stage in network.items():
        unit = along_taps(stage.taps, units)
        bounds = along_taps(stage.taps, limits)
        layers = []
        for index, layer in enumerate(stage.layers):
            following = stage.layers[index + 1 :]
            peak = peaks[layer].astype(np.float64)
            if name == Tensor.PARENT and not following:
                peak = np.tile(peak.reshape(8, -1).max(axis=0), 8)  # the children share one layer, so one unit
            output_unit = FEATURE_LIMIT / (1.1 * np.maximum(peak, peak.mean() / 4 + 1e-3))
            zero = 0
            limit = FEATURE_LIMIT
            if not following and name in OUTPUTS:
                output_unit[:], zero, limit = OUTPUTS[name]
            weights = layer.weights.detach().cpu().numpy() * output_unit / unit[:, None]
            bias = layer.bias.detach().cpu().numpy() * output_unit + zero + 0.5  # the half makes the shift round
            layers.append(_integer_layer(weights, bias, bounds, 0 if layer.relu else -limit, limit))
            unit = output_unit
            bounds = np.full(len(unit), limit)
        stages[name] = Stage(stage.taps, tuple(layers))
        for tensor in (name, Tensor.INHERITED) if name == Tensor.PARENT else (name,):
            units[tensor] = unit
            limits[tensor] = bounds
    return stages


def _integer_layer(weights: Floats, bias: Floats, bounds: Floats, low: int, high: int) -> Layer:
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
