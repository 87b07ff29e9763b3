"""The frames that a viewer is given: a stream or cloud files, and their references."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats
from tmnf.attributes.kinds import attributes_of
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.stream import CodedFrame, Stream
from tmnf.bitstream.writing import SIGNATURE, attribute_sizes, part_sizes
from tmnf.cloud.formats import Cloud, count_points, is_cloud, read_cloud
from tmnf.cloud.names import frame_numbers, frame_paths
from tmnf.decoder.stream import decode_frames
from tmnf.errors import TmnfError
from tmnf.geometry.parts import bulk_of
from tmnf.geometry.points import as_vectors
from tmnf.geometry.transform import Transform
from tmnf.geometry.voxelise import check_point_count, choose_grid, peak_of

MAX_FRAMES = 64
"""A page holds this many frames."""
_SIZE_RATIO = 2
_SIZES_APART = 4
"""Frames share a grid while their sizes are within that ratio, and they lie at most this many sizes apart."""


class Pair(NamedTuple):
    """A pair is a frame and its reference, with their points in voxels."""

    number: int | None
    cloud: Cloud
    reference: Cloud | None
    starts_a_run: bool
    """The frame is the first, or is on another grid than the previous one."""
    peak: int
    """This is the peak that the encoder would choose for the references with this voxel size."""


class Clouds(NamedTuple):
    pairs: Iterator[Pair]
    names: list[list[str]]
    """Each frame has a file's name for each pane."""
    files: list[Path]
    parts: dict[str, int] | None
    """These are the bytes of geometry and of attributes. It is None unless the frames are all of a stream's."""


def open_clouds(
    name: Path,
    reference: Path | None,
    first: int | None,
    count: int | None,
    prior: Path | None,
    threads: int | None,
    geometry_only: bool,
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
    read = functools.lru_cache(2)(read_cloud)

    clouds: Iterator[Cloud] = map(read, files)
    voxel_sizes: Iterable[float | None] = itertools.repeat(None)
    if stream and wanted:
        frames = decode_frames(stream, prior, threads, wanted, geometry_only=geometry_only or not _has_colours(stream))
        clouds = (Cloud(frame.points, frame.attributes) for frame in frames)
        voxel_sizes = [_coded_voxel_size(frame) for frame in stream.frames[wanted.start - stream.numbers.start :]]
    runs = [run for _, run in _with_runs(map(read, references or files), voxel_sizes)]
    # A stream alone would have to be decoded twice to look ahead, so there a run takes the grid of its first frame.
    placed = zip(clouds, runs, strict=True) if runs else _with_runs(clouds, voxel_sizes)

    def pairs() -> Iterator[Pair]:
        previous = None
        for index, (cloud, run) in enumerate(placed):
            grid = run.grid
            peak = max(other.peak for other in runs or [run] if (other.grid.steps == grid.steps).all())
            source = _in_voxels(read(references[index]), grid, geometry_only) if references else None
            number = numbers[index] if numbers else None
            yield Pair(number, _in_voxels(cloud, grid, geometry_only), source, run is not previous, peak)
            previous = run

    panes = [each for each in (references, files or [name] * len(wanted or ())) if each]
    names = [[path.name for path in paths] for paths in zip(*panes, strict=True)]
    parts = _parts(stream, len(data)) if stream and wanted == stream.numbers else None
    return Clouds(pairs(), names, [*(files or [name]), *references], parts)


def _in_voxels(cloud: Cloud, grid: Transform, geometry_only: bool) -> Cloud:
    return Cloud(as_vectors(grid.in_voxels(cloud.points), "points"), {} if geometry_only else cloud.attributes)


def _has_colours(stream: Stream) -> bool:
    """Tell whether the stream has colour or reflectance. No other attribute is drawn."""
    names = {name: np.empty(0) for group in stream.groups for name in attribute_sizes(group)}
    return "colour" in names or any(attribute.has_a_model for attribute in attributes_of(names))


def _parts(stream: Stream, size: int) -> dict[str, int]:
    attributes = sum(part_sizes(group)["attributes"] for group in stream.groups if attribute_sizes(group))
    return {"geometry": size - attributes, "attributes": attributes}


def _is_a_stream(path: Path) -> bool:
    """A stream and a KITTI sweep are both named .bin, so the first bytes decide before the extension does."""
    if not path.exists():
        return not is_cloud(path)
    with path.open("rb") as file:
        start = file.read(6)
    return start[:4] == SIGNATURE[:4] or not (is_cloud(path) or b"ply" in start.lower())


def _coded_voxel_size(frame: CodedFrame) -> float | None:
    """Return the size on which the encoder voxelised the frame's bulk, if it did."""
    coded = frame.slices[0]
    scaling = coded.scaling
    is_lossless = coded.low_bits or coded.remainders or (scaling and (scaling.decimal_flag or scaling.binary32_flag))
    return scaling.voxel_size if scaling and not (is_lossless or coded.pitch or scaling.anisotropic_flag) else None


class _Run:
    """A run is a series of frames that are enough alike in size and place to be drawn on one grid."""

    def __init__(self, bulk: Floats, voxel_size: float | None) -> None:
        self._voxel_size = voxel_size
        self._largest = bulk
        self._boxes = [_box(bulk)]

    def take(self, bulk: Floats, voxel_size: float | None) -> bool:
        """Add a frame if it is like the first, and tell whether it was."""
        first, box = self._boxes[0], _box(bulk)
        smaller, larger = sorted(np.ptp(each, axis=0).max() for each in (first, box))
        is_alike = larger <= _SIZE_RATIO * smaller and np.abs(box - first).max() <= _SIZES_APART * smaller
        if voxel_size != self._voxel_size or not is_alike:
            return False
        self._largest = max(self._largest, bulk, key=len)
        self._boxes.append(box)
        return True

    @functools.cached_property
    def grid(self) -> Transform:
        """This is the grid that the encoder would choose for the largest frame, with room for all."""
        grid = replace(choose_grid(self._largest, self._voxel_size), pitch=(1, 1, 1))
        lowest = np.floor(grid.in_voxels(np.vstack(self._boxes).min(axis=0)) + 0.5)
        return grid.moved(np.minimum(lowest, 0))

    @functools.cached_property
    def peak(self) -> int:
        return peak_of(self.grid, np.vstack(self._boxes))


def _box(points: Floats) -> Floats:
    return np.stack([points.min(axis=0), points.max(axis=0)])


def _with_runs(clouds: Iterable[Cloud], voxel_sizes: Iterable[float | None]) -> Iterator[tuple[Cloud, _Run]]:
    run = None
    for cloud, voxel_size in zip(clouds, voxel_sizes, strict=False):
        bulk = bulk_of(as_vectors(cloud.points, "points"))
        if not (run and run.take(bulk, voxel_size)):
            run = _Run(bulk, voxel_size)
        yield cloud, run
