"""What is shown of each frame: its grids, side by side, and its figures."""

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

_FIELD, _FLAT = 30.0, 0.2
_LEGEND_QUANTILE, _SMALLEST_LEGEND = 0.999, 4


class Figures(msgspec.Struct, frozen=True):
    frame: int | None
    points: int
    reference_points: int | None
    d1_mse: float | None
    """In square voxels."""
    d1_psnr: float | None
    """None where there is no reference, or no error."""
    voxels_per_cell: int


class Shot(NamedTuple):
    grids: list[BlockGrid]
    """The reference's comes first."""
    figures: Figures
    largest_error: float
    """Of the legend, in voxels. It is the same for all frames, as is the camera."""
    orbit: Orbit


def shoot(
    pairs: Iterable[Pair], peak: float, largest_error: float | None, up: str | None, workers: Workers
) -> Iterator[Shot]:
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
            mse, psnr = distortion.mse, distortion.psnr if distortion.mse else None
        if largest_error is None:
            usual = math.sqrt(max(float(np.quantile(each, _LEGEND_QUANTILE)) for each in errors))
            largest_error = 2.0 ** math.ceil(math.log2(max(usual, _SMALLEST_LEGEND)))
        if max(np.abs(each).max() for each in clouds) > 1 << 30:
            raise TmnfError("the cloud lies too far from its reference to be shown beside it")
        orbit, factor = orbit or _orbit(clouds[0], up), max(workers.map(coarsening, clouds))
        grids = [
            cloud_grid(c, np.sqrt(e) / largest_error, factor, workers) for c, e in zip(clouds, errors, strict=True)
        ]
        figures = Figures(number, len(cloud), None if reference is None else len(reference), mse, psnr, factor)
        yield Shot(grids, figures, largest_error, orbit)


def _orbit(points: Floats, up: str | None) -> Orbit:
    """y is up, as in 8iVFB, unless the cloud is flat as a street is. Then it is seen from above at a slant."""
    low, high = points.min(axis=0), points.max(axis=0)
    thinnest, second, _ = np.sort(high - low)
    flat, axes = thinnest < _FLAT * second, np.eye(3)
    axis = "xyz".index(up) if up else int(np.argmin(high - low)) if flat else 1
    middle = (low + high) / 2
    radius = math.sqrt(np.square(points - middle).sum(axis=1).max()) + 1
    distance, front = radius / math.sin(math.radians(_FIELD / 2)), (axes[2], axes[2], -axes[1])[axis]
    return Orbit(vector(middle), distance, vector(axes[axis]), vector(front), 0.0, 40.0 if flat else 0.0, _FIELD)


class Summary(msgspec.Struct, frozen=True):
    """Over the frames shown. The rate needs a whole stream and its reference."""

    frames: list[Figures]
    bytes: int | None
    bpp: float | None
    d1_psnr: float | None
    peak: float | None

    @classmethod
    def of(cls, frames: list[Figures], stream_bytes: int | None, peak: float) -> "Summary":
        if frames[0].d1_mse is None:
            return cls(frames, stream_bytes, None, None, None)
        points, psnr = sum(f.reference_points or 0 for f in frames), mean_psnr([f.d1_mse or 0 for f in frames], peak)
        bpp = stream_bytes and 8 * stream_bytes / points
        return cls(frames, stream_bytes, bpp, psnr if math.isfinite(psnr) else None, peak)

    def caption(self, index: int) -> str:
        """One line on a frame."""
        frame, several = self.frames[index], len(self.frames) > 1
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
        """One for each pane."""
        counts = [count for count in (self.frames[index].reference_points, self.frames[index].points) if count]
        return [f"{name}, {count:,} points" for name, count in zip(names, counts, strict=True)]
