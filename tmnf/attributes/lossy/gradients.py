"""Backpropagation through the prediction of a batch, with rounding taken as the identity. Only encoders use it.

A *pull* on a quantity is minus half the derivative of the cost, squared error plus priced bits, with respect to it.
On a voxel's final value it is simply the error that is left.
"""

import math
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Floats
from tmnf.attributes.lossy import prediction
from tmnf.attributes.lossy.prediction import CORRECTION_OUTPUTS, DIFFERENCES, GATES, Corrector, View
from tmnf.attributes.lossy.tree import Batch
from tmnf.attributes.lossy.windows import CELLS, CENTRE, NODES, PLACES, SMOOTHING
from tmnf.networks.network import Layer

_OFFSET_UNIT = np.float32(2**-prediction.OFFSET_BITS)
_EIGHTHS = 8 / math.log(2)
"""The derivative of `eighth_octaves`, times its argument."""


@dataclass(frozen=True, eq=False)
class WindowPulls:
    values: Floats
    """On each channel of each place."""
    activity: Floats
    """On the luma, chroma and inherited luma activity of each of the 27 nodes."""


def _through_balance(batch: Batch, pulls: Floats) -> tuple[Floats, Floats]:
    """From pulls on the children: those on the offsets that are balanced, and on the block's mean."""
    total = pulls.sum(axis=1, keepdims=True)
    return pulls - total * (batch.weights / batch.weights.sum(axis=0)).astype(np.float32), total


def _through_smoothing(fill: Floats, pulls: Floats) -> Floats:
    cells: Floats = (SMOOTHING.T @ (pulls / np.maximum(SMOOTHING @ fill, 1))) * fill
    return cells


def through_sketch(batch: Batch, fill: Floats, pulls: Floats) -> Floats:
    """The pulls on each place of the windows, from those on the children's first estimate."""
    balanced, total = _through_balance(batch, pulls)
    places = np.zeros((3, PLACES, len(batch.parents)), np.float32)
    places[:, :CELLS], places[:, CENTRE] = _through_smoothing(fill, balanced), total[:, 0]
    return places


def _floats(layer: Layer) -> tuple[Floats, Floats]:
    weights, bias = layer.weights * layer.gain, layer.bias * layer.gain - 0.5
    return weights.T.astype(np.float32), bias.astype(np.float32)[:, None]


class Backward:
    """The derivative of the predictor."""

    def __init__(self, corrector: Corrector) -> None:
        self._layers = [_floats(layer) for layer in corrector.layers]
        self._kernels, _ = _floats(corrector.kernels)

    def __call__(self, view: View, on_children: Floats, on_scales: Floats) -> WindowPulls:
        """From the pulls on the predicted children, and on the outputs that choose the tables."""
        inputs = view.inputs()
        features = [inputs]
        for weights, bias in self._layers[:-1]:
            features.append(np.maximum(weights @ features[-1] + bias, 0))
        weights, bias = (part[: CORRECTION_OUTPUTS + len(on_scales)] for part in self._layers[-1])
        gates = (weights[:GATES] @ features[-1] + bias[:GATES]) / (1 << prediction.GATE_SHIFT)
        responses = self._kernels @ view.differences

        magnitude = view.magnitude.astype(np.float32)
        balanced, total = _through_balance(view.batch, on_children)
        on_offsets = np.hstack([balanced * magnitude, total * view.error_magnitude.astype(np.float32)]) * _OFFSET_UNIT
        on_products = np.repeat(on_offsets, prediction.KERNELS, axis=1)
        on_gates = (on_products * responses).sum(axis=0)
        on_direct = on_offsets.reshape(-1, len(magnitude))
        pulls = weights.T @ np.vstack([on_gates / (1 << prediction.GATE_SHIFT), on_direct, on_scales])
        for (hidden, _), output in zip(self._layers[-2::-1], features[:0:-1], strict=True):
            pulls = hidden.T @ (pulls * (output > 0))

        # The kernels and the smoothing are linear in the values, so only the rest depends on the magnitude.
        on_differences = pulls[:DIFFERENCES].reshape(view.differences.shape)
        direct = weights[GATES:CORRECTION_OUTPUTS] @ features[-1] + bias[GATES:CORRECTION_OUTPUTS]
        on_contrast = pulls[prediction.CONTRAST] + 8 * on_scales.sum(axis=0)
        on_log_magnitude = (on_direct * direct).sum(axis=0) + _EIGHTHS * on_contrast
        on_log_magnitude -= np.einsum("cpb,cpb->b", on_differences, view.differences)
        on_channels = _EIGHTHS * pulls[prediction.CHANNEL_CONTRASTS] / (view.magnitudes + view.batch.step)
        on_magnitudes = (on_log_magnitude / magnitude + on_channels).astype(np.float32)

        on_differences += self._kernels.T @ (on_products * gates)
        on_differences[:, :CELLS] += _through_smoothing(view.fill, 16 * on_offsets[:, :8])
        on_values = on_differences * (prediction.DIFFERENCE_TOTAL / magnitude)
        on_values += np.sign(view.differences) * on_magnitudes[:, None]
        on_values[:, CENTRE] += total[:, 0] - on_values.sum(axis=1)
        return WindowPulls(on_values, pulls[prediction.STATES].reshape(4, NODES, -1)[1:])
