"""This module draws a still picture of clouds side by side, with their labels and the legend."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tmnf.arrays import Array
from tmnf.parallel import Workers
from tmnf.render.camera import Orbit
from tmnf.view.clouds import View, render_cloud
from tmnf.view.frames import PreparedFrame

_LINE_HEIGHT = 24
_TEXT_COLOUR = (28, 28, 28)


def still_of(
    frame: PreparedFrame, orbit: Orbit, size: tuple[int, int], view: View, lines: Sequence[str], workers: Workers
) -> Array:
    """Draw panes of this size above their text. `lines` are the panes' labels and then the caption."""
    width, height = size
    camera = orbit.camera(*size)
    panes = np.hstack([render_cloud(grid, camera, view, workers) for grid in frame.grids])
    legend = frame.legends[view]
    text_lines = 4 if legend.bar else 2
    image = Image.new("RGB", (panes.shape[1], height + _LINE_HEIGHT * text_lines + _LINE_HEIGHT // 3), "white")
    image.paste(Image.fromarray(panes))
    draw = ImageDraw.Draw(image)
    middle = image.width // 2

    def write(x: float, line: float, text: str, room: int = image.width) -> None:
        points = min(15, max(14 * room / (ImageFont.load_default(15).getlength(text) + 1), 1))
        draw.text(
            (x, height + line * _LINE_HEIGHT),
            " ".join(text.split()),
            _TEXT_COLOUR,
            ImageFont.load_default(points),
            "ma",
        )

    for index, label in enumerate(lines[:-1]):
        write((index + 0.5) * width, 0.2, label, width)
    write(middle, 1.2, lines[-1])
    if legend.bar:
        half = min(127, image.width // 3)
        bar = Image.fromarray(np.array([legend.bar.colours], np.uint8)).resize((2 * half + 1, _LINE_HEIGHT // 2))
        image.paste(bar, (middle - half, height + round(2.4 * _LINE_HEIGHT)))
        write(middle - half - max(12, 5 * len(legend.bar.low)), 2.25, legend.bar.low)
        write(middle + half + max(20, 5 * len(legend.bar.high)), 2.25, legend.bar.high)
        write(middle, 3.1, legend.text)
    return np.asarray(image)
