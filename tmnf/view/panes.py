"""A pane shows one cloud with its errors against another. This module draws it on the CPU."""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array
from tmnf.parallel import Workers
from tmnf.render.camera import Camera
from tmnf.render.discs import nearest_discs
from tmnf.render.march import first_hits
from tmnf.render.pictures import as_bytes
from tmnf.view.cells import Cells
from tmnf.view.shading import BACKGROUND, POINT_BRIGHTNESS, VIEWS, View, shades

_CHUNK_ROWS = 16


class Pane(NamedTuple):
    """A pane has a cloud's cells, and the code of the largest error in each."""

    cells: Cells
    errors: Array
    colour_errors: Array | None

    @property
    def views(self) -> list[View]:
        """These are the views that the pane has the values for. In any other it is drawn plain."""
        lacking = {"colour": self.cells.colours is None, "colour-error": self.colour_errors is None}
        return [view for view in VIEWS if not lacking.get(view)]


def render_pane(pane: Pane, camera: Camera, view: View, point_size: float, workers: Workers) -> Array:
    """Draw the pane as rows of red, green and blue bytes."""
    cells = pane.cells
    if view == "colour" and cells.colours is not None:
        colours = cells.colours
    else:
        codes = {"geometry-error": pane.errors, "colour-error": pane.colour_errors}.get(view)
        table = shades(camera.axes, POINT_BRIGHTNESS if cells.radius else 1)
        colours = table[1 if codes is None else codes, cells.normals]
    background = as_bytes(np.array(BACKGROUND))
    if cells.radius:
        rows = nearest_discs(cells.origin + (cells.positions + 0.5) * cells.side, cells.radius, point_size, camera)
        return np.vstack([colours, background])[rows].reshape(camera.height, camera.width, 3)
    grid = cells.grid.filled(np.pad(colours, ((0, 0), (1, 0)), constant_values=1))
    eye = grid.to_grid(camera.position)

    def draw(first: int) -> Array:
        hits = first_hits(grid.indirection, grid.atlas, eye, camera.directions(slice(first, first + _CHUNK_ROWS)))
        return np.where(hits[:, :1], hits[:, 1:], background)

    return np.concatenate(workers.map(draw, range(0, camera.height, _CHUNK_ROWS))).reshape(camera.height, -1, 3)
