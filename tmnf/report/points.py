"""A rate point of a codec on a sequence: what was measured there, or why nothing was."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence

import msgspec

from tmnf.errors import TmnfError
from tmnf.report.metrics import METRICS, Bits
from tmnf.report.names import unknown_name

LOSSLESS = "lossless"
ESTIMATED = "estimated"  # how the `normals` column starts where TMNF estimated them

# The reasons for which a point of a condition is absent.
FAILED = "failed"
NO_FRAMES = "no frames"
NOT_RUN = "not run"
OUTDATED = "outdated"

PointKey = tuple[str, str, str]
"""The names of a codec, a sequence and a rate point."""


class Point(msgspec.Struct, frozen=True, kw_only=True):
    """One codec on one sequence at one rate, totalled over the frames.

    The fields but the last two are the columns of a results CSV.
    """

    codec: str
    sequence: str
    rate_point: str = ""
    frames: int | None = None
    points: int | None = None
    bytes: int | None = None
    bpp: float  # of the whole stream, or of all that was published
    d1_psnr: float | None
    d2_psnr: float | None = None
    peak: float | None = None
    normals: str = ""
    decoded_points: int | None = None
    enc_s: float | None = None  # CPU seconds
    dec_s: float | None = None
    enc_wall_s: float | None = None
    dec_wall_s: float | None = None
    enc_peak_mb: float | None = None
    dec_peak_mb: float | None = None
    threads: int | None = None
    cpu: str = ""
    source: str = ""  # the codec's version, or where the figures were published
    geometry_bpp: float | None = None  # 0 where only the attributes' bits are known
    colour_bpp: float | None = None
    reflectance_bpp: float | None = None
    y_psnr: float | None = None
    u_psnr: float | None = None
    v_psnr: float | None = None
    yuv_psnr: float | None = None
    reflectance_psnr: float | None = None
    see_through: float | None = None  # a share from 0 to 1
    sequence_class: str = ""
    content: str = ""  # a hash of the source's positions, whatever their order and file format
    weights: int | None = None  # that the decoder uses
    macs_per_point: float | None = None
    device: str = ""  # of the encoder
    absent: str = ""  # why the point has no figures
    is_shipped: bool = False

    @property
    def key(self) -> PointKey:
        return self.codec, self.sequence, self.rate_point

    @property
    def curve(self) -> tuple[str, str]:
        return self.codec, self.sequence

    @property
    def hides_attribute_bits(self) -> bool:
        """Whether the stream has attributes whose bits are not known, and so count as geometry."""
        return self.has_attributes and self.rate("geometry") == self.bpp

    @property
    def has_attributes(self) -> bool:
        figures = self.geometry_bpp, self.colour_bpp, self.reflectance_bpp, self.y_psnr, self.reflectance_psnr
        return any(figure is not None for figure in figures)

    @property
    def exact_geometry(self) -> bool:
        """Figures for attributes alone are taken to be on the source's geometry."""
        return self._is_exact(self.d1_psnr) or (self.d1_psnr is None and self.geometry_bpp == 0)

    @property
    def lossless(self) -> bool:
        """Whether all that was coded is exact."""
        psnrs = [self.y_psnr] if self.colour_bpp else []
        psnrs += [self.reflectance_psnr] if self.reflectance_bpp else []
        psnrs += [psnr for psnr in (self.y_psnr, self.u_psnr, self.v_psnr, self.reflectance_psnr) if psnr is not None]
        return self.exact_geometry and all(map(self._is_exact, psnrs))

    def _is_exact(self, psnr: float | None) -> bool:
        return psnr == math.inf or (psnr is None and self.rate_point.lower() == LOSSLESS)

    def rate(self, bits: Bits) -> float | None:
        """The bits per point of that share of the stream, if it has any and they are known."""
        if bits == "geometry":
            rest = self.bpp - (self.colour_bpp or 0) - (self.reflectance_bpp or 0)
            return max(rest if self.geometry_bpp is None else self.geometry_bpp, 0) or None
        if bits == "total":
            return self.bpp if self.has_attributes and self.rate("geometry") else None
        return (self.colour_bpp if bits == "colour" else self.reflectance_bpp) or None

    def psnr(self, channel: str) -> float | None:
        """The PSNR of `channel`, such as "D1" or "Y", if it can stand on a rate-distortion curve."""
        value: float | None = getattr(self, f"{channel.lower()}_psnr")
        is_exact = self.exact_geometry and channel in ("D1", "D2")
        return value if value is not None and math.isfinite(value) and not is_exact else None

    def on_curve(self, metric: str) -> tuple[float, float] | None:
        """The rate and the PSNR for one of `METRICS`, if there are both."""
        channel, bits = METRICS[metric]
        rate, psnr = self.rate(bits), self.psnr(channel)
        return None if rate is None or psnr is None else (rate, psnr)


def yuv_psnr(y: float | None, u: float | None, v: float | None) -> float | None:
    """The usual weighted mean of the three channels, in dB."""
    return None if y is None or u is None or v is None else round((6 * y + u + v) / 8, 7)


def absent_point(codec: str, sequence: str, rate_point: str, cause: str, sequence_class: str = "") -> Point:
    """A point without figures. It travels with the others, so that each cell that it affects can say so."""
    return Point(
        codec=codec,
        sequence=sequence,
        rate_point=rate_point,
        bpp=0,
        d1_psnr=None,
        sequence_class=sequence_class,
        absent=cause,
    )


def measured(points: Iterable[Point]) -> list[Point]:
    return [point for point in points if not point.absent]


def codec_names(points: Iterable[Point]) -> list[str]:
    return list(dict.fromkeys(point.codec for point in points))


def of_codec(points: Sequence[Point], name: str) -> list[Point]:
    """One codec's points; an unknown name is an error that lists the known ones."""
    chosen = [point for point in points if point.codec == name]
    if not chosen:
        raise TmnfError(unknown_name("codec", name, codec_names(points)))
    return chosen


def grouped[Item, Key: Hashable](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items under their keys, both in the order in which they come."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
