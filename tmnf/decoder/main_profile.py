"""Decoding the frames of the main profile (specification, clause 8)."""

from collections.abc import Iterator, Sequence

import numpy as np

from tmnf.arrays import Ints, Keys
from tmnf.bitstream.container import CodedFrame, Stream
from tmnf.bitstream.entropy import RangeDecoder, scale_offset
from tmnf.bitstream.syntax import Header, Latents, Octree, WeightUpdate
from tmnf.decoder.octree import decode_octree
from tmnf.decoder.voxels import collect_voxels, kept_voxels
from tmnf.decoder.weights import apply_update
from tmnf.errors import BitstreamError
from tmnf.model.grid import Grid
from tmnf.model.network import CONTEXT, Evaluation, Network, Tensor, chunks, field_condition
from tmnf.model.prior import Prior
from tmnf.parallel import Workers


def decode_main(stream: Stream, prior: Prior, workers: Workers) -> Iterator[Keys]:
    """Each frame's voxels."""
    header, networks, first = stream.header, prior.networks, stream.frames[0]
    size_log2, q = header.leaf_size_log2, first.q.q if first.q else ()
    if size_log2 not in networks:
        raise BitstreamError(f"leaf_size_log2: the prior has no field for {size_log2}")
    updates = first.y.updated_layer_count if isinstance(first.y, WeightUpdate) else 0
    expected = updates + (networks[size_log2][Tensor.SCALES].channels if header.latents_flag else 0)
    if len(q) != expected:
        raise BitstreamError(f"q_count: it is {len(q)}, but y and z need {expected}")
    if isinstance(first.y, WeightUpdate):
        networks = apply_update(networks, size_log2, first.y, q)
    for frame in stream.frames:
        assert isinstance(frame.octree, Octree)
        leaves = decode_octree(header, frame.octree, networks[CONTEXT], workers)
        yield _fill_leaves(header, frame, networks[size_log2], leaves, q[updates:], workers) if size_log2 else leaves


def latent_scales(run: Evaluation, q: Sequence[float]) -> Ints:
    """The scale index of each latent. `q` has a factor for each channel."""
    return run.tensor(Tensor.SCALES) + np.array([scale_offset(factor) for factor in q], np.int32)


def no_latents(run: Evaluation) -> Ints:
    return np.zeros((len(run.grid), run.network[Tensor.SCALES].channels), np.int16)


def _fill_leaves(
    header: Header, frame: CodedFrame, field: Network, leaves: Keys, q: Sequence[float], workers: Workers
) -> Keys:
    assert frame.threshold and isinstance(frame.z, Latents | None)
    threshold, nonempty, z = frame.threshold.threshold, bool(header.nonempty_leaves_flag), frame.z
    run = Evaluation(field, Grid(leaves), field_condition(z.latent_quality if z else None), workers)
    if z:
        latents = RangeDecoder(z.latent_data, "latent_data").gaussians(latent_scales(run, q), z.latent_limit)
    logits = run.given(Tensor.LATENTS, latents if z else no_latents(run)).stage(Tensor.LOGITS)
    return collect_voxels(
        leaves, lambda rows: kept_voxels(logits(rows), threshold, nonempty), chunks(len(leaves)), workers
    )
