"""This module draws a point cloud as a block-sparse grid.

A voxel holds the code of its geometry error and a normal's index. If the cloud has colours, it also holds red, green,
blue and the code of their error.
"""

import functools
import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from tmnf.arrays import Array, Bools, Floats, Ints, chunks
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid, Window
from tmnf.parallel import Workers
from tmnf.render.blocks import BLOCK_LOG2, BlockGrid, index_grid
from tmnf.render.camera import Camera, unit
from tmnf.render.march import first_hits
from tmnf.render.pictures import as_bytes

View = Literal["colour", "geometry-error", "colour-error", "plain"]
VIEWS: tuple[View, ...] = get_args(View)
GEOMETRY_CHANNELS = 2
BACKGROUND = (1.0, 1.0, 1.0)
LIGHT = tuple(unit(np.array([-0.35, 0.45, 0.82])).tolist())
"""This is the direction to the light, which moves with the camera, as right, up and back."""
AMBIENT = 0.22
_PALETTE_STOPS = ((0.84, 0.84, 0.84), (0.93, 0.85, 0.55), (0.98, 0.55, 0.15), (0.85, 0.1, 0.15), (0.4, 0.0, 0.5))
_MAX_CELLS_PER_SIDE = 2048
_MAX_BLOCKS = 200_000
_ALWAYS_VISIBLE = 512
"""Beyond this many cells a side, a cell is smaller than a pixel and shows only as part of a surface."""
_MIN_CELLS_PER_BLOCK = 12
"""A cloud with fewer cells in its average block is not dense enough to form a surface."""
_NORMAL_WINDOW = Window(12)
_CHUNK_ROWS = 16


@functools.cache
def palette() -> Floats:
    """Give the colour of each code. 0 is an empty voxel, 1 has no error, and 255 has the legend's largest or more."""
    stop_codes = np.linspace(1, 255, len(_PALETTE_STOPS))
    return np.column_stack([np.interp(np.arange(256), stop_codes, channel) for channel in np.transpose(_PALETTE_STOPS)])


@functools.cache
def normals() -> Floats:
    """Give 256 directions on a golden spiral over half the sphere, since a normal's sign does not matter."""
    heights = 1 - np.arange(256) / 255.5
    angles = np.arange(256) * math.pi * (3 - math.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


def coarsening(points: Floats) -> int:
    """Give the side of a drawn cell in voxels: the least power of two at which the cloud fits and can be seen."""
    extent = float(np.ptp(points, axis=0).max())
    factor = 1 << max(math.ceil(math.log2((extent + 2) / _MAX_CELLS_PER_SIDE)), 0)
    cells = morton.nodes_of(((points - points.min(axis=0)) / factor + 0.5).astype(np.int32))
    while (blocks := len(morton.ancestors(cells, BLOCK_LOG2))) > _MAX_BLOCKS or (
        extent > factor * _ALWAYS_VISIBLE and len(cells) < _MIN_CELLS_PER_BLOCK * blocks
    ):
        factor = 2 * factor
        cells = morton.ancestors(cells)
    return factor


class Pane(NamedTuple):
    """A pane has points in voxels, and a row of what is drawn for each. Errors are fractions of a legend's range."""

    points: Floats
    errors: Floats
    colours: Array | None = None
    colour_errors: Floats | None = None

    def at(self, rows: Bools) -> "Pane":
        return self if rows.all() else Pane._make(each if each is None else each[rows] for each in self)


def cloud_grid(pane: Pane, factor: int, workers: Workers) -> BlockGrid:
    """Build a cloud's grid, in which a cell shows the largest error and the mean colour of its points."""
    cells = np.floor((pane.points + 0.5) / factor)
    low = cells.min(axis=0)
    keys = morton.to_keys((cells - low).astype(np.int32))
    order = np.argsort(keys)
    starts = np.flatnonzero(morton.run_starts(keys[order]))
    keys = keys[order[starts]]

    def codes(errors: Floats) -> Array:
        return np.asarray(1 + np.rint(254 * np.maximum.reduceat(errors[order], starts).clip(0, 1)))

    channels = [codes(pane.errors), _normal_indices(keys, workers)]
    if pane.colours is not None:
        sums = np.add.reduceat(pane.colours[order], starts, dtype=np.int64)
        channels.append(np.rint(sums / np.diff(starts, append=len(order))[:, None]))
        channels.append(codes(np.zeros(len(order)) if pane.colour_errors is None else pane.colour_errors))
    values = np.column_stack([channel.astype(np.uint8) for channel in channels])
    return index_grid(morton.to_points(keys), low * factor - 0.5, factor, False).filled(values)


def _normal_indices(keys: Ints, workers: Workers) -> Ints:
    """Give, for each voxel, the index of the one of `normals` along which its neighbours vary least."""
    grid = Grid(keys.astype(np.int64))
    offsets = _NORMAL_WINDOW.offsets
    i, j = np.triu_indices(3)
    moments = np.column_stack([np.ones(len(offsets)), offsets, offsets[:, i] * offsets[:, j]]).astype(np.float32)
    along = (normals()[:, i] * normals()[:, j] * np.where(i == j, 1, 2)).T.astype(np.float32)

    def numbers(rows: Ints) -> Ints:
        sums = grid.occupied(rows, _NORMAL_WINDOW).astype(np.float32) @ moments
        variances: Floats = (sums[:, 4:] - sums[:, 1 + i] * sums[:, 1 + j] / sums[:, :1]) @ along
        return np.asarray(variances.argmin(axis=1))

    return np.concatenate(workers.map(numbers, chunks(len(grid))))


def render_cloud(grid: BlockGrid, camera: Camera, view: View, workers: Workers) -> Array:
    """Draw the cloud as rows of red, green and blue bytes. One that lacks the colours for this view is drawn plain."""
    if grid.atlas.shape[-1] == GEOMETRY_CHANNELS and view != "geometry-error":
        view = "plain"
    lit = AMBIENT + (1 - AMBIENT) * np.abs(normals() @ (camera.axes @ LIGHT))
    shaded = as_bytes((palette()[[1] * 256] if view == "plain" else palette())[:, None] * lit[:, None])
    background = as_bytes(np.array(BACKGROUND))
    eye = grid.to_grid(camera.position)

    def draw(first: int) -> Array:
        hits = first_hits(grid.indirection, grid.atlas, eye, camera.directions(slice(first, first + _CHUNK_ROWS)))
        codes = hits[:, -1 if view == "colour-error" else 0]
        colours = hits[:, GEOMETRY_CHANNELS:-1] if view == "colour" else shaded[codes, hits[:, 1]]
        return np.where(hits[:, :1], colours, background)

    rows = workers.map(draw, range(0, camera.height, _CHUNK_ROWS))
    return np.concatenate(rows).reshape(camera.height, camera.width, 3)
