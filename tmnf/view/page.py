"""This module writes the self-contained WebGL2 page, a frame at a time and with its description last."""

from collections.abc import Callable, Iterable
from typing import BinaryIO

import jinja2
import msgspec
import numpy as np

from tmnf.arrays import Array
from tmnf.render import discs, march
from tmnf.render import shading as network
from tmnf.render.blocks import BLOCK
from tmnf.render.camera import UPRIGHTS, Orbit
from tmnf.render.scene import BakedScene
from tmnf.version import __version__
from tmnf.view import shading
from tmnf.view.framing import Spot
from tmnf.view.legends import Legend
from tmnf.view.packing import Packed


class Notes(msgspec.Struct, frozen=True):
    """The notes are what the page says about one frame of one input."""

    caption: str
    labels: list[str]
    worst: dict[shading.View, Spot] = {}


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """The description is all that the page needs besides what it draws."""

    names: list[str]
    """Each input has a name."""
    notes: list[list[Notes]]
    """Each frame has notes for each input."""
    orbits: list[Orbit]
    """Each frame has a camera that takes in all of it."""
    zoom: float
    """The page starts this many times nearer."""
    background: tuple[float, ...]
    table: list[float]
    """These RGBA texels give the shader a cloud's palette and normals, or a scene's network."""
    legends: list[Legend] = []
    """A cloud has one for each view that the page offers."""
    view: shading.View = "plain"
    point_size: float | None = None
    """This scales the discs of clouds that are drawn as points. It is None if there are none."""


def cloud_table() -> list[float]:
    return _texels(np.pad(np.vstack([shading.palette(), shading.normals()]), ((0, 0), (0, 1))))


def scene_table(scene: BakedScene) -> list[float]:
    return _texels(np.concatenate([np.pad(w, ((0, 0), (0, -w.shape[1] % 4))).ravel() for w in scene.layers]))


def _texels(values: Array) -> list[float]:
    return [float(f"{value:.7g}") for value in values.ravel()]


def write_page(
    file: BinaryIO, title: str, is_scene: bool, frames: Iterable[Packed], describe: Callable[[], Description]
) -> None:
    """Write the page. `describe` is called after the last frame, since the captions depend on all of them."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tmnf.view", "."),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
    )
    environment.globals.update(BLOCK=BLOCK, discs=discs, march=march, network=network, shading=shading)
    names = "march.glsl", "points.vert", "points.frag"
    page = environment.get_template("page.html").stream(
        title=title,
        version=__version__,
        is_scene=is_scene,
        uprights=UPRIGHTS,
        shaders={name: environment.get_template(name).render(is_scene=is_scene) for name in names},
        frames=frames,
        describe=lambda: msgspec.to_builtins(describe()),
    )
    page.dump(file, "utf-8", "replace")
