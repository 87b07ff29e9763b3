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
    """An update is one layer's y, with a row for each input and one for the bias, and its standard deviation q."""

    layer: syntax.UpdatedLayer
    y: Ints
    q: float


class Vectors(NamedTuple):
    """These are one lattice's motion vectors, in quantisation steps and with a row for each corner."""

    lattice: syntax.MotionLattice
    values: Ints


def update_unit(updates: Sequence[Update]) -> syntax.WeightUpdate:
    """Return the unit that codes each layer's y under a Gaussian with that layer's q."""
    coder = RangeEncoder()
    limit = max(symbol_limit(update.y) for update in updates)
    for update in updates:
        coder.gaussians(update.y, same_scales(update.y.shape, update.q), limit)
    layers = tuple(update.layer for update in updates)
    return syntax.WeightUpdate(
        updated_layer_count=len(layers), updated_layers=layers, weight_limit=limit, weight_data=coder.finish()
    )


def motion_unit(motion: Sequence[Vectors]) -> syntax.Motion:
    """Return the unit that codes a flag for each corner, and the vectors that are not zero."""
    coder = RangeEncoder()
    limit = max((symbol_limit(vectors.values) for vectors in motion), default=1)
    for lattice, values in motion:
        moving = np.count_nonzero(values, axis=1) > 0
        coder.bits(moving, moving_frequencies(lattice, len(moving)))
        coder.gaussians(values[moving], np.full((moving.sum(), 3), lattice.vector_scale), limit)
    lattices = tuple(vectors.lattice for vectors in motion)
    return syntax.Motion(lattice_count=len(lattices), lattices=lattices, vector_limit=limit, motion_data=coder.finish())


def latents_unit(latents: Ints, scales: Ints, quality: int) -> syntax.Latents:
    """Return the unit that codes each latent under the Gaussian of its scale index."""
    coder = RangeEncoder()
    limit = symbol_limit(latents)
    coder.gaussians(latents, scales, limit)
    return syntax.Latents(latent_quality=quality, latent_limit=limit, latent_data=coder.finish())
