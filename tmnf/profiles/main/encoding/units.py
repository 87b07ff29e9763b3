"""From the values that the encoder has chosen to the units that hold them, in integer arithmetic alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Ints
from tmnf.bitstream import syntax
from tmnf.bitstream.entropy import RangeEncoder, same_scales
from tmnf.profiles.main.decoding.motion import moving_frequencies
from tmnf.profiles.shared.gaussians import symbol_limit


class Update(NamedTuple):
    """One layer's y, with a row for each input and one for the bias, and its deviation."""

    layer: syntax.UpdatedLayer
    y: Ints
    q: float


class Vectors(NamedTuple):
    """One lattice's motion, with a row for each corner."""

    lattice: syntax.MotionLattice
    values: Ints


def update_unit(updates: Sequence[Update]) -> syntax.WeightUpdate:
    coder, limit = RangeEncoder(), max(symbol_limit(update.y) for update in updates)
    for update in updates:
        coder.gaussians(update.y, same_scales(update.y.shape, update.q), limit)
    layers = tuple(update.layer for update in updates)
    return syntax.WeightUpdate(
        updated_layer_count=len(layers), updated_layers=layers, weight_limit=limit, weight_data=coder.finish()
    )


def motion_unit(motion: Sequence[Vectors]) -> syntax.Motion:
    coder, limit = RangeEncoder(), max((symbol_limit(vectors.values) for vectors in motion), default=1)
    for lattice, values in motion:
        moving = np.count_nonzero(values, axis=1) > 0
        coder.bits(moving, moving_frequencies(lattice, len(moving)))
        coder.gaussians(values[moving], np.full((moving.sum(), 3), lattice.vector_scale), limit)
    lattices = tuple(vectors.lattice for vectors in motion)
    return syntax.Motion(lattice_count=len(lattices), lattices=lattices, vector_limit=limit, motion_data=coder.finish())


def latents_unit(latents: Ints, scales: Ints, quality: int) -> syntax.Latents:
    coder, limit = RangeEncoder(), symbol_limit(latents)
    coder.gaussians(latents, scales, limit)
    return syntax.Latents(latent_quality=quality, latent_limit=limit, latent_data=coder.finish())
