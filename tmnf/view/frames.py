"""This module prepares what is shown of each frame: the panes of each input, and their measurements."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Bools, Floats
from tmnf.errors import TmnfError
from tmnf.geometry.nearest import nearest_squared
from tmnf.geometry.parts import bulk_of
from tmnf.geometry.points import distinct_rows
from tmnf.parallel import Workers
from tmnf.render.camera import Orbit, Vector
from tmnf.view.cells import MAX_POINTS, Cells, cells_of, coarsening, is_solid
from tmnf.view.colours import Colouring, colour_errors, for_all_rows
from tmnf.view.framing import Spot, first_orbit, is_in_sight, spot_of
from tmnf.view.inputs import Frame
from tmnf.view.legends import Legend, legends_of
from tmnf.view.panes import Pane
from tmnf.view.shading import View, error_codes
from tmnf.view.summary import Measurements, d1_psnr, y_psnr

_LEGEND_QUANTILES: dict[View, float] = {"geometry-error": 0.999, "colour-error": 0.99}
"""Colour errors have a long tail at edges, which would leave all the others pale."""
_SMALLEST_LEGEND = 4
_SURROUNDINGS = 4
"""Points are drawn up to this many of the bulk's sizes from it."""


class Comparison(NamedTuple):
    """A comparison is one input's frame, beside its reference if there is one."""

    panes: list[Pane]
    """The reference's comes first."""
    measurements: Measurements
    worst: dict[View, Spot]
    """Each kind of error that is not zero everywhere has the drawn point at which it is largest."""


class PreparedFrame(NamedTuple):
    """This holds one frame, ready to be drawn."""

    comparisons: list[Comparison]
    legends: dict[View, Legend]
    """The first frame sets these for all."""
    orbit: Orbit
    """This is the previous frame's, unless the frame is on another grid or out of sight."""


class _Cloud(NamedTuple):
    file: str
    points: Floats
    colours: Array | None
    drawn: Bools | slice
    """These rows are near enough to the bulk to be drawn."""

    @property
    def shown(self) -> Floats:
        return self.points[self.drawn]


class _Errors(NamedTuple):
    of_points: dict[View, list[Floats]]
    """For each kind of error, these are the reference's and the input's, in voxels or in levels."""
    d1_mse: float | None = None
    y_mse: float | None = None

    def largest(self, view: View) -> float | None:
        return max((float(each.max()) for each in self.of_points.get(view, ())), default=None)


def prepare_frames(
    frames: Iterable[Frame], peak: float | None, largest_error: float | None, up: str | None, workers: Workers
) -> Iterator[PreparedFrame]:
    legends = colouring = orbit = None
    for frame in frames:
        if not legends:
            found = (Colouring.of(cloud.attributes, (frame.reference or cloud).attributes) for cloud in frame.clouds)
            colouring = next(filter(None, found), None)
        clouds = _clouds_of(frame, colouring)
        groups = (
            [[0, index] for index in range(1, len(clouds))] if frame.reference else [[i] for i in range(len(clouds))]
        )
        errors = [_errors([clouds[index] for index in group], colouring, workers) for group in groups]
        if not legends:
            tops = _legend_tops(errors, [[clouds[index] for index in group] for group in groups])
            if largest_error and frame.reference:
                tops["geometry-error"] = largest_error
            legends = legends_of(colouring, tops)
        if not orbit or frame.starts_a_run or not is_in_sight(clouds[0].shown, orbit):
            orbit = first_orbit(clouds[0].shown, frame.sensor, up)
        cells = _cells_of(clouds, workers)
        comparisons = [
            _comparison(
                frame, [clouds[i] for i in group], [cells[i] for i in group], own, legends, peak or frame.peak, orbit.up
            )
            for group, own in zip(groups, errors, strict=True)
        ]
        yield PreparedFrame(comparisons, legends, orbit)


def _clouds_of(frame: Frame, colouring: Colouring | None) -> list[_Cloud]:
    """Give the reference and the inputs. They keep the points around the first one's bulk, or else around their own."""
    given = [each for each in (frame.reference, *frame.clouds) if each]
    bulk = bulk_of(given[0].points)
    clouds = []
    coloured = colouring.colours(given) if colouring else [None] * len(given)
    for file, cloud, colours in zip(frame.files, given, coloured, strict=True):
        rows = _around(bulk, cloud.points)
        rows = rows if rows.any() else _around(bulk_of(cloud.points), cloud.points)
        clouds.append(_Cloud(file, cloud.points, colours, slice(None) if rows.all() else rows))
    if max(np.abs(cloud.shown).max() for cloud in clouds) > 1 << 30:
        raise TmnfError("the cloud lies too far from its reference to be shown beside it")
    return clouds


def _around(bulk: Floats, points: Floats) -> Bools:
    margin = _SURROUNDINGS * (np.ptp(bulk, axis=0).max() + 1)
    return np.asarray(((points >= bulk.min(axis=0) - margin) & (points <= bulk.max(axis=0) + margin)).all(axis=1))


def _errors(clouds: Sequence[_Cloud], colouring: Colouring | None, workers: Workers) -> _Errors:
    if len(clouds) == 1:
        return _Errors({})
    points = [cloud.points for cloud in clouds]
    distinct = [each[distinct_rows(each)] for each in points]
    squared = workers.map(lambda both: nearest_squared(both[0], both[1], workers.threads), [distinct, distinct[::-1]])
    d1_mse = max(float(each.mean()) for each in squared)
    distances = [for_all_rows(np.sqrt(each), own) for each, own in zip(squared, points, strict=True)]
    if colouring is None or clouds[0].colours is None or clouds[1].colours is None:
        return _Errors({"geometry-error": distances}, d1_mse)
    colour = colour_errors(points, (clouds[0].colours, clouds[1].colours), workers.threads)
    y_mse = colour.y_mse if colouring.attribute.kind == "colour" else None
    return _Errors({"geometry-error": distances, "colour-error": colour.of_points}, d1_mse, y_mse)


def _legend_tops(errors: Sequence[_Errors], groups: Sequence[Sequence[_Cloud]]) -> dict[View, float]:
    """Give each kind of error a power of two that covers nearly all the drawn points of the worst input."""
    tops: dict[View, float] = {}
    for own, clouds in zip(errors, groups, strict=True):
        for view, both in own.of_points.items():
            for values, cloud in zip(both, clouds, strict=True):
                usual = max(float(np.quantile(values[cloud.drawn], _LEGEND_QUANTILES[view])), _SMALLEST_LEGEND)
                tops[view] = max(tops.get(view, 0), 2.0 ** math.ceil(math.log2(usual)))
    return tops


def _cells_of(clouds: Sequence[_Cloud], workers: Workers) -> list[Cells]:
    """Draw a cloud as points unless it is solid. If the first is drawn so, all are, and in its size."""
    shown = [cloud.shown for cloud in clouds]
    solid = workers.map(is_solid, shown)
    in_cubes = [len(points) > MAX_POINTS or (own and solid[0]) for points, own in zip(shown, solid, strict=True)]
    large = [points for points, own in zip(shown, solid, strict=True) if len(points) > MAX_POINTS and not own]
    side = max(workers.map(coarsening, large), default=1)
    cells = [
        cells_of(points, None if colours is None else colours[drawn], side if is_cubes else None, workers)
        for points, (*_, colours, drawn), is_cubes in zip(shown, clouds, in_cubes, strict=True)
    ]
    return [replace(each, radius=cells[0].radius) if each.radius and cells[0].radius else each for each in cells]


def _comparison(
    frame: Frame,
    clouds: Sequence[_Cloud],
    cells: Sequence[Cells],
    errors: _Errors,
    legends: dict[View, Legend],
    peak: float,
    up: Vector,
) -> Comparison:
    codes: dict[View, list[Array]] = {}
    worst = {}
    for view, both in errors.of_points.items():
        if view not in legends or not (top := legends[view].top):
            continue
        drawn = [values[cloud.drawn] for values, cloud in zip(both, clouds, strict=True)]
        codes[view] = [error_codes(own.largest(values) / top) for own, values in zip(cells, drawn, strict=True)]
        side = int(drawn[1].max() >= drawn[0].max())
        if error := float(drawn[side].max()):
            radius = cells[0].radius or cells[0].side / 2
            span = error if view == "geometry-error" else 0
            worst[view] = spot_of(clouds[side].shown, int(drawn[side].argmax()), error, radius, span, up)
    panes = [
        Pane(
            own,
            codes["geometry-error"][index] if codes else np.ones(len(own.positions), np.uint8),
            codes["colour-error"][index] if "colour-error" in codes else None,
        )
        for index, own in enumerate(cells)
    ]
    measurements = Measurements(
        frame=frame.number,
        file=clouds[-1].file,
        points=len(clouds[-1].points),
        reference_file=clouds[0].file if frame.reference else None,
        reference_points=len(clouds[0].points) if frame.reference else None,
        hidden_points=max(len(cloud.points) - len(own.order) for cloud, own in zip(clouds, cells, strict=True)),
        peak=peak if frame.reference else None,
        d1_mse=errors.d1_mse,
        d1_psnr=None if errors.d1_mse is None else d1_psnr([errors.d1_mse], peak),
        largest_error=errors.largest("geometry-error"),
        y_mse=errors.y_mse,
        y_psnr=None if errors.y_mse is None else y_psnr([errors.y_mse]),
        largest_colour_error=errors.largest("colour-error"),
        voxels_per_cell=math.ceil(max(own.side for own in cells)),
    )
    return Comparison(panes, measurements, worst)
