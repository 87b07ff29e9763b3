"""The field, which gives a logit to each voxel of each leaf (specification, clause 8.5)."""

from collections.abc import Sequence

import numpy as np

from tmnf.arrays import CHUNK_ROWS, Ints, Keys, chunks
from tmnf.bitstream.entropy import scale_offset
from tmnf.bitstream.levels import Demand, hold_to_level
from tmnf.geometry.neighbours import Grid
from tmnf.networks.integer import Evaluation
from tmnf.networks.network import Network, Networks, Tensor, field_condition
from tmnf.networks.reference import Reference
from tmnf.networks.taps import Gatherer
from tmnf.parallel import Workers
from tmnf.profiles.main.upsampling import FIRST_THRESHOLD, upsampling_log2
from tmnf.profiles.shared.voxels import collect_voxels

_VOXELS_AT_ONCE = 1 << 19


def evaluate_field(
    field: Network,
    leaf_size_log2: int,
    leaves: Keys,
    latent_quality: int | None,
    reference: Reference,
    workers: Workers,
) -> Evaluation:
    """Return the field on these leaves, still without its latents. `latent_quality` is None if none are sent."""
    condition = field_condition(latent_quality)
    gatherer = Gatherer(Grid(leaves), condition, reference.get(leaf_size_log2))
    return Evaluation(field, gatherer, workers)


def latent_scales(field: Evaluation, q: Sequence[float]) -> Ints:
    """Return the scale index of each latent. `q` has a factor for each channel, or one for all."""
    return field.tensor(Tensor.SCALES) + np.array([scale_offset(factor) for factor in q], np.int32)


def with_latents(field: Evaluation, latents: Ints | None) -> Evaluation:
    """Return the field with its latents, which are 0 if none are sent."""
    if latents is None:
        latents = np.zeros((len(field.grid), field.network[Tensor.SCALES].channels), np.int16)
    return field.given(Tensor.LATENTS, latents)


def filled_voxels(field: Evaluation, threshold: float, nonempty: bool, level: int, workers: Workers) -> Keys:
    """Return the voxels that a field with its latents keeps."""
    volume = field.network[Tensor.LOGITS].channels
    hold_to_level(level, "leaf_count", Demand(leaf_voxels=len(field.grid) * volume))
    pieces = chunks(len(field.grid), min(CHUNK_ROWS, _VOXELS_AT_ONCE // volume))
    return collect_voxels(threshold, nonempty, level, field.grid.keys, field.stage(Tensor.LOGITS), pieces, workers)


def last_field(field: Evaluation, networks: Networks, leaf_size_log2: int, level: int, workers: Workers) -> Evaluation:
    """Return the field that a slice's threshold applies to: this one, or the one that upsamples its voxels."""
    if not (steps := upsampling_log2(leaf_size_log2)):
        return field
    voxels = filled_voxels(field, FIRST_THRESHOLD, True, level, workers)
    return with_latents(evaluate_field(networks[steps], steps, voxels, None, {}, workers), None)
