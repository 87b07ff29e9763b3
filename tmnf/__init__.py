"""TMNF: point cloud geometry compression with a neural field.

The functions import what they need when they are called, so commands start quickly and decoding loads no encoder.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tmnf.errors import BitstreamError, TmnfError
from tmnf.version import __version__ as __version__

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from pathlib import Path

    from numpy.typing import ArrayLike

    from tmnf.arrays import Array
    from tmnf.bitstream.stream import Stream

__all__ = ["BitstreamError", "TmnfError", "decode", "decode_frames", "encode", "encode_frames"]


def encode(points: ArrayLike, config: str | Path | Mapping[str, Any] = "r03", **settings: Any) -> bytes:
    """Code N x 3 points.

    `config` is a YAML file, a shipped name ("r01" to "r06", "lossless", "paper/r01") or a mapping of settings.
    Keyword settings, such as preset="fast" or voxel_size=0.002, win over it.
    """
    return encode_frames([points], config, **settings)


def encode_frames(frames: Iterable[ArrayLike], config: str | Path | Mapping[str, Any], **settings: Any) -> bytes:
    """Code a sequence into one stream, as `encode` does a cloud.

    If `frames` can be indexed, it may read each frame when it is asked for. Any other iterable is read first.
    """
    from tmnf.encoder import rate_control
    from tmnf.encoder.checks import checked_stream
    from tmnf.encoder.config import load_config
    from tmnf.encoder.sources import Sources, as_cloud

    try:
        indexed: Any = frames if hasattr(frames, "__getitem__") and hasattr(frames, "__len__") else list(frames)
    except TypeError as error:
        raise TmnfError(f"frames: expected N x 3 arrays, one for each frame: {error}") from error
    if not len(indexed):
        raise TmnfError("frames: there is none")
    sources = Sources(lambda index: as_cloud(indexed[index]))
    used, groups = rate_control.encode_frames(sources, load_config([config], settings | {"frames": len(indexed)}))
    return checked_stream(groups, used)


def decode(data: bytes, *, prior: str | Path | None = None, threads: int | None = None, max_level: int = 4) -> Array:
    """Return the N x 3 points of a stream: int64, or float64 if they are not on the grid of integers.

    A stream above `max_level` is refused from its header, which bounds the time and memory that it can take.
    """
    stream = _parsed(data, max_level)
    if len(stream.numbers) > 1:
        raise TmnfError(f"the stream holds {len(stream.numbers)} frames; use decode_frames")
    return _decoded(stream, prior, threads)[0]


def decode_frames(
    data: bytes, *, prior: str | Path | None = None, threads: int | None = None, max_level: int = 4
) -> list[Array]:
    """Return the points of each frame of a stream, as `decode` gives them."""
    return _decoded(_parsed(data, max_level), prior, threads)


def _parsed(data: bytes, max_level: int) -> Stream:
    from tmnf.bitstream.parsing import parse_stream

    try:
        view = memoryview(data)
    except TypeError as error:
        hint = "read the file first, as in Path(name).read_bytes()"
        raise TmnfError(f"expected the bytes of a stream, not a {type(data).__name__}; {hint}") from error
    return parse_stream(view.tobytes(), max_level=max_level)


def _decoded(stream: Stream, prior: str | Path | None, threads: int | None) -> list[Array]:
    from pathlib import Path

    from tmnf.decoder.stream import decode_frames

    frames = decode_frames(stream, Path(prior) if prior else None, threads)
    return [
        frame.points.astype("i8", copy=False) if frame.points.dtype.kind == "i" else frame.points for frame in frames
    ]
