"""TMNF: point cloud geometry compression with a neural field.

The functions import what they need when they are called, so commands start quickly and decoding loads no encoder.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tmnf.errors import BitstreamError, TmnfError

if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

    from numpy.typing import ArrayLike

    from tmnf.arrays import Array

__all__ = ["BitstreamError", "TmnfError", "decode", "encode"]
__version__ = "0.1.0"


def encode(points: ArrayLike, config: str | Path | Mapping[str, Any] = "r03", **settings: Any) -> bytes:
    """Code N x 3 points.

    `config` is a YAML file, a shipped name ("r01" to "r06", "lossless") or a mapping of settings.
    Keyword settings, such as preset="fast" or voxel_size=0.002, win over it.
    """
    from collections.abc import Mapping

    from tmnf.encoder.config import load_config
    from tmnf.encoder.frame import encode_frame

    files, settings = ([], {**config, **settings}) if isinstance(config, Mapping) else ([config], settings)
    return encode_frame(points, load_config(files, settings)).data


def decode(data: bytes, *, prior: str | Path | None = None, threads: int | None = None) -> Array:
    """The N x 3 points of a stream, in Morton order: int64, or float64 if the encoder voxelised them."""
    from pathlib import Path

    from tmnf.decoder.frame import decode_frame

    points = decode_frame(bytes(data), Path(prior) if prior else None, threads).points
    return points.astype("i8") if points.dtype.kind == "i" else points
