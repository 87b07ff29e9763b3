"""TMNF: point cloud geometry compression with a neural field.

The functions import what they need when they are called, so commands start quickly and decoding loads no encoder.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tmnf.errors import BitstreamError, TmnfError
from tmnf.version import __version__ as __version__

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from pathlib import Path

    from numpy.typing import ArrayLike

    from tmnf.arrays import Array

__all__ = ["BitstreamError", "TmnfError", "decode", "decode_frames", "encode", "encode_frames"]


def encode(points: ArrayLike, config: str | Path | Mapping[str, Any] = "r03", **settings: Any) -> bytes:
    """Code N x 3 points.

    `config` is a YAML file, a shipped name ("r01" to "r06", "lossless", "paper/r01") or a mapping of settings.
    Keyword settings, such as preset="fast" or voxel_size=0.002, win over it.
    """
    return encode_frames([points], config, **settings)


def encode_frames(frames: Sequence[ArrayLike], config: str | Path | Mapping[str, Any], **settings: Any) -> bytes:
    """Code a sequence into one stream, as `encode` does a cloud. `frames` may read each frame when it is asked for."""
    from collections.abc import Mapping

    from tmnf.encoder import rate_control
    from tmnf.encoder.config import load_config
    from tmnf.encoder.voxelise import Sources

    files, settings = ([], {**config, **settings}) if isinstance(config, Mapping) else ([config], settings)
    effective = load_config(files, settings | {"frames": len(frames)})
    encoded = rate_control.encode_frames(Sources(frames.__getitem__, effective), effective)
    for _ in encoded.decoded():  # each frame is checked against its hash
        pass
    return encoded.data


def decode(data: bytes, *, prior: str | Path | None = None, threads: int | None = None, max_level: int = 4) -> Array:
    """The N x 3 points of a stream: int64, or float64 if the encoder voxelised them.

    A stream above `max_level` is refused from its header, which bounds the time and memory that it can take.
    """
    points, *others = decode_frames(data, prior=prior, threads=threads, max_level=max_level)
    if others:
        raise TmnfError(f"the stream holds {1 + len(others)} frames; use decode_frames")
    return points


def decode_frames(
    data: bytes, *, prior: str | Path | None = None, threads: int | None = None, max_level: int = 4
) -> list[Array]:
    """The points of each frame of a stream, as `decode` gives them."""
    from pathlib import Path

    from tmnf.bitstream.container import parse_stream
    from tmnf.decoder import stream

    frames = stream.decode_frames(
        parse_stream(bytes(data), max_level=max_level), Path(prior) if prior else None, threads
    )
    return [points.astype("i8") if (points := frame.points).dtype.kind == "i" else points for frame in frames]
