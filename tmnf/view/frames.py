"""This module prepares what is shown of each frame: a grid for each pane, and the frame's measurements."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Bools, Floats
from tmnf.errors import TmnfError
from tmnf.geometry.nearest import nearest_squared
from tmnf.geometry.parts import bulk_of
from tmnf.geometry.points import distinct_rows
from tmnf.parallel import Workers
from tmnf.render.blocks import BlockGrid
from tmnf.render.camera import Orbit, vector
from tmnf.view.clouds import Pane, View, cloud_grid, coarsening
from tmnf.view.colours import Colouring, colour_errors, for_all_rows
from tmnf.view.inputs import Pair
from tmnf.view.legends import Legend, legends_of
from tmnf.view.summary import Measurements, d1_psnr, y_psnr

_FIELD_OF_VIEW = 30.0
_FLAT_RATIO = 0.2
_LEGEND_QUANTILE = 0.999
_COLOUR_LEGEND_QUANTILE = 0.99
"""Colour errors have a long tail at edges, which would leave all the others pale."""
_SMALLEST_LEGEND = 4
_SURROUNDINGS = 4
"""Points are drawn up to this many of the bulk's sizes from it. To take in further ones would shrink it to a dot."""


class PreparedFrame(NamedTuple):
    """This holds one frame, ready to be drawn."""

    grids: list[BlockGrid]
    """There is a grid for each pane, and the reference's comes first."""
    measurements: Measurements
    legends: dict[View, Legend]
    """The first frame sets these for all."""
    orbit: Orbit
    """This is the previous frame's, unless the frame is on another grid or out of sight."""


def prepare_frames(
    pairs: Iterable[Pair], peak: float | None, largest_error: float | None, up: str | None, workers: Workers
) -> Iterator[PreparedFrame]:
    legends = colouring = largest_colour_error = orbit = None
    for pair in pairs:
        if not legends:
            colouring = Colouring.of(pair.cloud.attributes, (pair.reference or pair.cloud).attributes)
        panes, d1_mse, y_mse = _compared(pair, colouring, workers)
        drawn = _drawn_rows([pane.points for pane in panes])
        panes = [pane.at(rows) for pane, rows in zip(panes, drawn, strict=True)]
        if max(np.abs(pane.points).max() for pane in panes) > 1 << 30:
            raise TmnfError("the cloud lies too far from its reference to be shown beside it")
        if not legends:
            largest_error = largest_error or _legend_top([pane.errors for pane in panes], _LEGEND_QUANTILE)
            largest_colour_error = _legend_top([pane.colour_errors for pane in panes], _COLOUR_LEGEND_QUANTILE)
            legends = legends_of(colouring, largest_error if pair.reference else None, largest_colour_error)
        if not orbit or pair.starts_a_run or not _is_in_sight(panes[0].points, orbit):
            orbit = _orbit(panes[0].points, up)
        factor = max(workers.map(coarsening, [pane.points for pane in panes]))
        grids = [cloud_grid(_in_legends(pane, largest_error, largest_colour_error), factor, workers) for pane in panes]
        own_peak = peak or pair.peak
        measurements = Measurements(
            frame=pair.number,
            points=len(pair.cloud.points),
            reference_points=len(pair.reference.points) if pair.reference else None,
            hidden_points=max(int(np.count_nonzero(~rows)) for rows in drawn),
            peak=own_peak if pair.reference else None,
            d1_mse=d1_mse,
            d1_psnr=None if d1_mse is None else d1_psnr([d1_mse], own_peak),
            y_mse=y_mse,
            y_psnr=None if y_mse is None else y_psnr([y_mse]),
            voxels_per_cell=factor,
        )
        yield PreparedFrame(grids, measurements, legends, orbit)


def _compared(
    pair: Pair, colouring: Colouring | None, workers: Workers
) -> tuple[list[Pane], float | None, float | None]:
    """Return the panes, with their errors in voxels and in levels, and the mean squared errors of D1 and of luma."""
    clouds = [each for each in (pair.reference, pair.cloud) if each]
    points = [cloud.points for cloud in clouds]
    colours = colouring.colours(clouds) if colouring else [None] * len(clouds)
    if not pair.reference:
        return [Pane(points[0], np.zeros(len(points[0])), colours[0])], None, None
    distinct = [each[distinct_rows(each)] for each in points]
    squared = workers.map(lambda both: nearest_squared(both[0], both[1], workers.threads), [distinct, distinct[::-1]])
    d1_mse = max(float(each.mean()) for each in squared)
    panes = [Pane(points[i], for_all_rows(np.sqrt(squared[i]), points[i]), colours[i]) for i in range(2)]
    if colouring is None or colours[0] is None or colours[1] is None:
        return panes, d1_mse, None
    errors = colour_errors(points, (colours[0], colours[1]), workers.threads)
    panes = [pane._replace(colour_errors=each) for pane, each in zip(panes, errors.of_points, strict=True)]
    return panes, d1_mse, errors.y_mse if colouring.attribute.kind == "colour" else None


def _drawn_rows(clouds: Sequence[Floats]) -> list[Bools]:
    """Mark the points around the first cloud's bulk. A cloud that has none there keeps those around its own."""
    bulk = bulk_of(clouds[0])
    marks = [_around(bulk, points) for points in clouds]
    return [rows if rows.any() else _around(bulk_of(own), own) for rows, own in zip(marks, clouds, strict=True)]


def _around(bulk: Floats, points: Floats) -> Bools:
    margin = _SURROUNDINGS * (np.ptp(bulk, axis=0).max() + 1)
    return np.asarray(((points >= bulk.min(axis=0) - margin) & (points <= bulk.max(axis=0) + margin)).all(axis=1))


def _legend_top(errors: Sequence[Floats | None], quantile: float) -> float | None:
    usual = [float(np.quantile(each, quantile)) for each in errors if each is not None]
    return 2.0 ** math.ceil(math.log2(max(*usual, _SMALLEST_LEGEND))) if usual else None


def _in_legends(pane: Pane, largest_error: float | None, largest_colour_error: float | None) -> Pane:
    """Turn the errors into fractions of their legends. An error without a legend is never drawn."""
    colour = None if pane.colour_errors is None else pane.colour_errors / (largest_colour_error or 1)
    return pane._replace(errors=pane.errors / (largest_error or 1), colour_errors=colour)


def _is_in_sight(points: Floats, orbit: Orbit) -> bool:
    radius = orbit.distance * math.sin(math.radians(orbit.field_of_view / 2))
    return bool(np.square(points - orbit.target).sum(axis=1).min() < radius**2)


def _orbit(points: Floats, up: str | None) -> Orbit:
    """Choose the first camera. y is up, as in 8iVFB, but a cloud as flat as a street is seen obliquely from above."""
    low, high = points.min(axis=0), points.max(axis=0)
    thinnest, second, _ = np.sort(high - low)
    flat = thinnest < _FLAT_RATIO * second
    axes = np.eye(3)
    axis = "xyz".index(up) if up else int(np.argmin(high - low)) if flat else 1
    middle = (low + high) / 2
    radius = math.sqrt(np.square(points - middle).sum(axis=1).max()) + 1
    distance = radius / math.sin(math.radians(_FIELD_OF_VIEW / 2))
    front = (axes[2], axes[2], -axes[1])[axis]
    return Orbit(
        vector(middle), distance, vector(axes[axis]), vector(front), 0.0, 40.0 if flat else 0.0, _FIELD_OF_VIEW
    )
