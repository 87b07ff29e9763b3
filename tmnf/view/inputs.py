"""This module reads the frames that a viewer is given: streams or cloud files, and their references."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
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
from tmnf.errors import BitstreamError, TmnfError
from tmnf.geometry.parts import bulk_of
from tmnf.geometry.points import as_vectors
from tmnf.geometry.transform import Transform
from tmnf.geometry.voxelise import check_point_count, choose_grid, peak_of

MAX_FRAMES = 64
"""A page holds this many frames, counting those of each input."""
_SIZE_RATIO = 2
_SIZES_APART = 4
"""Frames share a grid while their sizes are within that ratio, and they lie at most this many sizes apart."""


class Frame(NamedTuple):
    """A frame has a cloud from each input, and their reference. All points are in the voxels of one grid."""

    number: int | None
    clouds: list[Cloud]
    reference: Cloud | None
    files: list[str]
    """These name the reference's file, if there is one, and then each cloud's."""
    sensor: Floats
    """This is the origin of the files' own coordinates, where a scanner usually stood."""
    starts_a_run: bool
    """The frame is the first, or is on another grid than the previous one."""
    peak: int
    """This is the peak that the encoder would choose for the references with this voxel size."""


class Inputs(NamedTuple):
    frames: Iterator[Frame]
    frame_count: int
    names: list[str]
    """Each input has a name that tells it from the others."""
    files: list[Path]
    parts: list[dict[str, int] | None]
    """These are each input's bytes of geometry and of attributes, or None unless the frames are all of a stream's."""


def open_inputs(
    names: Sequence[Path],
    reference: Path | None,
    first: int | None,
    count: int | None,
    prior: Path | None,
    threads: int | None,
    geometry_only: bool,
) -> Inputs:
    """Open the inputs. The first stream among them sets the frames and the grid, so that all are measured alike."""
    streams = {name: _Coded.of(name, first, count) for name in names if _is_a_stream(name)}
    lead = next(iter(streams.values()), None)
    numbered = [each for each in streams.values() if each.stream.is_numbered]
    numbers = numbered[0].wanted if numbered else None if lead else frame_numbers(first, count or 1)
    count = len(numbers or [0])
    for each in streams.values():
        if len(each.wanted) != count or (each.stream.is_numbered and each.wanted != numbers):
            raise TmnfError(
                f"{each.path} and {numbered[0].path} hold different frames; choose with --first-frame and --frames"
            )
    if count * len(names) > MAX_FRAMES:
        total = f"{count} of each of {len(names)} inputs" if len(names) > 1 else count
        raise TmnfError(f"a page holds {MAX_FRAMES} frames, not {total}; choose with --first-frame and --frames")
    files = [[name] * count if name in streams else frame_paths(name, numbers) for name in names]
    references = frame_paths(reference, numbers) if reference else []
    for path in {*itertools.chain(*files, references)} - streams.keys():
        check_point_count(count_points(path) or 0)
    read = functools.lru_cache(2)(read_cloud)

    decoded = [
        streams[name].clouds(prior, threads, geometry_only) if name in streams else map(read, paths)
        for name, paths in zip(names, files, strict=True)
    ]
    voxel_sizes = lead.voxel_sizes if lead else [None] * count
    runs = [run for _, run in _with_runs(([read(path)] for path in references or files[0] * (not lead)), voxel_sizes)]
    rows = zip(*decoded, strict=True)
    # A stream alone would have to be decoded twice to look ahead, so there a run takes the grid of its first frame.
    placed = zip(rows, runs, strict=True) if runs else _with_runs(rows, voxel_sizes)

    def frames() -> Iterator[Frame]:
        previous = None
        for index, (clouds, run) in enumerate(placed):
            grid = run.grid
            yield Frame(
                number=numbers[index] if numbers else None,
                clouds=[_in_voxels(cloud, grid, geometry_only) for cloud in clouds],
                reference=_in_voxels(read(references[index]), grid, geometry_only) if references else None,
                files=_short_names([paths[index] for paths in (references, *files) if paths]),
                sensor=grid.in_voxels(np.zeros(3)),
                starts_a_run=run is not previous,
                peak=max(other.peak for other in runs or [run] if (other.grid.steps == grid.steps).all()),
            )
            previous = run

    parts = [streams[name].parts if name in streams else None for name in names]
    return Inputs(frames(), count, _short_names(names), [*itertools.chain(*files, references)], parts)


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Give each file's name, with as many of its folders as tell it from the others."""

    def short(path: Path) -> str:
        others = [other.parts for other in paths if other != path]
        depths = (n for n in range(1, len(path.parts)) if all(parts[-n:] != path.parts[-n:] for parts in others))
        return str(Path(*path.parts[-next(depths, 0) :]))

    return list(map(short, paths))


class _Coded(NamedTuple):
    """This is a stream, with the numbers of its frames that are shown."""

    path: Path
    size: int
    stream: Stream
    wanted: range

    @classmethod
    def of(cls, path: Path, first: int | None, count: int | None) -> _Coded:
        with _naming(path):
            stream = parse_stream(data := path.read_bytes())
            return cls(path, len(data), stream, stream.select(first, count))

    def clouds(self, prior: Path | None, threads: int | None, geometry_only: bool) -> Iterator[Cloud]:
        geometry_only = geometry_only or not _has_colours(self.stream)
        with _naming(self.path):
            for frame in decode_frames(self.stream, prior, threads, self.wanted, geometry_only=geometry_only):
                yield Cloud(frame.points, frame.attributes)

    @property
    def voxel_sizes(self) -> list[float | None]:
        return list(map(_coded_voxel_size, self.stream.frames[self.wanted.start - self.stream.numbers.start :]))

    @property
    def parts(self) -> dict[str, int] | None:
        if self.wanted != self.stream.numbers:
            return None
        attributes = sum(part_sizes(group)["attributes"] for group in self.stream.groups if attribute_sizes(group))
        return {"geometry": self.size - attributes, "attributes": attributes}


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except BitstreamError as error:
        raise TmnfError(f"{path}: {error}") from error


def _in_voxels(cloud: Cloud, grid: Transform, geometry_only: bool) -> Cloud:
    return Cloud(as_vectors(grid.in_voxels(cloud.points), "points"), {} if geometry_only else cloud.attributes)


def _has_colours(stream: Stream) -> bool:
    """Tell whether the stream has colour or reflectance. No other attribute is drawn."""
    names = {name: np.empty(0) for group in stream.groups for name in attribute_sizes(group)}
    return "colour" in names or any(attribute.has_a_model for attribute in attributes_of(names))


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


def _with_runs(
    rows: Iterable[Sequence[Cloud]], voxel_sizes: Iterable[float | None]
) -> Iterator[tuple[Sequence[Cloud], _Run]]:
    """Give each frame's clouds the run of the first of them."""
    run = None
    for clouds, voxel_size in zip(rows, voxel_sizes, strict=False):
        bulk = bulk_of(as_vectors(clouds[0].points, "points"))
        if not (run and run.take(bulk, voxel_size)):
            run = _Run(bulk, voxel_size)
        yield clouds, run
