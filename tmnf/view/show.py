"""This module turns a user's files into a page and a still picture."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tmnf.baked.reading import is_baked, is_field, read_baked
from tmnf.cloud.formats import is_cloud
from tmnf.errors import CloudError, TmnfError
from tmnf.files import atomic_write, check_outputs
from tmnf.parallel import Workers, start_workers
from tmnf.progress import Progress, silent
from tmnf.render.camera import Camera, Orbit
from tmnf.render.pictures import write_png
from tmnf.view.frames import prepare_frames
from tmnf.view.inputs import open_inputs
from tmnf.view.packing import Packed, packed_frame, packed_scene
from tmnf.view.page import Description, Notes, cloud_table, scene_table, write_page
from tmnf.view.shading import BACKGROUND, View
from tmnf.view.still import still_of
from tmnf.view.summary import Summary

_ONLY_FOR_CLOUDS = ("reference", "first_frame", "frames", "prior", "peak", "max_error", "view", "up", "point_size")
_OTHER_SUFFIXES = (".tmnf", ".tmns", ".field")
"""An output may be named neither like a cloud nor like these files, since it could replace one by mistake."""


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """A request holds the options of tmnf-view."""

    input: Path
    others: Sequence[Path] = ()
    """These are further decoded clouds of the same source."""
    reference: Path | None = None
    output: Path | None = None
    png: Path | None = None
    first_frame: int | None = None
    frames: int | None = None
    prior: Path | None = None
    peak: float | None = None
    max_error: float | None = None
    view: View | None = None
    point_size: float | None = None
    up: str | None = None
    azimuth: float = 0.0
    elevation: float | None = None
    zoom: float = 1.0
    size: tuple[int, int] = (600, 800)
    threads: int | None = None

    @property
    def inputs(self) -> list[Path]:
        return [self.input, *self.others]

    @property
    def first_view(self) -> View | None:
        """This is the view that the options ask for. Whoever sets the top of its legend wants the geometry error."""
        return self.view or ("geometry-error" if self.max_error and self.reference else None)

    def turned(self, orbit: Orbit) -> Orbit:
        """Apply the angles to a scene's or cloud's own orbit."""
        elevation = orbit.elevation if self.elevation is None else self.elevation
        return replace(orbit, azimuth=self.azimuth, elevation=elevation)

    def camera(self, orbit: Orbit) -> Camera:
        """Give the camera of the still."""
        return replace(self.turned(orbit), distance=orbit.distance / self.zoom).camera(*self.size)


class SceneSummary(msgspec.Struct, frozen=True):
    """This summary gives the size of a baked scene."""

    bytes: int
    voxels: int
    blocks: int

    def caption(self, _: int) -> str:
        return f"{self.voxels:,} voxels in {self.blocks:,} blocks, {self.bytes:,} bytes"


def show(request: Request, progress: Progress = silent) -> Summary | SceneSummary:
    for path in filter(Path.is_file, [*request.inputs, *filter(None, [request.reference])]):
        if is_field(path):
            raise TmnfError(f"{path}: this is a field; bake it first, with tmnf-nerf bake FIELD -o scene.tmns")
        if is_baked(path) and (request.others or path != request.input):
            raise TmnfError(f"{path}: a baked scene is shown alone; tmnf-nerf export makes a cloud to compare")
    with start_workers(request.threads) as workers:
        if request.input.is_file() and is_baked(request.input):
            return _show_scene(request, workers)
        try:
            return _show_clouds(request, workers, progress)
        except CloudError as error:
            raise TmnfError(f"{request.input}: {error}") from error


def _check_outputs(request: Request, inputs: Sequence[Path | None]) -> None:
    check_outputs([request.output, request.png], inputs)
    for option, kind, path in (("-o", "a web page", request.output), ("--png", "a picture", request.png)):
        if path and (is_cloud(path) or path.suffix.lower() in _OTHER_SUFFIXES):
            raise TmnfError(f"{path}: {option} writes {kind}, not a {path.suffix} file; tmnf-dec writes decoded clouds")


def _show_scene(request: Request, workers: Workers) -> SceneSummary:
    if given := [name for name in _ONLY_FOR_CLOUDS if getattr(request, name) not in (None, "plain")]:
        raise TmnfError(f"--{given[0].replace('_', '-')} is for clouds, and {request.input} is a baked scene")
    _check_outputs(request, [request.input])
    scene = read_baked(request.input, request.threads)
    summary = SceneSummary(request.input.stat().st_size, len(scene.voxels), len(scene.grid.atlas))
    if request.png:
        write_png(request.png, scene.render(request.camera(scene.parameters.orbit), workers))
    if request.output:
        description = Description(
            names=[request.input.name],
            notes=[[Notes(summary.caption(0), [""])]],
            orbits=[request.turned(scene.parameters.orbit)],
            zoom=request.zoom,
            background=scene.parameters.background,
            table=scene_table(scene),
        )
        with atomic_write(request.output) as file:
            write_page(file, request.input.name, True, [packed_scene(scene.grid)], lambda: description)
    return summary


def _show_clouds(request: Request, workers: Workers, progress: Progress) -> Summary:
    if request.view in ("geometry-error", "colour-error") and not request.reference:
        raise TmnfError(f"--view {request.view} needs a --reference")
    count = request.frames or (None if request.output else 1)
    geometry_only = not request.output and request.first_view in ("geometry-error", "plain")
    given = open_inputs(
        request.inputs, request.reference, request.first_frame, count, request.prior, request.threads, geometry_only
    )
    _check_outputs(request, [*given.files, request.prior])
    frames = prepare_frames(given.frames, request.peak, request.max_error, request.up, workers)
    first = next(frames)
    view = request.first_view or next(iter(first.legends))
    if view not in first.legends:
        lacking = request.reference if "colour" in first.legends else request.input
        raise TmnfError(f"--view {view} needs colour or reflectance, and {lacking} has none to draw")
    point_size = request.point_size or 1.0
    orbits = []
    measurements = []
    worst = []
    radii: list[float | None] = []

    def packed() -> Iterator[Packed]:
        for index, frame in enumerate(itertools.chain([first], frames)):
            if given.frame_count > 1:
                progress("frames", index / given.frame_count)
            orbits.append(request.turned(frame.orbit))
            measurements.append([each.measurements for each in frame.comparisons])
            worst.append([each.worst for each in frame.comparisons])
            radii.extend(pane.cells.radius for each in frame.comparisons for pane in each.panes)
            yield packed_frame(frame, workers)

    def summaries() -> list[Summary]:
        by_input = zip(*measurements or [[each.measurements for each in first.comparisons]], strict=True)
        return [
            Summary.of(name, list(own), parts if len(own) == given.frame_count else None)
            for name, own, parts in zip(given.names, by_input, given.parts, strict=True)
        ]

    def describe() -> Description:
        inputs = summaries()
        return Description(
            names=given.names,
            notes=[
                [Notes(each.caption(index), each.labels(index), own) for each, own in zip(inputs, spots, strict=True)]
                for index, spots in enumerate(worst)
            ],
            orbits=orbits,
            zoom=request.zoom,
            background=BACKGROUND,
            table=cloud_table(),
            legends=list(first.legends.values()),
            view=view,
            point_size=point_size if any(radii) else None,
        )

    if request.output:
        title = request.reference.name if request.reference and request.others else ", ".join(given.names)
        with atomic_write(request.output) as file:
            write_page(file, title, False, packed(), describe)
    if request.png:
        write_png(request.png, still_of(first, summaries(), request.camera(first.orbit), view, point_size, workers))
    summary, *others = summaries()
    return replace(summary, others=others)
