"""This module holds the figures of the frames that are shown, and puts them into captions."""

import math

import msgspec

from tmnf.cloud.cloud import counted
from tmnf.metrics.distortion import mean_psnr


class Measurements(msgspec.Struct, frozen=True, kw_only=True):
    """These are the point counts and the distortion of one frame."""

    frame: int | None
    file: str
    points: int
    reference_file: str | None
    reference_points: int | None
    hidden_points: int
    """These lie so far from the bulk that they are measured but not drawn. The count is that of the pane with more."""
    peak: float | None
    d1_mse: float | None
    """The error is in square voxels."""
    d1_psnr: float | None
    """This is None where there is no reference, or no error."""
    largest_error: float | None
    """This is the longest distance from a point of either cloud to the other cloud, in voxels."""
    y_mse: float | None
    """The error of luma is a share of the squared peak. It is None unless the colours of both clouds were read."""
    y_psnr: float | None
    largest_colour_error: float | None
    """This is the largest root mean square of a point's errors in red, green and blue, in levels of 255."""
    voxels_per_cell: int


def d1_psnr(errors: list[float], peak: float) -> float | None:
    """Return the mean PSNR of frames with these errors, or None if all are exact."""
    psnr = mean_psnr(errors, peak)
    return psnr if math.isfinite(psnr) else None


def y_psnr(errors: list[float]) -> float | None:
    """Do the same for luma, whose peak is not the diagonal of a cube."""
    return d1_psnr([3 * error for error in errors], 1) if errors else None


class Summary(msgspec.Struct, frozen=True):
    """The summary covers the frames shown of one input. Its rate needs a whole stream and its reference."""

    name: str
    frames: list[Measurements]
    bytes: int | None
    parts: dict[str, int] | None
    """This divides the bytes into geometry and attributes."""
    bpp: float | None = None
    parts_bpp: dict[str, float] | None = None
    d1_psnr: float | None = None
    y_psnr: float | None = None
    peak: float | None = None
    others: list[Summary] = []
    """The first input's summary has those of any further inputs."""

    @classmethod
    def of(cls, name: str, frames: list[Measurements], parts: dict[str, int] | None) -> Summary:
        size = sum(parts.values()) if parts else None
        if frames[0].peak is None:
            return cls(name, frames, size, parts)
        points = sum(frame.reference_points or 0 for frame in frames)
        peak = max(frame.peak or 0 for frame in frames)
        return cls(
            name,
            frames,
            size,
            parts,
            bpp=size and 8 * size / points,
            parts_bpp={name: 8 * part / points for name, part in parts.items()} if parts else None,
            d1_psnr=d1_psnr([(frame.d1_mse or 0) * (peak / (frame.peak or peak)) ** 2 for frame in frames], peak),
            y_psnr=y_psnr([frame.y_mse for frame in frames if frame.y_mse is not None]),
            peak=peak,
        )

    def caption(self, index: int) -> str:
        """Describe a frame in one line."""
        frame = self.frames[index]
        phrases = [f"frame {frame.frame}"] * (frame.frame is not None)
        if self.parts:
            phrases.append(self._rate(self.parts))
        if frame.peak:
            phrases.append(f"D1 {frame.d1_psnr:.2f} dB (peak {frame.peak:.10g})" if frame.d1_psnr else "D1 exact")
        if frame.largest_error:
            phrases.append(f"largest error {_rounded(frame.largest_error)} voxels")
        if frame.y_mse is not None:
            phrases.append("Y exact" if frame.y_psnr is None else f"Y-PSNR {frame.y_psnr:.2f} dB")
        if frame.largest_colour_error:
            kind = "reflectance" if frame.y_mse is None else "colour"
            phrases.append(f"largest {kind} error {_rounded(frame.largest_colour_error)}")
        if frame.voxels_per_cell > 1:
            phrases.append(f"drawn in cells of {frame.voxels_per_cell} voxels")
        if frame.hidden_points:
            phrases.append(f"{counted(frame.hidden_points, 'far point')} not drawn")
        return ", ".join(phrases)

    def _rate(self, parts: dict[str, int]) -> str:
        if self.parts_bpp:
            total = f"{self.bpp:.4f} bpp"
            shares = [f"{name} {bpp:.4f}" for name, bpp in self.parts_bpp.items()]
        else:
            total = f"{self.bytes:,} bytes"
            shares = [f"{name} {size:,}" for name, size in parts.items()]
        split = f" ({', '.join(shares)})" if parts["attributes"] else ""
        return total + " over all frames" * (len(self.frames) > 1) + split

    def labels(self, index: int) -> list[str]:
        """Give a label for each pane."""
        frame = self.frames[index]
        own = f"{frame.file}, {counted(frame.points, 'point')}"
        if frame.reference_points is None:
            return [own]
        return [f"source: {frame.reference_file}, {counted(frame.reference_points, 'point')}", f"decoded: {own}"]


def _rounded(error: float) -> str:
    return f"{error:.3g}" if error < 999 else f"{error:,.0f}" if error < 1e9 else f"{error:.2e}"
