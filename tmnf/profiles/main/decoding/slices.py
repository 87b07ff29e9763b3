"""Decoding a slice of the main profile to its voxels (specification, clause 8)."""

from collections.abc import Sequence
from pathlib import Path

from tmnf.bitstream.entropy import RangeDecoder
from tmnf.bitstream.levels import Demand, hold_to_level
from tmnf.bitstream.stream import CodedSlice, Group
from tmnf.bitstream.syntax import Latents, Octree
from tmnf.errors import Violation
from tmnf.networks.network import CONTEXT, decoder_weights
from tmnf.networks.prior import find_prior
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.decoding.motion import decode_reference, previous_voxels
from tmnf.profiles.main.decoding.octree import decode_octree
from tmnf.profiles.main.decoding.parameters import own_parameters, starting_parameters
from tmnf.profiles.main.decoding.sweep import decode_sweep
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.field import evaluate_field, filled_voxels, last_field, latent_scales, with_latents
from tmnf.profiles.main.upsampling import before_upsampling
from tmnf.profiles.shared.output import transform_of


class MainDecoder:
    def __init__(self, group: Group, own_prior: Path | None) -> None:
        assert group.header.prior_id is not None
        self._prior = find_prior(group.header.prior_id, own_prior)
        self._level = group.header.level

    def __call__(self, coded: CodedSlice, previous: Sequence[DecodedSlice], workers: Workers) -> DecodedSlice:
        if coded.sweep:
            return DecodedSlice(coded, decode_sweep(coded.header.depth, coded.sweep, self._level, workers))
        assert isinstance(coded.octree, Octree)
        header = coded.header
        first = before_upsampling(header)
        size_log2 = first.leaf_size_log2
        earlier = _reference_slice(coded, previous)
        start = starting_parameters(self._prior, earlier, header.leaf_size_log2, bool(coded.q or coded.y))
        hold_to_level(self._level, "prior_id", Demand(weights=decoder_weights(start.networks)))
        hold_to_level(self._level, "leaf_count", Demand.of_leaves(coded.octree.leaf_count, size_log2))
        parameters = own_parameters(start, coded)
        reference: Reference = {}
        if earlier and coded.motion:
            moved = previous_voxels(earlier, header, transform_of(coded).pitch)
            if not len(moved):
                raise Violation("lattice_count", "8.8", "no voxel of the reference slice lies in this slice's cube")
            reference = decode_reference(coded.motion, moved, first.depth, size_log2)
        z = coded.z
        assert isinstance(z, Latents | None)
        quality = z.latent_quality if z else None
        context = Context(parameters.networks[CONTEXT], size_log2, reference, quality)
        leaves = decode_octree(first.depth, coded.octree, context, workers)
        if not coded.threshold:
            return DecodedSlice(coded, leaves, parameters)

        field = evaluate_field(parameters.networks[size_log2], size_log2, leaves, quality, reference, workers)
        latents = None
        if z:
            scales = latent_scales(field, parameters.latent_q)
            latents = RangeDecoder(z.latent_data, "latent_data").gaussians(scales, z.latent_limit)
        last = last_field(
            with_latents(field, latents), parameters.networks, header.leaf_size_log2, self._level, workers
        )
        voxels = filled_voxels(last, coded.threshold.threshold, bool(header.nonempty_leaves_flag), self._level, workers)
        return DecodedSlice(coded, voxels, parameters)


def _reference_slice(coded: CodedSlice, previous: Sequence[DecodedSlice]) -> DecodedSlice | None:
    if not coded.motion:
        return None
    index = coded.reference.reference_index if coded.reference else 0
    if index >= len(previous):
        element = "reference_index" if coded.reference else "lattice_count"
        raise Violation(element, "4.5", f"the group's previous frame has no slice {index}")
    return previous[index]
