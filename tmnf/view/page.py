"""This module writes the self-contained WebGL2 page, a frame at a time and with its description last."""

import base64
import functools
import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import jinja2
import msgspec
import numpy as np

from tmnf.arrays import Array
from tmnf.parallel import Workers
from tmnf.render import march, shading
from tmnf.render.blocks import BLOCK, BlockGrid
from tmnf.render.camera import Orbit
from tmnf.render.scene import BakedScene
from tmnf.version import __version__
from tmnf.view import clouds
from tmnf.view.legends import Legend


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """The description is all that the page's script needs besides the grids."""

    orbits: list[Orbit]
    """Each frame has the camera from which it is first seen."""
    background: tuple[float, ...]
    captions: list[str]
    labels: list[list[str]]
    """Each frame has a label for each pane."""
    table: list[float]
    """These RGBA texels give the shader a cloud's palette and normals, or a scene's network."""
    legends: list[Legend] = []
    """A cloud has one for each view that the page offers."""
    view: clouds.View = "plain"


def cloud_table() -> list[float]:
    return _texels(np.pad(np.vstack([clouds.palette(), clouds.normals()]), ((0, 0), (0, 1))))


def scene_table(scene: BakedScene) -> list[float]:
    return _texels(np.concatenate([np.pad(w, ((0, 0), (0, -w.shape[1] % 4))).ravel() for w in scene.layers]))


def _texels(values: Array) -> list[float]:
    return [float(f"{value:.7g}") for value in values.ravel()]


def _packed(array: Array) -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(array).data, 4)).decode()


def _colour_planes(atlas: Array) -> Array:
    """Return the colours and their errors at the occupied voxels alone, in a form that deflates well.

    The planes are red less green, green, blue less green, and the error's code. In the first three, each byte is the
    difference from the one before, modulo 256.
    """
    planes = atlas[atlas[..., 0] > 0][:, clouds.GEOMETRY_CHANNELS :].T
    planes[[0, 2]] -= planes[1]
    planes[:3] = np.diff(planes[:3], prepend=np.uint8(0))
    return np.asarray(planes)


def _textures(is_scene: bool, grid: BlockGrid) -> dict[str, Any]:
    """Lay the atlas's blocks out in three dimensions, in two textures for a scene and one for a cloud's geometry."""
    count, side, *_, channels = grid.atlas.shape
    across = math.ceil(count ** (1 / 3))
    layers = math.ceil(count / across**2)
    atlas = np.pad(grid.atlas.reshape(count, -1), ((0, layers * across**2 - count), (0, 0)))
    atlas = atlas.reshape(layers, across, across, side, side, side, channels).transpose(0, 3, 1, 4, 2, 5, 6)
    is_coloured = not is_scene and channels > clouds.GEOMETRY_CHANNELS
    parts = np.split(atlas, 2, axis=-1) if is_scene else [atlas[..., : clouds.GEOMETRY_CHANNELS]]
    return {
        "origin": grid.origin.tolist(),
        "cell": grid.cell,
        "blocks": grid.indirection.shape,
        "indirection": _packed(grid.indirection.astype("<i4")),
        "across": across,
        "atlasShape": [layers * side, across * side, across * side],
        "atlases": [_packed(part) for part in parts],
        "colours": _packed(_colour_planes(atlas)) if is_coloured else None,
    }


def write_page(
    file: BinaryIO,
    title: str,
    is_scene: bool,
    frames: Iterable[list[BlockGrid]],
    describe: Callable[[], Description],
    workers: Workers,
) -> None:
    """Write the page. `describe` is called after the last frame, since the captions depend on all of them."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tmnf.view", "."),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
    )
    shader = environment.get_template("march.glsl").render(
        is_scene=is_scene, BLOCK=BLOCK, march=march, clouds=clouds, shading=shading
    )
    textures = functools.partial(_textures, is_scene)
    packed: Iterator[list[dict[str, Any]]] = (workers.map(textures, grids) for grids in frames)
    page = environment.get_template("page.html").stream(
        title=title,
        version=__version__,
        views=clouds.VIEWS,
        shader=shader,
        frames=packed,
        describe=lambda: msgspec.to_builtins(describe()),
    )
    page.dump(file, "utf-8", "replace")
