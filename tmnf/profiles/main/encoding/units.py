"""From the values that the encoder has chosen to the units that hold them, in integer arithmetic alone."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tmnf.arrays import Ints, Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.container import CodedFrame, Stream
from tmnf.bitstream.entropy import RangeEncoder, same_scales
from tmnf.bitstream.levels import HIGHEST_LEVEL, LEVELS, Demand, excess
from tmnf.decoder.stream import Frame
from tmnf.encoder.config import Config
from tmnf.encoder.voxelise import Sources
from tmnf.errors import CloudError
from tmnf.geometry.transform import shrunk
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


def header_of(sources: Sources, config: Config, stretch: int = 0, **of_the_profile: Any) -> syntax.Header:
    """At the highest level, until `stream_of` knows better."""
    numbers, transform = config.frame_numbers, sources.transform
    return syntax.Header(
        depth=max(int(shrunk(np.array(sources.top), stretch)).bit_length(), config.leaf_size_log2, 1),
        leaf_size_log2=config.leaf_size_log2,
        level_minus1=HIGHEST_LEVEL - 1,
        offset_flag=transform.offset is not None,
        scale_flag=transform.voxel_size is not None,
        group_flag=numbers is not None,
        stretch_flag=stretch > 0,
        stretch=stretch or None,
        first_frame=numbers[0] if numbers else None,
        frame_count=len(numbers) if numbers else None,
        offset=transform.offset,
        origin=transform.origin,
        voxel_size=transform.voxel_size,
        **of_the_profile,
    )


def stream_of(header: syntax.Header, frames: Iterable[tuple[CodedFrame, Demand]]) -> Stream:
    """The stream, at the lowest level that allows it."""
    units, demands = zip(*frames, strict=True)
    demand = Demand(*map(max, Demand(header.depth, len(units)), *demands))
    if cause := excess(demand, HIGHEST_LEVEL):
        raise CloudError(cause)
    return Stream(replace(header, level_minus1=min(level for level in LEVELS if not excess(demand, level)) - 1), units)


def hash_of(reconstruction: Keys, header: syntax.Header) -> syntax.ReconstructionHash:
    return syntax.ReconstructionHash(reconstruction_hash=Frame.of(reconstruction, header).reconstruction_hash)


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
