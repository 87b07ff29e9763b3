"""This module draws a still picture: a row of panes for each input, with its labels and caption, and one legend."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tmnf.arrays import Array
from tmnf.parallel import Workers
from tmnf.render.camera import Camera
from tmnf.view.frames import PreparedFrame
from tmnf.view.panes import render_pane
from tmnf.view.shading import View
from tmnf.view.summary import Summary

_LINE_HEIGHT = 24
_TEXT_COLOUR = (28, 28, 28)
_DIVIDER_COLOUR = (170, 170, 170)


def still_of(
    frame: PreparedFrame, summaries: Sequence[Summary], camera: Camera, view: View, point_size: float, workers: Workers
) -> Array:
    width, height = camera.width, camera.height
    row_height = height + 2 * _LINE_HEIGHT
    bottom = row_height * len(summaries)
    legend = frame.legends[view]
    size = width * len(frame.comparisons[0].panes), bottom + 2 * _LINE_HEIGHT * bool(legend.bar) + _LINE_HEIGHT // 3
    image = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(image)
    middle = image.width // 2

    def write(x: float, y: int, line: float, text: str, room: int = image.width) -> None:
        points = min(15, max(14 * room / (ImageFont.load_default(15).getlength(text) + 1), 1))
        draw.text(
            (x, y + line * _LINE_HEIGHT), " ".join(text.split()), _TEXT_COLOUR, ImageFont.load_default(points), "ma"
        )

    for top, comparison, summary in zip(range(0, bottom, row_height), frame.comparisons, summaries, strict=True):
        for index, (pane, label) in enumerate(zip(comparison.panes, summary.labels(0), strict=True)):
            image.paste(Image.fromarray(render_pane(pane, camera, view, point_size, workers)), (index * width, top))
            write((index + 0.5) * width, top + height, 0.2, label, width)
            if index:
                draw.line([(width, top), (width, top + height + _LINE_HEIGHT)], _DIVIDER_COLOUR)
        write(middle, top + height, 1.2, summary.caption(0))
    if legend.bar:
        half = min(127, image.width // 3)
        bar = Image.fromarray(np.array([legend.bar.colours], np.uint8)).resize((2 * half + 1, _LINE_HEIGHT // 2))
        image.paste(bar, (middle - half, bottom + round(0.4 * _LINE_HEIGHT)))
        write(middle - half - max(12, 5 * len(legend.bar.low)), bottom, 0.25, legend.bar.low)
        write(middle + half + max(20, 5 * len(legend.bar.high)), bottom, 0.25, legend.bar.high)
        write(middle, bottom, 1.1, legend.text)
    return np.asarray(image)
