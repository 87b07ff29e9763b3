"""The field, which gives each voxel of each leaf a logit (specification, clause 8.5)."""

from collections.abc import Sequence

import numpy as np

from tmnf.arrays import Ints, Keys
from tmnf.bitstream.entropy import scale_offset
from tmnf.geometry.neighbours import Grid
from tmnf.networks.integer import Evaluation
from tmnf.networks.network import Networks, Tensor, field_condition
from tmnf.networks.reference import Reference
from tmnf.networks.taps import Gatherer
from tmnf.parallel import Workers


def evaluate_field(
    networks: Networks,
    leaf_size_log2: int,
    leaves: Keys,
    latent_quality: int | None,
    reference: Reference,
    workers: Workers,
) -> Evaluation:
    """Return the field on these leaves, still without its latents. `latent_quality` is None if none are sent."""
    gatherer = Gatherer(Grid(leaves), field_condition(latent_quality), reference.get(leaf_size_log2))
    return Evaluation(networks[leaf_size_log2], gatherer, workers)


def latent_scales(field: Evaluation, q: Sequence[float]) -> Ints:
    """Return the scale index of each latent. `q` has a factor for each channel."""
    return field.tensor(Tensor.SCALES) + np.array([scale_offset(factor) for factor in q], np.int32)


def with_latents(field: Evaluation, latents: Ints | None) -> Evaluation:
    """Return the field with its latents, which are 0 if none are sent."""
    if latents is None:
        latents = np.zeros((len(field.grid), field.network[Tensor.SCALES].channels), np.int16)
    return field.given(Tensor.LATENTS, latents)
