"""Decoding a stream to its frames (specification, clauses 8 and 10)."""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tmnf.arrays import Array, Ints, Keys
from tmnf.bitstream.container import Stream
from tmnf.bitstream.syntax import Header
from tmnf.decoder.main_profile import decode_main
from tmnf.decoder.paper_profile import decode_paper
from tmnf.errors import BitstreamError
from tmnf.model import morton
from tmnf.model.prior import find_prior
from tmnf.model.transform import Transform, stretched
from tmnf.parallel import start_workers


@dataclass(frozen=True, eq=False)
class Frame:
    """A decoded cloud, in the order of the octree."""

    voxels: Ints
    transform: Transform
    digest: bytes
    """The SHA-256 whose first four bytes are the stream's reconstruction_hash."""

    @classmethod
    def of(cls, keys: Keys, header: Header) -> "Frame":
        voxels, transform = stretched(morton.to_points(keys), header.stretch or 0), Transform.of(header)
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


def decode_frames(stream: Stream, prior: Path | None = None, threads: int | None = None) -> Iterator[Frame]:
    """The frames of a parsed stream, each checked against its reconstruction hash."""
    header = stream.header
    if header.leaf_size_log2 > header.depth:
        raise BitstreamError(f"leaf_size_log2: {header.leaf_size_log2} is more than the depth, {header.depth}")
    for flag in ("latents_flag", "nonempty_leaves_flag"):
        if getattr(header, flag) and not header.leaf_size_log2:
            raise BitstreamError(f"{flag}: it is 1 in a stream without a field")
    with start_workers(threads) as workers:
        if header.prior_id is None:
            decoded = decode_paper(stream, workers)
        else:
            decoded = decode_main(stream, find_prior(header.prior_id, prior), workers)
        for coded, keys in zip(stream.frames, decoded, strict=True):
            frame = Frame.of(keys, header)
            if frame.reconstruction_hash != coded.hash.reconstruction_hash:
                raise BitstreamError("reconstruction_hash: the decoded points are not those that the encoder had")
            yield frame
