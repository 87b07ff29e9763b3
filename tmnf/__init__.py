"""TMNF: point cloud compression with a neural field.

The functions import what they need when they are called, so commands start quickly and decoding loads no encoder.
"""

from typing import TYPE_CHECKING, Any

from tmnf.errors import BitstreamError, TmnfError
from tmnf.version import __version__ as __version__

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from pathlib import Path

    from numpy.typing import ArrayLike

    from tmnf.arrays import Array
    from tmnf.bitstream.stream import Stream
    from tmnf.cloud.cloud import Cloud

    Layer = str | Path | Mapping[str, Any]
    Columns = Mapping[str, ArrayLike]

__all__ = [
    "BitstreamError",
    "TmnfError",
    "decode",
    "decode_cloud",
    "decode_clouds",
    "decode_frames",
    "encode",
    "encode_frames",
]


def encode(
    points: ArrayLike, config: Layer | Sequence[Layer] = (), *, attributes: Columns | None = None, **settings: Any
) -> bytes:
    """Code N x 3 points and, if given, their attributes, such as {"red": ..., "green": ..., "blue": ...}.

    `config` is a YAML file, a shipped name ("r01" to "r06", "lossless", "paper/r01"), a mapping of settings, or a list
    of these, such as ["r03", "colour/r03"]. Keyword settings, such as preset="fast" or max_error=0.002, win over it.
    """
    return encode_frames([points], config, attributes=None if attributes is None else [attributes], **settings)


def encode_frames(
    frames: Iterable[ArrayLike],
    config: Layer | Sequence[Layer] = (),
    *,
    attributes: Iterable[Columns] | None = None,
    **settings: Any,
) -> bytes:
    """Code a sequence into one stream, as `encode` does a cloud.

    If `frames` and `attributes` can be indexed, they may read each frame when it is asked for. Others are read first.
    """
    from tmnf.encoder import rate_control
    from tmnf.encoder.checks import checked_stream
    from tmnf.encoder.config import load_config
    from tmnf.encoder.groups import attribute_coder
    from tmnf.encoder.sources import Sources, as_cloud

    points = _indexed(frames, "frames")
    columns = [None] * len(points) if attributes is None else _indexed(attributes, "attributes")
    if len(columns) != len(points):
        raise TmnfError(f"there are {len(points)} frames, and attributes for {len(columns)}")
    layers: Any = config if isinstance(config, list | tuple) else [config]
    chosen = load_config(layers, settings | {"frames": len(points)})

    def read(index: int) -> Cloud:
        cloud = as_cloud(points[index], columns[index])
        kept = attribute_coder(chosen).kept(cloud.attributes)
        # There is no summary here to name what was left out.
        if not chosen.geometry_only and (dropped := [name for name in cloud.attributes if name not in kept]):
            remedy = 'add a config such as "colour/r03"' if chosen.attribute_coding == "none" else 'use "lossless"'
            raise TmnfError(f"these settings would drop {', '.join(dropped)}; {remedy}, or leave them out")
        return cloud

    used, groups = rate_control.encode_frames(Sources(read), chosen)
    return checked_stream(groups, used)


def decode(data: bytes, *, prior: str | Path | None = None, threads: int | None = None, max_level: int = 4) -> Array:
    """Return the N x 3 points of a stream: int64, or float64 if they are not on the grid of integers.

    A stream above `max_level` is refused from its header, which bounds the time and memory that it can take.
    """
    return _decoded(_single(_parsed(data, max_level), "decode_frames"), prior, threads, True)[0].points


def decode_frames(
    data: bytes, *, prior: str | Path | None = None, threads: int | None = None, max_level: int = 4
) -> list[Array]:
    """Return the points of each frame of a stream, as `decode` gives them."""
    return [cloud.points for cloud in _decoded(_parsed(data, max_level), prior, threads, True)]


def decode_cloud(
    data: bytes, *, prior: str | Path | None = None, threads: int | None = None, max_level: int = 4
) -> Cloud:
    """Return a stream's `points`, as `decode` gives them, and its `attributes` by name, row for row."""
    return _decoded(_single(_parsed(data, max_level), "decode_clouds"), prior, threads, False)[0]


def decode_clouds(
    data: bytes, *, prior: str | Path | None = None, threads: int | None = None, max_level: int = 4
) -> list[Cloud]:
    """Return each frame of a stream, as `decode_cloud` gives it."""
    return _decoded(_parsed(data, max_level), prior, threads, False)


def _indexed(items: Any, name: str) -> Any:
    try:
        indexed = items if hasattr(items, "__getitem__") and hasattr(items, "__len__") else list(items)
    except TypeError as error:
        raise TmnfError(f"{name}: expected a list, with one for each frame: {error}") from error
    if hasattr(indexed, "keys"):
        raise TmnfError(f"{name}: expected a list, with one for each frame, and not a mapping")
    if not len(indexed):
        raise TmnfError(f"{name}: there is none")
    return indexed


def _parsed(data: bytes, max_level: int) -> Stream:
    from tmnf.bitstream.parsing import parse_stream

    try:
        view = memoryview(data)
    except TypeError as error:
        hint = "read the file first, as in Path(name).read_bytes()"
        raise TmnfError(f"expected the bytes of a stream, not a {type(data).__name__}; {hint}") from error
    return parse_stream(view.tobytes(), max_level=max_level)


def _single(stream: Stream, function: str) -> Stream:
    if len(stream.numbers) > 1:
        raise TmnfError(f"the stream holds {len(stream.numbers)} frames; use {function}")
    return stream


def _decoded(stream: Stream, prior: str | Path | None, threads: int | None, geometry_only: bool) -> list[Cloud]:
    from pathlib import Path

    from tmnf.cloud.cloud import Cloud
    from tmnf.decoder.stream import decode_frames

    return [
        Cloud(
            frame.points.astype("i8" if frame.points.dtype.kind == "i" else "f8", copy=False),
            frame.attributes,
            las_header=frame.las_header,
        )
        for frame in decode_frames(stream, Path(prior) if prior else None, threads, geometry_only=geometry_only)
    ]
