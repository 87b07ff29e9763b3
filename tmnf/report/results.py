"""Rate points, and the CSV files that hold them."""

import difflib
import math
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tmnf.errors import TmnfError
from tmnf.files import shipped
from tmnf.report.metrics import METRICS, Bits
from tmnf.report.sheets import Row, format_sheet, read_sheet

FORMAT_VERSION = 1
LOSSLESS = "lossless"
ESTIMATED = "estimated"  # how the `normals` column starts where TMNF estimated them

_OWN_COLUMNS = ("codec", "sequence", "bpp", "d1_psnr")
_COLOUR_COLUMNS = ("codec", "sequence", "bpp", "y_psnr")
_REFLECTANCE_COLUMNS = ("codec", "sequence", "bpp", "reflectance_psnr")
_TMC13_COLUMNS = ("config", "sequence", "variant", "enc_ext_bits", "src_numpoints")
# These stay below 1000, so a comma or point in them can only be the decimal mark.
_SMALL_COLUMNS = re.compile(r"(.*_)?(bpp|psnr)")
_SUMMARY_ROWS = ("total", "sum", "mean", "average")
_NO_VALUE = {"", "?", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null", "none"}


class Point(msgspec.Struct, frozen=True, kw_only=True):
    """One codec on one sequence at one rate, totalled over the frames. The fields are the columns of a results CSV."""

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


def format_results(points: Iterable[Point]) -> str:
    """The text of a results CSV."""
    rows = ((*msgspec.structs.astuple(point), FORMAT_VERSION) for point in points)
    return format_sheet((*Point.__struct_fields__, "format_version"), rows)


def read_results(paths: Iterable[Path]) -> list[Point]:
    """The points of results CSVs, or of the CSVs that tmc13's collect script prints."""
    points = []
    for path in paths:
        rows = read_sheet(path, [_OWN_COLUMNS, _COLOUR_COLUMNS, _REFLECTANCE_COLUMNS, _TMC13_COLUMNS])
        if not rows:
            raise TmnfError(f"{path}: no results under the header")
        comma = any("," in cell for row in rows for name, cell in row.cells.items() if _SMALL_COLUMNS.fullmatch(name))
        collected: dict[tuple[str, ...], list[_Fields]] = {}
        for fields in (_Fields(row, "," if comma else ".") for row in rows):
            if "config" in fields.row.cells and "codec" not in fields.row.cells:
                collected.setdefault(tuple(map(fields.name, _TMC13_COLUMNS[:3])), []).append(fields)
            elif not (fields.text("codec").lower() in _SUMMARY_ROWS and not fields.text("sequence")):
                points.append(_own_point(fields))
        points += map(_tmc13_point, collected.values())
    return points


def anchor_files() -> list[Path]:
    """The results that come with TMNF: G-PCC as the harness measured it, and published learned codecs."""
    return sorted((shipped("ctc") / "anchors").glob("*.csv"))


def codec_names(points: Iterable[Point]) -> list[str]:
    return list(dict.fromkeys(point.codec for point in points))


def of_codec(points: Sequence[Point], name: str) -> list[Point]:
    """One codec's points; an unknown name is an error that lists the known ones."""
    chosen = [point for point in points if point.codec == name]
    if not chosen:
        raise TmnfError(unknown_name("codec", name, codec_names(points)))
    return chosen


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    names = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.8)
    hint = f"did you mean '{names[close[0]]}'?" if close else f"choose from {', '.join(names.values())}"
    return f"no {kind} '{name}'; {hint}"


class _Fields(msgspec.Struct, frozen=True):
    """Typed access to a row's cells."""

    row: Row
    decimal_mark: str

    def text(self, column: str) -> str:
        return self.row.cells.get(column, "")

    def name(self, column: str) -> str:
        if not self.text(column):
            raise TmnfError(f"{self.row.where}: the cell '{column}' is empty")
        return self.text(column)

    def number(self, column: str) -> float | None:
        cell = self.text(column)
        text = cell.lower().replace("\N{MINUS SIGN}", "-").replace("\N{INFINITY}", "inf")
        if text in _NO_VALUE:
            return None
        text = text.removesuffix("db" if "psnr" in column else "bpp" if column.endswith("bpp") else "s").strip()
        small = _SMALL_COLUMNS.fullmatch(column)
        separator = "[ '\N{RIGHT SINGLE QUOTATION MARK}" + ("." if self.decimal_mark == "," else ",") + "]"
        if not small and re.fullmatch(rf"[1-9]\d{{0,2}}({separator}\d{{3}})+([{self.decimal_mark}]\d+)?", text):
            text = re.sub(separator, "", text)
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if value == math.inf and "psnr" in column:
            return value
        if not (-1000 if "psnr" in column else 0) <= value < (1000 if small else math.inf):
            raise TmnfError(f"{self.row.where}: '{cell}' is not a possible value of {column}")
        return value

    def count(self, column: str) -> int | None:
        value = self.number(column)
        return None if value is None else round(value)

    def positive(self, column: str) -> float:
        if not (value := self.number(column)):
            raise TmnfError(f"{self.row.where}: {column} needs a number above 0")
        return value


def _own_point(fields: _Fields) -> Point:
    if (version := fields.count("format_version") or FORMAT_VERSION) > FORMAT_VERSION:
        raise TmnfError(f"{fields.row.where}: format version {version} needs a later TMNF")
    readers: dict[object, Callable[[str], object]] = {
        str: fields.text,
        int | None: fields.count,
        float | None: fields.number,
        float: fields.positive,
    }
    values = {field.name: readers[field.type](field.name) for field in msgspec.structs.fields(Point)}
    point = msgspec.convert(values | {name: fields.name(name) for name in ("codec", "sequence")}, Point)
    if (point.geometry_bpp or 0) + (point.colour_bpp or 0) + (point.reflectance_bpp or 0) > 1.01 * point.bpp:
        raise TmnfError(f"{fields.row.where}: geometry_bpp, colour_bpp and reflectance_bpp add up to more than bpp")
    if point.yuv_psnr is None:
        point = replace(point, yuv_psnr=yuv_psnr(point.y_psnr, point.u_psnr, point.v_psnr))
    if "d1_psnr" in fields.row.columns or point.colour_bpp or point.reflectance_bpp:
        return point
    # A table without geometry gives the rate of its one attribute, as papers on attribute coding do.
    if "y_psnr" in fields.row.columns:
        return replace(point, geometry_bpp=0.0, colour_bpp=point.bpp)
    return replace(point, geometry_bpp=0.0, reflectance_bpp=point.bpp)


def _tmc13_point(frames: Sequence[_Fields]) -> Point:
    """The total of a rate point's rows, of which the collect script prints one for each coded file."""
    rows = list({tuple(fields.row.cells.items()): fields for fields in frames}.values())
    for fields in rows:
        if fields.text("dec_enc_match") == "mismatch":
            raise TmnfError(f"{fields.row.where}: encoder and decoder disagree (dec.enc.match), so this is no result")

    def fold(column: str, combine: Callable[[list[float]], float]) -> float | None:
        values = [value for fields in rows if (value := fields.number(column)) is not None]
        return combine(values) if len(values) == len(rows) else None

    # tmc13's own bpp columns divide by the points left after quantisation, so the rate comes from the file size.
    bits = sum(fields.positive("enc_ext_bits") for fields in rows)
    colour, reflectance = (fold(column, sum) or 0 for column in ("enc_bits_colour", "enc_bits_reflectance"))
    if bits <= colour + reflectance:
        raise TmnfError(f"{rows[0].row.where}: the attributes take more bits than enc.ext.bits")
    points = sum(fields.positive("src_numpoints") for fields in rows)
    y, u, v = (fold(f"dec_{channel}_psnr", statistics.fmean) for channel in ("y", "cb", "cr"))
    return Point(
        codec=rows[0].text("config"),
        sequence=rows[0].text("sequence"),
        rate_point=rows[0].text("variant"),
        points=round(points),
        bpp=bits / points,
        d1_psnr=fold("dec_d1_psnr", statistics.fmean),
        d2_psnr=fold("dec_d2_psnr", statistics.fmean),
        enc_s=fold("enc_ext_utime", sum) or fold("enc_utime", sum),
        dec_s=fold("dec_ext_utime", sum) or fold("dec_utime", sum),
        geometry_bpp=(bits - colour - reflectance) / points if colour or reflectance else None,
        colour_bpp=colour / points or None,
        reflectance_bpp=reflectance / points or None,
        y_psnr=y,
        u_psnr=u,
        v_psnr=v,
        yuv_psnr=yuv_psnr(y, u, v),
        reflectance_psnr=fold("dec_reflectance_psnr", statistics.fmean),
    )
