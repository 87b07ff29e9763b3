"""This module turns a user's files into a page and a still picture."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tmnf.baked.reading import is_baked, read_baked
from tmnf.errors import BitstreamError, CloudError, TmnfError
from tmnf.files import atomic_write, check_outputs
from tmnf.parallel import Workers, start_workers
from tmnf.progress import Progress, silent
from tmnf.render.blocks import BlockGrid
from tmnf.render.camera import Orbit
from tmnf.render.pictures import write_png
from tmnf.view import clouds
from tmnf.view.frames import PreparedFrame, prepare_frames
from tmnf.view.inputs import open_clouds
from tmnf.view.page import Description, cloud_table, scene_table, write_page
from tmnf.view.still import still_of
from tmnf.view.summary import Summary

_ONLY_FOR_CLOUDS = ("reference", "first_frame", "frames", "prior", "peak", "max_error", "view", "up")


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """A request holds the options of tmnf-view."""

    input: Path
    reference: Path | None = None
    output: Path | None = None
    png: Path | None = None
    first_frame: int | None = None
    frames: int | None = None
    prior: Path | None = None
    peak: float | None = None
    max_error: float | None = None
    view: clouds.View | None = None
    up: str | None = None
    azimuth: float = 0.0
    elevation: float | None = None
    zoom: float = 1.0
    size: tuple[int, int] = (600, 800)
    threads: int | None = None

    @property
    def first_view(self) -> clouds.View | None:
        """This is the view that the options ask for. Whoever sets the top of its legend wants the geometry error."""
        return self.view or ("geometry-error" if self.max_error and self.reference else None)

    def turned(self, orbit: Orbit) -> Orbit:
        """Apply the camera options to a scene's or cloud's own orbit."""
        elevation = orbit.elevation if self.elevation is None else self.elevation
        return replace(orbit, azimuth=self.azimuth, elevation=elevation, distance=orbit.distance / self.zoom)


class SceneSummary(msgspec.Struct, frozen=True):
    """This summary gives the size of a baked scene."""

    bytes: int
    voxels: int
    blocks: int

    def caption(self, _: int) -> str:
        return f"{self.voxels:,} voxels in {self.blocks:,} blocks, {self.bytes:,} bytes"


def show(request: Request, progress: Progress = silent) -> Summary | SceneSummary:
    with start_workers(request.threads) as workers:
        if request.input.is_file() and is_baked(request.input):
            return _show_scene(request, workers)
        try:
            return _show_clouds(request, workers, progress)
        except (BitstreamError, CloudError) as error:
            raise TmnfError(f"{request.input}: {error}") from error


def _show_scene(request: Request, workers: Workers) -> SceneSummary:
    if given := [name for name in _ONLY_FOR_CLOUDS if getattr(request, name) not in (None, "plain")]:
        raise TmnfError(f"--{given[0].replace('_', '-')} is for clouds, and {request.input} is a baked scene")
    check_outputs([request.output, request.png], [request.input])
    scene = read_baked(request.input, request.threads)
    summary = SceneSummary(request.input.stat().st_size, len(scene.voxels), len(scene.grid.atlas))
    orbit = request.turned(scene.parameters.orbit)
    background = scene.parameters.background
    if request.png:
        write_png(request.png, scene.render(orbit.camera(*request.size), workers))
    if request.output:
        description = Description(
            orbits=[orbit],
            background=background,
            captions=[summary.caption(0)],
            labels=[[""]],
            table=scene_table(scene),
        )
        with atomic_write(request.output) as file:
            write_page(file, request.input.name, True, [[scene.grid]], lambda: description, workers)
    return summary


def _show_clouds(request: Request, workers: Workers, progress: Progress) -> Summary:
    if request.view in ("geometry-error", "colour-error") and not request.reference:
        raise TmnfError(f"--view {request.view} needs a --reference")
    count = request.frames or (None if request.output else 1)
    geometry_only = not request.output and request.first_view in ("geometry-error", "plain")
    given = open_clouds(
        request.input, request.reference, request.first_frame, count, request.prior, request.threads, geometry_only
    )
    check_outputs([request.output, request.png], [*given.files, request.prior])
    frames = prepare_frames(given.pairs, request.peak, request.max_error, request.up, workers)
    first: PreparedFrame = next(frames)
    view = request.first_view or next(iter(first.legends))
    if view not in first.legends:
        lacking = request.reference if "colour" in first.legends else request.input
        raise TmnfError(f"--view {view} needs colour or reflectance, and {lacking} has none to draw")
    orbits = []
    measurements = []
    names = given.names

    def grids() -> Iterator[list[BlockGrid]]:
        for index, frame in enumerate(itertools.chain([first], frames)):
            if len(names) > 1:
                progress("frames", index / len(names))
            measurements.append(frame.measurements)
            orbits.append(request.turned(frame.orbit))
            yield frame.grids

    def describe() -> Description:
        summary = Summary.of(measurements, given.parts)
        return Description(
            orbits=orbits,
            background=clouds.BACKGROUND,
            captions=[summary.caption(index) for index in range(len(measurements))],
            labels=[summary.labels(index, each) for index, each in enumerate(names)],
            table=cloud_table(),
            legends=list(first.legends.values()),
            view=view,
        )

    if request.output:
        with atomic_write(request.output) as file:
            write_page(file, request.input.name, False, grids(), describe, workers)
        summary = Summary.of(measurements, given.parts)
    else:
        summary = Summary.of([first.measurements], given.parts if len(names) == 1 else None)
    if request.png:
        lines = [*summary.labels(0, names[0]), summary.caption(0)]
        write_png(request.png, still_of(first, request.turned(first.orbit), request.size, view, lines, workers))
    return summary
