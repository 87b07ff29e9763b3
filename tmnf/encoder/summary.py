"""The figures of one encoding, from the bytes and from what the decoder made of them."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tmnf.bitstream.container import parse_stream, part_sizes
from tmnf.decoder.stream import Frame
from tmnf.encoder.config import Config
from tmnf.encoder.stream import Encoded
from tmnf.encoder.voxelise import Sources
from tmnf.metrics.distortion import d1, mean_psnr


@dataclass(frozen=True, kw_only=True)
class FrameSummary:
    source_points: int
    merged_points: int
    decoded_points: int
    d1_mse: float
    """In square voxels, against the points as they were given."""
    d1_psnr: float | None
    """None where the decoded cloud is exact."""
    reconstruction_hash: str


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Counts are totals over the frames, and the PSNR is their mean."""

    input: str | None
    """None for the generated sample."""
    bitstream: str | None
    source_points: int
    merged_points: int
    """Duplicates, and points that fell into the same voxel."""
    dropped_attributes: tuple[str, ...]
    voxel_size: float | None
    """None where the coordinates were coded as they are."""
    decoded_points: int
    bytes: int
    bpp: float
    parts: dict[str, int]
    parts_bpp: dict[str, float]
    peak: int
    d1_psnr: float | None
    frames: tuple[FrameSummary, ...]
    prior: str | None
    seconds: float
    config: Config


def _finite(psnr: float) -> float | None:
    return psnr if math.isfinite(psnr) else None


def measure_frames(encoded: Encoded, sources: Sources) -> Iterator[tuple[FrameSummary, Frame]]:
    """Decode the stream, a frame at a time."""
    for index, decoded in enumerate(encoded.decoded()):
        source = sources[index]
        distortion = d1(source.original, decoded.voxels, sources.peak, encoded.config.threads)
        summary = FrameSummary(
            source_points=len(source.original),
            merged_points=len(source.original) - len(source.keys),
            decoded_points=len(decoded.voxels),
            d1_mse=distortion.mse,
            d1_psnr=_finite(distortion.psnr),
            reconstruction_hash=decoded.digest.hex(),
        )
        yield summary, decoded


def psnr_of(frames: Sequence[FrameSummary], peak: int) -> float:
    return mean_psnr([frame.d1_mse for frame in frames], peak)


def summarise(
    encoded: Encoded,
    frames: Sequence[FrameSummary],
    peak: int,
    bitstream: str | None,
    attributes: tuple[str, ...],
    started: float,
) -> Summary:
    """`started` is the `time.perf_counter` at which the job began."""
    stream, config = parse_stream(encoded.data), encoded.config
    header, parts = stream.header, part_sizes(stream)
    points = sum(frame.source_points for frame in frames)
    return Summary(
        input=config.input,
        bitstream=bitstream,
        source_points=points,
        merged_points=sum(frame.merged_points for frame in frames),
        dropped_attributes=attributes,
        voxel_size=header.voxel_size,
        decoded_points=sum(frame.decoded_points for frame in frames),
        bytes=len(encoded.data),
        bpp=8 * len(encoded.data) / points,
        parts=parts,
        parts_bpp={name: 8 * size / points for name, size in parts.items()},
        peak=peak,
        d1_psnr=_finite(psnr_of(frames, peak)),
        frames=tuple(frames),
        prior=None if header.prior_id is None else f"{header.prior_id:08x}",
        seconds=round(time.perf_counter() - started, 3),
        config=config,
    )
