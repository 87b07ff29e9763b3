"""This module renders the views of photographs, and measures how well they match."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from tmnf.arrays import Array
from tmnf.nerf.views import Views
from tmnf.progress import Progress
from tmnf.render.camera import Camera
from tmnf.render.pictures import write_png


class Score(msgspec.Struct, frozen=True):
    """A score gives the quality and speed of a renderer on some views."""

    views: int
    psnr: float | None
    """This is the mean over the views, on 8-bit pictures. It is None if one of them is exact."""
    seconds_per_view: float
    """This is the median, without loading or writing."""


def score(render: Callable[[Camera], Array], views: Views, progress: Progress, outputs: Sequence[Path] = ()) -> Score:
    errors = []
    times = []
    for index, (camera, image) in enumerate(zip(*views, strict=True)):
        progress("rendering", index / len(views.cameras))
        started = time.perf_counter()
        picture = render(camera)
        times.append(time.perf_counter() - started)
        errors.append(np.square(np.subtract(picture, image, dtype=np.int32)).mean())
        if outputs:
            write_png(outputs[index], picture)
    psnr = float(np.mean([10 * math.log10(255**2 / error) for error in errors])) if all(errors) else None
    return Score(len(errors), psnr, float(np.median(times)))
