"""Weight updates that no encoder would choose."""

import numpy as np

from tmnf.bitstream import syntax
from tmnf.networks.network import CONTEXT
from tmnf.networks.prior import DEFAULT_PRIOR, load_prior
from tmnf.profiles.main.encoding.units import Update


def named_layer(
    tensor: int, of_the_field: bool, index: int, step_log2: int, bias_step_log2: int
) -> syntax.UpdatedLayer:
    return syntax.UpdatedLayer(
        updated_tensor=int(tensor),
        updated_field_flag=int(of_the_field),
        updated_layer_index=index,
        weight_step_log2=step_log2,
        bias_step_log2=bias_step_log2,
    )


def slight_updates(size_log2: int, predicted: bool) -> tuple[Update, ...]:
    """Of the last layer of each stage, the context network's first."""
    prior, rng, updates = load_prior(DEFAULT_PRIOR), np.random.default_rng(0), []
    for which in (CONTEXT, size_log2):
        for name, stage in prior.of_a_frame(predicted, size_log2)[which].items():
            inputs, outputs = stage.layers[-1].weights.shape
            y = np.rint(rng.normal(0, 0.2, (inputs + 1, outputs))).astype(np.int64)
            updates.append(Update(named_layer(name, which > 0, len(stage.layers) - 1, 1, 8), y, 0.1875))
    return tuple(updates)
