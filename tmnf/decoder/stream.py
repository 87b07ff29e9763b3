"""Decoding a stream to its frames (specification, clauses 8 and 10)."""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tmnf.arrays import Array, Ints, Keys
from tmnf.bitstream.container import Stream
from tmnf.bitstream.syntax import Header
from tmnf.errors import Violation, located
from tmnf.geometry import morton
from tmnf.geometry.transform import Transform, stretched
from tmnf.networks.prior import find_prior
from tmnf.parallel import start_workers
from tmnf.profiles.main.decoding.group import decode_main
from tmnf.profiles.paper.decoding.group import decode_paper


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


def decode_frames(
    stream: Stream, own_prior: Path | None = None, threads: int | None = None, indices: range | None = None
) -> Iterator[Frame]:
    """The frames of a parsed stream, or those with these indices, each checked against its reconstruction hash."""
    header, wanted = stream.header, range(len(stream.frames)) if indices is None else indices
    with located(stream.offsets_of(0)):
        prior, groups = None if header.prior_id is None else find_prior(header.prior_id, own_prior), stream.groups
    with start_workers(threads) as workers:
        for whole in (group for group in groups if group.stop > wanted.start):
            group = stream.frames[whole.start : whole.stop]
            decoded = decode_main(header, group, prior, workers) if prior else decode_paper(header, group, workers)
            for index in range(whole.start, min(whole.stop, wanted.stop)):
                with located(stream.offsets_of(index)):
                    frame = Frame.of(next(decoded), header)
                    if frame.reconstruction_hash != stream.frames[index].hash.reconstruction_hash:
                        raise Violation(
                            "reconstruction_hash", "4.9", "the decoded points are not those that the encoder had"
                        )
                if index in wanted:
                    yield frame
