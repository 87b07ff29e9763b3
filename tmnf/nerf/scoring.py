"""This module renders the views of photographs, and measures how well they match."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from tmnf.arrays import Array, Bools
from tmnf.nerf.views import Views
from tmnf.progress import Progress
from tmnf.render.camera import Camera
from tmnf.render.pictures import write_png

CUBE_NOTE = "the baked scene keeps to its cube, so PSNR is over the pixels that it covers"


class Score(msgspec.Struct, frozen=True):
    """A score gives the quality and speed of a renderer on some views."""

    views: int
    psnr: float | None
    """This is the mean over the views, on 8-bit pictures. It is None if one of them is exact, or there are none."""
    seconds_per_view: float
    """This is the median, without loading or writing."""


def score(
    render: Callable[[Camera], Array],
    views: Views,
    progress: Progress,
    outputs: Sequence[Path] = (),
    region: Callable[[Camera], Bools] | None = None,
) -> Score:
    """Score the views' usable pixels, or those of them that `region` marks."""
    errors = []
    times = []
    for index, camera in enumerate(views.cameras):
        progress("rendering", index / len(views.cameras))
        started = time.perf_counter()
        picture = render(camera)
        times.append(time.perf_counter() - started)
        image, usable = views.picture(index)
        if (scored := usable & region(camera) if region else usable).any():
            errors.append(np.square(np.subtract(picture, image, dtype=np.int32)[scored]).mean())
        if outputs:
            write_png(outputs[index], picture)
    psnr = float(np.mean([10 * math.log10(255**2 / error) for error in errors])) if errors and all(errors) else None
    return Score(len(errors), psnr, float(np.median(times)))
