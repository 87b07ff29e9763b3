"""The networks of the main profile: evaluation (clause 7), weight update (clause 8.1) and the field (clause 8.5)."""

from dataclasses import replace

import numpy as np

from independent_decoder.conventions import Integers, LoD, require, zeros
from independent_decoder.entropy import RangeDecoder
from independent_decoder.levels import check_limit
from independent_decoder.motion import Reference
from independent_decoder.prior import (
    CONDITION,
    LATENTS,
    LOGITS,
    OCCUPANCY,
    REFERENCE,
    REFERENCE_PARTS,
    SCALES,
    Network,
    Tap,
)
from independent_decoder.syntax import Latents, WeightUpdate, scale_offset

# A stage's input can have 4096 values a node, so it is gathered for this many nodes at a time.
NODES_AT_A_TIME = 512


class Evaluation:
    """A network on one LoD (clause 7.1). The caller puts the inputs that it alone knows into `tensors`."""

    def __init__(
        self, network: Network, nodes: Integers, height: int, condition: list[int], reference: Reference | None
    ) -> None:
        self._network = network
        self._lod = LoD(nodes)
        self._height = height
        self._reference = reference
        self.tensors: dict[int, Integers] = {
            OCCUPANCY: np.ones((len(nodes), 1), np.int64),
            CONDITION: np.broadcast_to(np.array(condition, np.int64), (len(nodes), len(condition))),
        }

    def tensor(self, number: int) -> Integers:
        """A tensor on the whole LoD. Its stage is evaluated when it is first needed."""
        if number not in self.tensors:
            self.tensors[number] = self.evaluate(number, self._lod.nodes)
        return self.tensors[number]

    def evaluate(self, number: int, nodes: Integers) -> Integers:
        """Evaluate a stage at some of the LoD's nodes (clause 7.2)."""
        stage = self._network[number]
        outputs = []
        for start in range(0, len(nodes), NODES_AT_A_TIME):
            x = np.concatenate([self._tap(tap, nodes[start : start + NODES_AT_A_TIME]) for tap in stage.taps], axis=1)
            for layer in stage.layers:
                x = layer.outputs(x)
            outputs.append(x)
        return np.concatenate(outputs)

    def _tap(self, tap: Tap, nodes: Integers) -> Integers:
        triples = nodes[:, None, :] + tap.offsets
        if self._reference is not None and tap.tensor == REFERENCE:
            values = self._reference.at(triples, self._height)[..., : tap.channels]
        elif self._reference is not None and tap.tensor == REFERENCE_PARTS:
            values = self._reference.parts(nodes, self._height)
        else:
            values = self._lod.gather(self.tensor(tap.tensor)[:, : tap.channels], triples)
        return values.reshape(len(nodes), -1)


def updated(networks: list[Network], update: WeightUpdate, q: list[float]) -> list[Network]:
    """Copies of the context network and, if there is one, the field, with the update of clause 8.1."""
    copies = [{number: replace(s, layers=list(s.layers)) for number, s in network.items()} for network in networks]
    decoder = RangeDecoder("weight_data", update.weight_data)
    for m, named in enumerate(update.layers):
        network = copies[named.updated_field_flag]
        require(named.updated_tensor in network, "4.7", f"updated_tensor {named.updated_tensor} names no stage")
        layers = network[named.updated_tensor].layers
        require(named.updated_layer_index < len(layers), "4.7", "updated_layer_index names no layer")
        layer = layers[named.updated_layer_index]
        i, o = layer.weight.shape
        y = decoder.decode_gaussians(np.full((i + 1) * o, 28 + scale_offset(q[m])), update.weight_limit, 0)
        layers[named.updated_layer_index] = replace(
            layer,
            weight=layer.weight + (y[: i * o].reshape(i, o) << named.weight_step_log2),
            bias=layer.bias + (y[i * o :] << named.bias_step_log2),
        )
    return copies


def z_condition(z: Latents | None) -> list[int]:
    """A field's CONDITION (clause 8.5), with which that of a context network ends."""
    return [0, 0] if z is None else [1, z.latent_quality]


def field_logits(
    level: int,
    field: Network,
    leaves: Integers,
    n: int,
    z: Latents | None,
    factors: list[float],
    reference: Reference | None,
) -> Integers:
    """Decode the latents (clause 8.5), and give LOGITS at each leaf."""
    check_limit(level, "leaf voxels", len(leaves) * 8**n)
    evaluation = Evaluation(field, leaves, n, z_condition(z), reference)
    if z is None:
        evaluation.tensors[LATENTS] = zeros(len(leaves), field[SCALES].channels)
    else:
        s = evaluation.tensor(SCALES) + np.array([scale_offset(factor) for factor in factors], np.int64)
        values = RangeDecoder("latent_data", z.latent_data).decode_gaussians(s.ravel(), z.latent_limit, 0)
        evaluation.tensors[LATENTS] = values.reshape(s.shape)
    return evaluation.tensor(LOGITS)
