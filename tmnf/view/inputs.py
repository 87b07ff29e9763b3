"""The frames that a viewer is given: a stream or PLY files, and their references."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats
from tmnf.bitstream.container import parse_stream
from tmnf.cloud.names import frame_paths
from tmnf.cloud.ply import count_points, read_ply
from tmnf.decoder.stream import decode_frames
from tmnf.encoder.config import Config
from tmnf.encoder.voxelise import Sources, check_point_count
from tmnf.errors import TmnfError
from tmnf.geometry.points import as_vectors
from tmnf.geometry.transform import Transform

MAX_FRAMES = 64
"""In one page. A frame of 8iVFB and its reference take about 4 MB there."""


class Pair(NamedTuple):
    """Points in voxels."""

    number: int | None
    cloud: Floats
    reference: Floats | None


class Clouds(NamedTuple):
    pairs: Iterator[Pair]
    names: list[list[str]]
    """For each frame, the file of each pane."""
    files: list[Path]
    peak: int
    """As the encoder would choose it for the references."""
    stream_bytes: int | None
    """None unless the frames are all of a stream's."""


def open_clouds(
    name: Path, reference: Path | None, first: int | None, count: int | None, prior: Path | None, threads: int | None
) -> Clouds:
    """A name that ends in .ply, or a file that starts as one, is a cloud; any other is a stream."""
    numbers: range | None
    if is_ply := name.suffix.lower() == ".ply" or _starts_as_ply(name):
        numbers = Config(first_frame=first, frames=count or 1).frame_numbers
    else:
        data = name.read_bytes()
        stream = parse_stream(data)
        numbers, indices = stream.select(first, count)
        numbers = numbers if stream.header.group_flag else None
    if numbers and len(numbers) > MAX_FRAMES:
        raise TmnfError(f"a page holds {MAX_FRAMES} frames, not {len(numbers)}; choose with --first-frame and --frames")
    files, references = frame_paths(name, numbers) if is_ply else [name], []
    if reference:
        references = frame_paths(reference, numbers)
    for path in [*files * is_ply, *references]:
        check_point_count(count_points(path))
    read = functools.lru_cache(2)(lambda path: read_ply(path).points)

    on_grid, peak = references or files * is_ply, 1
    if on_grid:
        size = None if is_ply else stream.header.voxel_size
        sources = Sources(lambda index: read(on_grid[index]), Config(frames=len(on_grid), voxel_size=size))
        transform, peak = sources.transform, sources.peak
    else:
        transform = Transform.of(stream.header)
    clouds = map(read, files) if is_ply else (frame.points for frame in decode_frames(stream, prior, threads, indices))

    def in_voxels(points: Floats) -> Floats:
        return as_vectors(transform.to_voxel_units(np.asarray(points, float)), "points")

    pairs = (
        Pair(
            numbers[index] if numbers else None,
            in_voxels(cloud),
            in_voxels(read(references[index])) if references else None,
        )
        for index, cloud in enumerate(clouds)
    )
    whole = not is_ply and len(indices) == len(stream.frames)
    panes = [each for each in (references, files if is_ply else files * len(indices)) if each]
    names = [[path.name for path in paths] for paths in zip(*panes, strict=True)]
    return Clouds(pairs, names, [*files, *references], peak, len(data) if whole else None)


def _starts_as_ply(path: Path) -> bool:
    with path.open("rb") as file:
        return b"ply" in file.read(6).lower()
