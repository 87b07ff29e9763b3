"""Decoding a group of frames of the main profile (specification, clause 8)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Ints, Keys, chunks
from tmnf.bitstream.container import CodedFrame
from tmnf.bitstream.entropy import RangeDecoder, scale_offset
from tmnf.bitstream.levels import Demand, hold_to_level
from tmnf.bitstream.syntax import Header, Latents, Octree, WeightUpdate
from tmnf.errors import Violation
from tmnf.geometry.neighbours import Grid
from tmnf.networks.network import CONTEXT, Evaluation, Networks, Tensor, decoder_weights, field_condition
from tmnf.networks.prior import Prior
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.main.decoding.motion import decode_reference
from tmnf.profiles.main.decoding.octree import decode_octree
from tmnf.profiles.main.decoding.weights import apply_update
from tmnf.profiles.main.dense import Context
from tmnf.profiles.shared.voxels import collect_voxels, kept_voxels


class Parameters(NamedTuple):
    """What a frame's q and y make of the prior."""

    networks: Networks
    latent_q: tuple[float, ...]


def decode_main(header: Header, group: Sequence[CodedFrame], prior: Prior, workers: Workers) -> Iterator[Keys]:
    """Each frame's voxels."""
    voxels, size_log2 = np.empty(0, np.int64), header.leaf_size_log2
    for index, frame in enumerate(group):  # pragma: no branch (the caller counts the frames)
        assert isinstance(frame.octree, Octree)
        if index < 2 or frame.q or frame.y:
            parameters = _parameters(header, frame, prior.of_a_frame(index > 0, size_log2))
        reference = decode_reference(frame.motion, voxels, header.depth, size_log2) if frame.motion else {}
        context = Context(parameters.networks[CONTEXT], size_log2, reference)
        voxels = decode_octree(header, frame.octree, context, workers)
        if size_log2:
            voxels = _fill_leaves(header, frame, parameters, voxels, reference, workers)
        yield voxels


def _parameters(header: Header, frame: CodedFrame, networks: Networks) -> Parameters:
    size_log2, q = header.leaf_size_log2, frame.q.q if frame.q else ()
    if not networks:
        kind = "predicted" if frame.motion else "intra"
        raise Violation("leaf_size_log2", "4.2", f"the prior has no networks for {size_log2} in {kind} frames")
    hold_to_level(header, "prior_id", Demand(weights=decoder_weights(networks, size_log2)))
    updates = frame.y.updated_layer_count if isinstance(frame.y, WeightUpdate) else 0
    expected = updates + (networks[size_log2][Tensor.SCALES].channels if header.latents_flag else 0)
    if len(q) != expected:
        raise Violation(
            "q_count" if q else "unit_type", "4.3", f"the frame has {len(q)} q floats, but y and z need {expected}"
        )
    if isinstance(frame.y, WeightUpdate):
        networks = apply_update(networks, size_log2, frame.y, q)
    return Parameters(networks, q[updates:])


def latent_scales(run: Evaluation, q: Sequence[float]) -> Ints:
    """The scale index of each latent. `q` has a factor for each channel."""
    return run.tensor(Tensor.SCALES) + np.array([scale_offset(factor) for factor in q], np.int32)


def no_latents(run: Evaluation) -> Ints:
    return np.zeros((len(run.grid), run.network[Tensor.SCALES].channels), np.int16)


def _fill_leaves(
    header: Header, frame: CodedFrame, parameters: Parameters, leaves: Keys, reference: Reference, workers: Workers
) -> Keys:
    assert frame.threshold and isinstance(frame.z, Latents | None)
    threshold, nonempty, z = frame.threshold.threshold, bool(header.nonempty_leaves_flag), frame.z
    size_log2, condition = header.leaf_size_log2, field_condition(z.latent_quality if z else None)
    run = Evaluation(parameters.networks[size_log2], Grid(leaves), condition, workers, reference.get(size_log2))
    if z:
        scales = latent_scales(run, parameters.latent_q)
        latents = RangeDecoder(z.latent_data, "latent_data").gaussians(scales, z.latent_limit)
    logits = run.given(Tensor.LATENTS, latents if z else no_latents(run)).stage(Tensor.LOGITS)
    return collect_voxels(
        header, leaves, lambda rows: kept_voxels(logits(rows), threshold, nonempty), chunks(len(leaves)), workers
    )
