"""The weight update: w = p + y (specification, clause 8.1)."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tmnf.arrays import Ints
from tmnf.bitstream.entropy import RangeDecoder, same_scales
from tmnf.bitstream.syntax import UpdatedLayer, WeightUpdate
from tmnf.errors import Violation
from tmnf.networks.network import CONTEXT, Layer, Networks


def updated_layer(layer: Layer, target: UpdatedLayer, y: Ints) -> Layer:
    """Return the layer with the weights p + step x y. `y` has a row for each input, then one for the bias."""
    steps = y.astype(np.int64)
    return dataclasses.replace(
        layer,
        weights=layer.weights + (steps[:-1] << target.weight_step_log2),
        bias=layer.bias + (steps[-1] << target.bias_step_log2),
    )


def apply_update(networks: Networks, leaf_size_log2: int, unit: WeightUpdate, q: Sequence[float]) -> Networks:
    """Decode y, and return the updated networks. `q` starts with the standard deviation of each updated layer's y."""
    coder = RangeDecoder(unit.weight_data, "weight_data")
    updated = dict(networks)
    seen = set()
    for target, deviation in zip(unit.updated_layers, q, strict=False):
        which = leaf_size_log2 if target.updated_field_flag else CONTEXT
        name = target.updated_tensor
        index = target.updated_layer_index
        stage = updated[which].get(name)
        if stage is None or index >= len(stage.layers) or (target.updated_field_flag and not leaf_size_log2):
            raise Violation("updated_layer_index", "4.7", f"tensor {name} has no layer {index} in this stream")
        if (which, name, index) in seen:
            raise Violation("updated_layer_index", "4.7", f"layer {index} of tensor {name} is updated twice")
        seen.add((which, name, index))
        layers = list(stage.layers)
        inputs, outputs = layers[index].weights.shape
        y = coder.gaussians(same_scales((inputs + 1, outputs), deviation), unit.weight_limit)
        layers[index] = updated_layer(layers[index], target, y)
        updated[which] = {**updated[which], name: dataclasses.replace(stage, layers=tuple(layers))}
    return updated
