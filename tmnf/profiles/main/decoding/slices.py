"""Decoding a slice of the main profile to its voxels (specification, clause 8)."""

from collections.abc import Sequence
from pathlib import Path

from tmnf.arrays import Keys, chunks
from tmnf.bitstream.entropy import RangeDecoder
from tmnf.bitstream.levels import Demand, hold_to_level
from tmnf.bitstream.stream import CodedSlice, Group
from tmnf.bitstream.syntax import Latents, Octree
from tmnf.errors import Violation
from tmnf.networks.network import CONTEXT, Tensor, decoder_weights
from tmnf.networks.prior import find_prior
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.decoding.motion import decode_reference, previous_voxels
from tmnf.profiles.main.decoding.octree import decode_octree
from tmnf.profiles.main.decoding.parameters import Parameters, own_parameters, starting_parameters
from tmnf.profiles.main.decoding.sweep import decode_sweep
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.field import evaluate_field, latent_scales, with_latents
from tmnf.profiles.shared.output import transform_of
from tmnf.profiles.shared.voxels import collect_voxels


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
        size_log2 = header.leaf_size_log2
        earlier = _reference_slice(coded, previous)
        start = starting_parameters(self._prior, earlier, size_log2, bool(coded.q or coded.y))
        hold_to_level(self._level, "prior_id", Demand(weights=decoder_weights(start.networks, size_log2)))
        hold_to_level(self._level, "leaf_count", Demand.of_leaves(coded.octree.leaf_count, size_log2))
        parameters = own_parameters(start, coded)
        reference: Reference = {}
        if earlier and coded.motion:
            moved = previous_voxels(earlier, header, transform_of(coded).pitch)
            if not len(moved):
                raise Violation("lattice_count", "8.8", "no voxel of the reference slice lies in this slice's cube")
            reference = decode_reference(coded.motion, moved, header.depth, size_log2)
        context = Context(parameters.networks[CONTEXT], size_log2, reference)
        leaves = decode_octree(header.depth, coded.octree, context, workers)
        voxels = self._fill_leaves(coded, parameters, leaves, reference, workers) if size_log2 else leaves
        return DecodedSlice(coded, voxels, parameters)

    def _fill_leaves(
        self, coded: CodedSlice, parameters: Parameters, leaves: Keys, reference: Reference, workers: Workers
    ) -> Keys:
        z = coded.z
        assert isinstance(z, Latents | None)
        quality = z.latent_quality if z else None
        field = evaluate_field(parameters.networks, coded.header.leaf_size_log2, leaves, quality, reference, workers)
        latents = None
        if z:
            scales = latent_scales(field, parameters.latent_q)
            latents = RangeDecoder(z.latent_data, "latent_data").gaussians(scales, z.latent_limit)
        logits = with_latents(field, latents).stage(Tensor.LOGITS)
        return collect_voxels(coded, self._level, leaves, logits, chunks(len(leaves)), workers)


def _reference_slice(coded: CodedSlice, previous: Sequence[DecodedSlice]) -> DecodedSlice | None:
    if not coded.motion:
        return None
    index = coded.reference.reference_index if coded.reference else 0
    if index >= len(previous):
        element = "reference_index" if coded.reference else "lattice_count"
        raise Violation(element, "4.5", f"the group's previous frame has no slice {index}")
    return previous[index]
