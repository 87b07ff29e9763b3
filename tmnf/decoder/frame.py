"""Decoding a stream to its points (specification, clause 8)."""

import hashlib
import struct
from dataclasses import dataclass
from pathlib import Path

from tmnf.arrays import Array, Ints
from tmnf.bitstream.container import Stream, parse_stream
from tmnf.bitstream.elements import Trace
from tmnf.decoder.field import decode_voxels
from tmnf.decoder.octree import decode_octree
from tmnf.decoder.weights import apply_update
from tmnf.errors import BitstreamError
from tmnf.model import morton
from tmnf.model.network import CONTEXT, Tensor
from tmnf.model.prior import Prior, find_prior
from tmnf.model.transform import Transform
from tmnf.parallel import Workers, start_workers


@dataclass(frozen=True, eq=False)
class Frame:
    """A decoded cloud, in Morton order."""

    voxels: Ints
    transform: Transform
    digest: bytes
    """The SHA-256 whose first four bytes are the stream's reconstruction_hash."""

    @classmethod
    def of(cls, voxels: Ints, transform: Transform) -> "Frame":
        offset, origin = transform.offset or (0, 0, 0), transform.origin or (0, 0, 0)
        digest = hashlib.sha256(struct.pack("<3q4d", *offset, *origin, transform.voxel_size or 1))
        digest.update(voxels.astype("<i4", order="C", copy=False).data)
        return cls(voxels, transform, digest.digest())

    @property
    def reconstruction_hash(self) -> int:
        return int.from_bytes(self.digest[:4])

    @property
    def points(self) -> Array:
        """In the coordinates that the encoder was given."""
        return self.transform.to_points(self.voxels)


def decode_frame(
    data: bytes, prior: Path | None = None, threads: int | None = None, trace: Trace | None = None
) -> Frame:
    """Decode a stream, checking its checksum and its reconstruction hash."""
    stream = parse_stream(data, trace)
    with start_workers(threads) as workers:
        frame = reconstruct(stream, find_prior(stream.header.prior_id, prior), workers)
    if frame.reconstruction_hash != stream.hash.reconstruction_hash:
        raise BitstreamError("reconstruction_hash: the decoded points are not those that the encoder had")
    return frame


def reconstruct(stream: Stream, prior: Prior, workers: Workers) -> Frame:
    _check_consistency(stream, prior)
    header, networks = stream.header, prior.networks
    q = stream.q.q if stream.q else ()
    if stream.y:
        networks = apply_update(networks, header.leaf_size_log2, stream.y, q)
        q = q[stream.y.updated_layer_count :]
    keys = decode_octree(header, stream.octree, networks[CONTEXT], workers)
    if header.leaf_size_log2:
        keys = decode_voxels(stream, networks[header.leaf_size_log2], keys, q, workers)
    return Frame.of(morton.to_points(keys), Transform.of(header))


def _check_consistency(stream: Stream, prior: Prior) -> None:
    """The constraints that join several syntax elements."""
    header, size_log2 = stream.header, stream.header.leaf_size_log2
    if size_log2 > header.depth:
        raise BitstreamError(f"leaf_size_log2: {size_log2} is more than the depth, {header.depth}")
    if size_log2 not in prior.networks:
        raise BitstreamError(f"leaf_size_log2: the prior has no field for {size_log2}")
    for flag in ("latents_flag", "nonempty_leaves_flag"):
        if getattr(header, flag) and not size_log2:
            raise BitstreamError(f"{flag}: it is 1 in a stream without a field")
    expected = stream.y.updated_layer_count if stream.y else 0
    expected += prior.networks[size_log2][Tensor.SCALES].channels if stream.z else 0
    if stream.q and stream.q.q_count != expected:
        raise BitstreamError(f"q_count: it is {stream.q.q_count}, but y and z need {expected}")
