"""The frames that a viewer is given: a stream or cloud files, and their references."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.stream import Stream
from tmnf.bitstream.writing import SIGNATURE
from tmnf.cloud.formats import count_points, is_cloud, read_cloud
from tmnf.cloud.names import frame_numbers, frame_paths
from tmnf.decoder.stream import decode_frames
from tmnf.errors import TmnfError
from tmnf.geometry.parts import bulk_of
from tmnf.geometry.points import as_vectors
from tmnf.geometry.transform import Transform
from tmnf.geometry.voxelise import check_point_count, choose_grid, peak_of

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
    stream = parse_stream(data := name.read_bytes()) if _is_a_stream(name) else None
    wanted = stream.select(first, count) if stream else frame_numbers(first, count or 1)
    numbers = None if stream and not stream.is_numbered else wanted
    if numbers and len(numbers) > MAX_FRAMES:
        raise TmnfError(f"a page holds {MAX_FRAMES} frames, not {len(numbers)}; choose with --first-frame and --frames")
    files = [] if stream else frame_paths(name, numbers)
    references = frame_paths(reference, numbers) if reference else []
    for path in [*files, *references]:
        check_point_count(count_points(path) or 0)
    read = functools.lru_cache(2)(lambda path: read_cloud(path).points)

    clouds: Iterator[Floats]
    clouds = (frame.points for frame in decode_frames(stream, prior, threads, wanted)) if stream else map(read, files)
    opening = next(clouds)
    on_grid = map(read, references or files) if references or files else [opening]
    grid, peak = _common_grid(on_grid, _coded_voxel_size(stream) if stream else None)
    clouds = itertools.chain([opening], clouds)
    pairs = (
        Pair(
            numbers[index] if numbers else None,
            as_vectors(grid.in_voxels(cloud), "points"),
            as_vectors(grid.in_voxels(read(references[index])), "points") if references else None,
        )
        for index, cloud in enumerate(clouds)
    )
    panes = [each for each in (references, files or [name] * len(wanted or ())) if each]
    names = [[path.name for path in paths] for paths in zip(*panes, strict=True)]
    stream_bytes = len(data) if stream and wanted == stream.numbers else None
    return Clouds(pairs, names, [*(files or [name]), *references], peak, stream_bytes)


def _is_a_stream(path: Path) -> bool:
    """A stream and a KITTI sweep are both named .bin, so the first bytes decide before the extension does."""
    if not path.exists():
        return not is_cloud(path)
    with path.open("rb") as file:
        start = file.read(6)
    return start[:4] == SIGNATURE[:4] or not (is_cloud(path) or b"ply" in start.lower())


def _coded_voxel_size(stream: Stream) -> float | None:
    """Return the size on which the encoder voxelised the first frame, if it did."""
    coded = stream.frames[0].slices[0]
    scaling = coded.scaling
    is_lossless = coded.low_bits or coded.remainders or (scaling and (scaling.decimal_flag or scaling.binary32_flag))
    return scaling.voxel_size if scaling and not (is_lossless or coded.pitch or scaling.anisotropic_flag) else None


def _common_grid(clouds: Iterable[Floats], voxel_size: float | None) -> tuple[Transform, int]:
    """Return the grid that the encoder would choose for the largest cloud, and the peak that all need on it."""
    largest: Floats = np.empty((0, 3))
    corners = []
    for cloud in clouds:
        bulk = bulk_of(as_vectors(cloud, "points"))
        largest = max(largest, bulk, key=len)
        corners += [bulk.min(axis=0), bulk.max(axis=0)]
    grid = replace(choose_grid(largest, voxel_size), pitch=(1, 1, 1))
    lowest = np.floor(grid.in_voxels(np.min(corners, axis=0)) + 0.5)
    grid = grid.moved(np.minimum(lowest, 0))
    return grid, peak_of(grid, np.array(corners))
