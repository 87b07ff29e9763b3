"""Choosing whether a slice is predicted, from which slice of the previous frame, and with what motion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Keys
from tmnf.bitstream.syntax import SliceHeader
from tmnf.geometry import morton
from tmnf.geometry.transform import Transform
from tmnf.networks.network import CONTEXT
from tmnf.networks.prior import Prior
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.decoding.motion import decode_reference, previous_voxels
from tmnf.profiles.main.decoding.parameters import starting_parameters
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.encoding.octree import is_surface, rough_bits
from tmnf.profiles.main.encoding.units import Vectors, motion_unit
from tmnf.profiles.main.upsampling import before_upsampling
from tmnf.profiles.shared.output import transform_of

_CLEARLY_CHEAPER = 0.98
_MOTION_PRICE = 2.5
_LOWEST_MOTION_PRICE = 30.0
"""A bit of motion must save this many square voxels of mismatch. That exceeds lambda, since the leaves mend much."""
_OVERLAP_LOG2 = 5


class Prediction(NamedTuple):
    slice_index: int
    """This is the place of `earlier` among the previous frame's slices."""
    earlier: DecodedSlice
    vectors: tuple[Vectors, ...]
    reference: Reference

    @classmethod
    def of(
        cls, index: int, earlier: DecodedSlice, voxels: Keys, vectors: tuple[Vectors, ...], header: SliceHeader
    ) -> Prediction:
        """`voxels` are the earlier slice's, on the grid of the slice with this header."""
        first = before_upsampling(header)
        return cls(
            index, earlier, vectors, decode_reference(motion_unit(vectors), voxels, first.depth, first.leaf_size_log2)
        )


def find_prediction(
    header: SliceHeader,
    grid: Transform,
    voxels: Keys,
    previous: Sequence[DecodedSlice],
    prior: Prior,
    lagrangian: float,
    workers: Workers,
) -> Prediction | None:
    """Return the prediction from the slice that overlaps this one most, if it makes the octree cheaper.

    `voxels` and `lagrangian` are those before any upsampling.
    """
    first = before_upsampling(header)
    size_log2 = first.leaf_size_log2
    candidates = {
        index: moved
        for index, earlier in enumerate(previous)
        if _same_grid(earlier, header, grid) and len(moved := previous_voxels(earlier, header, grid.pitch))
    }
    if (
        not candidates
        or not prior.of_a_slice(True, header.leaf_size_log2)
        or not is_surface(morton.ancestors(voxels, max(size_log2, 2)))
    ):
        return None
    from tmnf.profiles.main.encoding.motion import estimate_motion  # scipy's solvers take a while to import

    cells = morton.ancestors(voxels, _OVERLAP_LOG2)
    index = max(candidates, key=lambda each: np.isin(morton.ancestors(candidates[each], _OVERLAP_LOG2), cells).sum())
    price = max(_MOTION_PRICE * lagrangian * (size_log2 > 0), _LOWEST_MOTION_PRICE)
    vectors = estimate_motion(candidates[index], voxels, first.depth, price, workers.threads)
    prediction = Prediction.of(index, previous[index], candidates[index], vectors, header)

    def bits(earlier: DecodedSlice | None, reference: Reference) -> float:
        networks = starting_parameters(prior, earlier, header.leaf_size_log2, sends=False).networks
        return rough_bits(
            morton.ancestors(voxels, size_log2), Context(networks[CONTEXT], size_log2, reference), workers
        )

    return prediction if bits(prediction.earlier, prediction.reference) < _CLEARLY_CHEAPER * bits(None, {}) else None


def _same_grid(earlier: DecodedSlice, header: SliceHeader, grid: Transform) -> bool:
    coded = earlier.coded
    return (
        not coded.low_bits
        and coded.header.stretch == header.stretch
        and replace(transform_of(coded), offset=grid.offset) == grid
    )
