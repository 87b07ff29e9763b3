"""This module prepares what is shown of each frame: a grid for each pane, and the frame's measurements."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from tmnf.arrays import Floats
from tmnf.errors import TmnfError
from tmnf.geometry.nearest import nearest_squared
from tmnf.geometry.points import distinct_rows
from tmnf.metrics.distortion import Distortion, geometry_energy, mean_psnr
from tmnf.parallel import Workers
from tmnf.render.blocks import BlockGrid
from tmnf.render.camera import Orbit, vector
from tmnf.view.clouds import cloud_grid, coarsening
from tmnf.view.inputs import Pair

_FIELD_OF_VIEW = 30.0
_FLAT_RATIO = 0.2
_LEGEND_QUANTILE = 0.999
_SMALLEST_LEGEND = 4


class Measurements(msgspec.Struct, frozen=True):
    """These are the point counts and the distortion of one frame."""

    frame: int | None
    points: int
    reference_points: int | None
    d1_mse: float | None
    """The error is in square voxels."""
    d1_psnr: float | None
    """This is None where there is no reference, or no error."""
    voxels_per_cell: int


class PreparedFrame(NamedTuple):
    """This holds one frame, ready to be drawn."""

    grids: list[BlockGrid]
    """There is a grid for each pane, and the reference's comes first."""
    measurements: Measurements
    largest_error: float
    """This is the top of the legend, in voxels. It is the same for all frames, as is the camera."""
    orbit: Orbit


def prepare_frames(
    pairs: Iterable[Pair], peak: float, largest_error: float | None, up: str | None, workers: Workers
) -> Iterator[PreparedFrame]:
    orbit = None
    for number, cloud, reference in pairs:
        clouds = [each[distinct_rows(each)] for each in (reference, cloud) if each is not None]
        errors: list[Floats] = [np.zeros(len(clouds[0]))]
        mse = psnr = None
        if reference is not None:
            errors = workers.map(
                lambda pair: nearest_squared(pair[0], pair[1], workers.threads), [clouds, clouds[::-1]]
            )
            distortion = Distortion.of(errors[0], errors[1], geometry_energy(peak))
            mse = distortion.mse
            psnr = distortion.psnr if distortion.mse else None
        if largest_error is None:
            usual = math.sqrt(max(float(np.quantile(each, _LEGEND_QUANTILE)) for each in errors))
            largest_error = 2.0 ** math.ceil(math.log2(max(usual, _SMALLEST_LEGEND)))
        if max(np.abs(each).max() for each in clouds) > 1 << 30:
            raise TmnfError("the cloud lies too far from its reference to be shown beside it")
        orbit = orbit or _orbit(clouds[0], up)
        factor = max(workers.map(coarsening, clouds))
        grids = [
            cloud_grid(c, np.sqrt(e) / largest_error, factor, workers) for c, e in zip(clouds, errors, strict=True)
        ]
        measurements = Measurements(
            number, len(cloud), None if reference is None else len(reference), mse, psnr, factor
        )
        yield PreparedFrame(grids, measurements, largest_error, orbit)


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


class Summary(msgspec.Struct, frozen=True):
    """The summary covers the frames shown. Its rate needs a whole stream and its reference."""

    frames: list[Measurements]
    bytes: int | None
    bpp: float | None
    d1_psnr: float | None
    peak: float | None

    @classmethod
    def of(cls, frames: list[Measurements], stream_bytes: int | None, peak: float) -> "Summary":
        if frames[0].d1_mse is None:
            return cls(frames, stream_bytes, None, None, None)
        points = sum(f.reference_points or 0 for f in frames)
        psnr = mean_psnr([f.d1_mse or 0 for f in frames], peak)
        bpp = stream_bytes and 8 * stream_bytes / points
        return cls(frames, stream_bytes, bpp, psnr if math.isfinite(psnr) else None, peak)

    def caption(self, index: int) -> str:
        """Describe a frame in one line."""
        frame = self.frames[index]
        several = len(self.frames) > 1
        parts = [f"frame {frame.frame}"] * (frame.frame is not None)
        if self.bytes:
            parts.append(
                (f"{self.bpp:.4f} bpp" if self.bpp else f"{self.bytes:,} bytes") + " over all frames" * several
            )
        if self.peak:
            parts.append(f"D1 {frame.d1_psnr:.2f} dB (peak {self.peak:.10g})" if frame.d1_psnr else "D1 exact")
        parts += [f"drawn in cells of {frame.voxels_per_cell} voxels"] * (frame.voxels_per_cell > 1)
        return ", ".join(parts)

    def labels(self, index: int, names: list[str]) -> list[str]:
        """Give a label for each pane."""
        counts = [count for count in (self.frames[index].reference_points, self.frames[index].points) if count]
        return [f"{name}, {count:,} points" for name, count in zip(names, counts, strict=True)]
