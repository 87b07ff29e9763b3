"""The figures of one encoding, from the bytes and from what the decoder made of them."""

import time
from dataclasses import dataclass

import numpy as np

from tmnf.bitstream.container import parse_stream, part_sizes
from tmnf.encoder.config import Config
from tmnf.encoder.frame import Encoded
from tmnf.metrics.distortion import d1, peak_for_bit_depth


@dataclass(frozen=True, kw_only=True)
class Summary:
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
    d1_mse: float
    """In square voxels, against the points as they were given."""
    d1_psnr: float | None
    """None where the decoded cloud is exact."""
    reconstruction_hash: str
    prior: str
    seconds: float
    config: Config


def summarise(
    encoded: Encoded, config: Config, bitstream: str | None, attributes: tuple[str, ...], started: float
) -> Summary:
    """`started` is the `time.perf_counter` at which the job began."""
    source, decoded, stream = encoded.source, encoded.decoded, parse_stream(encoded.data)
    points, parts = len(source.original), part_sizes(stream)
    peak = peak_for_bit_depth(source.bit_depth)
    distortion = d1(source.original, decoded.voxels, peak, config.threads)
    return Summary(
        input=config.input,
        bitstream=bitstream,
        source_points=points,
        merged_points=points - len(source.keys),
        dropped_attributes=attributes,
        voxel_size=source.transform.voxel_size,
        decoded_points=len(decoded.voxels),
        bytes=len(encoded.data),
        bpp=8 * len(encoded.data) / points,
        parts=parts,
        parts_bpp={name: 8 * size / points for name, size in parts.items()},
        peak=peak,
        d1_mse=distortion.mse,
        d1_psnr=distortion.psnr if np.isfinite(distortion.psnr) else None,
        reconstruction_hash=decoded.digest.hex(),
        prior=f"{stream.header.prior_id:08x}",
        seconds=round(time.perf_counter() - started, 3),
        config=config,
    )
