"""This module packs what a page draws of a frame, in forms that deflate well. `unpacking.js` undoes it."""

import base64
import math
import zlib
from typing import Any

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.parallel import Workers
from tmnf.render.blocks import BlockGrid
from tmnf.view.cells import Cells
from tmnf.view.frames import PreparedFrame
from tmnf.view.panes import Pane

Packed = dict[str, Any]


def packed_scene(grid: BlockGrid) -> Packed:
    layout, atlas = _laid_out(grid)
    halves = [_deflated(half) for half in np.split(atlas, 2, axis=-1)]
    return {"clouds": [layout | {"atlases": halves}], "comparisons": [[{"cloud": 0}]]}


def packed_frame(frame: PreparedFrame, workers: Workers) -> Packed:
    """Pack each cloud once, and the errors of each pane. The comparisons share their reference's cells."""
    clouds = list(dict.fromkeys(pane.cells for comparison in frame.comparisons for pane in comparison.panes))
    packed, orders = zip(*workers.map(_packed_cells, clouds), strict=True)

    def packed_pane(pane: Pane) -> Packed:
        index = clouds.index(pane.cells)
        planes = [codes[orders[index]] for codes in (pane.errors, pane.colour_errors) if codes is not None]
        return {"cloud": index, "errors": _deflated(np.stack(planes)), "views": pane.views}

    return {"clouds": packed, "comparisons": [workers.map(packed_pane, each.panes) for each in frame.comparisons]}


def _packed_cells(cells: Cells) -> tuple[Packed, Ints]:
    """Pack the cells, and give the order in which the page has them."""
    count = len(cells.positions)
    if cells.radius:
        order = np.arange(count)
        steps = np.diff(cells.positions, axis=0, prepend=0).astype("<i4", order="C").view(np.uint8)
        place = {"origin": cells.origin.tolist(), "cell": cells.side, "steps": _deflated(steps.T)}
    else:
        layout, rows = _laid_out(cells.grid._replace(atlas=(cells.grid.atlas[..., None] + 1) % (count + 1)))
        order = rows[rows > 0] - 1
        place = layout | {"occupied": _deflated(np.packbits(rows > 0, bitorder="little"))}
    planes = cells.normals[None, order]
    if cells.colours is not None:
        # The planes are red less green, green, and blue less green, each as differences modulo 256.
        colours = cells.colours[order].T
        colours[[0, 2]] -= colours[1]
        planes = np.vstack([planes, np.diff(colours, prepend=np.uint8(0))])
    return place | {"count": count, "radius": cells.radius, "surface": _deflated(planes)}, order


def _laid_out(grid: BlockGrid) -> tuple[Packed, Array]:
    """Lay the atlas's blocks out in three dimensions, padded with zeros."""
    count, side, *_, channels = grid.atlas.shape
    across = math.ceil(count ** (1 / 3))
    layers = math.ceil(count / across**2)
    atlas = np.pad(grid.atlas.reshape(count, -1), ((0, layers * across**2 - count), (0, 0)))
    layout = {
        "origin": grid.origin.tolist(),
        "cell": grid.cell,
        "blocks": grid.indirection.shape,
        "indirection": _deflated(grid.indirection.astype("<i4")),
        "across": across,
        "atlasShape": [layers * side, across * side, across * side],
    }
    return layout, atlas.reshape(layers, across, across, side, side, side, channels).transpose(0, 3, 1, 4, 2, 5, 6)


def _deflated(array: Array) -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(array).data, 4)).decode()
