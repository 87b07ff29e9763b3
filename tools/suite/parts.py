"""Small clouds, slices and units for the recipes. They are made in integers, so they are the same on any machine."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from suite.states import MainState, SliceState, stream_of
from tmnf.arrays import Ints
from tmnf.bitstream import syntax
from tmnf.bitstream.entropy import RangeEncoder
from tmnf.bitstream.tables import hashes
from tmnf.geometry import morton
from tmnf.geometry.transform import Scale, Transform
from tmnf.networks.network import CONTEXT, Tensor
from tmnf.networks.prior import find_prior
from tmnf.profiles.main.encoding.slices import Fitted
from tmnf.profiles.main.encoding.units import Update, Vectors
from tmnf.profiles.shared.slices import transform_units

SURFACES = 0xCBB84A2D
SURFACES2 = 0x19CD031A
"""These are the prior_id of surfaces.tmnp and of surfaces2.tmnp."""


def noise(shape: tuple[int, ...], low: int, high: int) -> Ints:
    """Return pseudo-random integers from `low` to `high`, which may be up to 2^31 apart."""
    return (low + (hashes(math.prod(shape)) * (high - low + 1) >> 32)).reshape(shape)


def sphere(radius: int) -> Ints:
    """Return a shell of voxels whose bounding box starts at the origin."""
    cube = np.argwhere(np.ones((2 * radius + 1,) * 3))
    shell: Ints = cube[np.abs(np.square(cube - radius).sum(axis=1) - radius**2) <= radius]
    return shell


def block(x: int, y: int, z: int) -> Ints:
    return np.argwhere(np.ones((x, y, z)))


def slice_of(
    voxels: Ints, leaf_size_log2: int = 0, offset: tuple[int, ...] | None = None, stretch: int = 0, **units: Any
) -> SliceState:
    """Return an intra slice without latents, whose leaves are those of these coded voxels."""
    header = syntax.SliceHeader(
        depth=max(int(voxels.max()).bit_length(), leaf_size_log2, 1),
        leaf_size_log2=leaf_size_log2,
        offset_flag=offset is not None,
        stretch_flag=stretch > 0,
        nonempty_leaves_flag=leaf_size_log2 > 0,
        stretch=stretch or None,
        offset=offset,
    )
    return SliceState(header, Fitted(morton.nodes_of(voxels >> leaf_size_log2), threshold=-0.5), units=units)


def one_frame(*slices: SliceState) -> bytes:
    return stream_of(MainState(SURFACES, [slices]))


def predicted(state: SliceState, reference_index: int = 0) -> SliceState:
    """Return the slice with a motion field that is smooth, since one cell of its lattice holds the whole slice."""
    lattice = syntax.MotionLattice(spacing_log2=10, vector_step_log2=1, moving_share=200, vector_scale=40)
    moving = state.with_fitted(motion=(Vectors(lattice, noise((8, 3), -4, 4)),), sparse_lods=0)
    return replace(moving, reference_index=reference_index)


def with_latents(state: SliceState, latent_q: tuple[float, ...] = ()) -> SliceState:
    return state.with_fitted(latent_quality=60, latents=noise((len(state.fitted.leaves), 3), -1, 1), latent_q=latent_q)


def with_update(state: SliceState, step_log2: int) -> SliceState:
    """Return the slice with a weight update of the context network's last layer."""
    networks = find_prior(SURFACES).of_a_slice(state.fitted.motion is not None, state.header.leaf_size_log2)
    layers = networks[CONTEXT][Tensor.CHILD].layers
    target = syntax.UpdatedLayer(
        updated_tensor=Tensor.CHILD,
        updated_field_flag=0,
        updated_layer_index=len(layers) - 1,
        weight_step_log2=step_log2,
        bias_step_log2=8,
    )
    return state.with_fitted(updates=(Update(target, noise((len(layers[-1].weights) + 1, 1), -2, 2), 1.5),))


def integer_lists(*lists: Any) -> bytes:
    coder = RangeEncoder()
    for values in lists:
        coder.integers(np.array(values, np.uint64))
    return coder.finish()


def removal(gaps: list[int]) -> syntax.Removal:
    return syntax.Removal(removal_count=len(gaps), removal_data=integer_lists(gaps))


def duplicates(extra: Any) -> syntax.Duplicates:
    return syntax.Duplicates(duplicate_data=integer_lists(extra))


def low_bits(count: int, values: Ints) -> syntax.LowBits:
    return syntax.LowBits(low_bit_count=count, low_bit_data=integer_lists(*values.T))


def scaling(size: float | tuple[float, ...], **others: Any) -> syntax.Scaling:
    """Return the unit of a `Scale`, given one size for all axes or one for each."""
    scale = Scale(size if isinstance(size, tuple) else (size,) * 3, **others)
    unit: syntax.Scaling = transform_units(Transform(scale=scale))["scaling"]
    return unit
