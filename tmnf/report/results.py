"""Rate points, and the CSV files that hold them."""

import difflib
import math
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec

from tmnf.errors import TmnfError
from tmnf.files import shipped
from tmnf.report.sheets import Row, format_sheet, read_sheet

FORMAT_VERSION = 1
LOSSLESS = "lossless"
ESTIMATED = "estimated"  # how the `normals` column starts where TMNF estimated them

_OWN_COLUMNS = ("codec", "sequence", "bpp", "d1_psnr")
_TMC13_COLUMNS = ("config", "sequence", "variant", "enc_ext_bits", "src_numpoints")
# These stay below 1000, so a comma or point in them can only be the decimal mark.
_SMALL_COLUMNS = ("bpp", "d1_psnr", "d2_psnr", "dec_d1_psnr", "dec_d2_psnr")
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
    bpp: float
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

    @property
    def lossless(self) -> bool:
        return self.d1_psnr == math.inf or (self.d1_psnr is None and self.rate_point.lower() == LOSSLESS)

    def psnr(self, metric: str) -> float | None:
        """The PSNR for `metric`, "D1" or "D2", if it can stand on a rate-distortion curve."""
        value = self.d1_psnr if metric == "D1" else self.d2_psnr
        return value if value is not None and math.isfinite(value) and not self.lossless else None


def format_results(points: Iterable[Point]) -> str:
    """The text of a results CSV."""
    rows = ((*msgspec.structs.astuple(point), FORMAT_VERSION) for point in points)
    return format_sheet((*Point.__struct_fields__, "format_version"), rows)


def read_results(paths: Iterable[Path]) -> list[Point]:
    """The points of results CSVs, or of the CSVs that tmc13's collect script prints."""
    points = []
    for path in paths:
        rows = read_sheet(path, [_OWN_COLUMNS, _TMC13_COLUMNS])
        if not rows:
            raise TmnfError(f"{path}: no results under the header")
        comma = any("," in row.cells.get(column, "") for row in rows for column in _SMALL_COLUMNS)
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
        text = text.removesuffix("db" if "psnr" in column else "bpp" if column == "bpp" else "s").strip()
        small = column in _SMALL_COLUMNS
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
    return msgspec.convert(values | {name: fields.name(name) for name in ("codec", "sequence")}, Point)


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
    bits -= sum(fold(column, sum) or 0 for column in ("enc_bits_colour", "enc_bits_reflectance"))
    if bits <= 0:
        raise TmnfError(f"{rows[0].row.where}: the attributes take more bits than enc.ext.bits")
    points = sum(fields.positive("src_numpoints") for fields in rows)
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
    )
