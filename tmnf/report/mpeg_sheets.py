"""Reading and writing MPEG's three sheets.

They are the AI-PCC reporting template, the CSV of tmc13's collect script, and the sheets Reference and Test of
tmc13's workbook. All count bits and not bits per point, and each has its own names for the same figures.
"""

import math
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tmnf.errors import TmnfError
from tmnf.report.catalogue import mpeg_sequences
from tmnf.report.points import FAILED, LOSSLESS, NOT_RUN, Point, absent_point, codec_names, grouped, measured, yuv_psnr
from tmnf.report.sheets import Row, format_sheet


class _Figures(NamedTuple):
    """The names of the columns that all three sheets have, in the workbook's order."""

    decoded_points: str
    total_bits: str
    geometry_bits: str
    colour_bits: str
    reflectance_bits: str
    d1: str
    d2: str
    y: str
    u: str
    v: str
    reflectance: str
    enc_s: str
    dec_s: str


_TEMPLATE = _Figures(
    *("numOutputPointsT", "numBitsTotalDecT", "numBitsGeoEncT", "numBitsRgbEncT", "numBitsRefEncT"),
    *("d1T", "d2T", "lumaT", "cbT", "crT", "refT", "encTimeT", "decTimeT"),
)
_COLLECTED = _Figures(
    *("dec.numpoints", "enc.ext.bits", "enc.bits.geometry", "enc.bits.colour", "enc.bits.reflectance"),
    *("dec.d1-psnr", "dec.d2-psnr", "dec.y-psnr", "dec.cb-psnr", "dec.cr-psnr", "dec.reflectance-psnr"),
    *("enc.utime", "dec.utime"),
)
_WORKBOOK = _Figures(
    *("# output points", "Total", "Geometry", "Colour", "Reflectance"),
    *("D1", "D2", "Luma", "Chroma Cb", "Chroma Cr", "Reflectance"),
    *("User Encoder runtime [s]", "User Decoder runtime [s]"),
)
_WORKBOOK_KEYS = _Figures(
    *("output_points", "total", "geometry", "colour", "reflectance"),
    *("d1", "d2", "luma", "chroma_cb", "chroma_cr", "reflectance_2", "user_encoder_runtime", "user_decoder_runtime"),
)
_TEMPLATE_KEYS, _COLLECTED_KEYS = (
    _Figures(*(re.sub(r"\W", "_", name.lower()) for name in names)) for names in (_TEMPLATE, _COLLECTED)
)
_TEMPLATE_LAYOUT = ("sequence", _TEMPLATE_KEYS.geometry_bits)
_COLLECTED_LAYOUT = ("config", "sequence", "variant", "enc_ext_bits", "src_numpoints")
_WORKBOOK_LAYOUT = ("sequence", "tool", "config", "rate_point", "total", "geometry", "d1", "reflectance_2")
LAYOUTS = (_TEMPLATE_LAYOUT, _COLLECTED_LAYOUT, _WORKBOOK_LAYOUT)

_ALL_LOSSY = "lossy-geom-lossy-attrs"
_ALL_LOSSLESS = "lossless-geom-lossless-attrs"
_INCOMPLETE = "incomplete"
_TEMPLATE_CLASSES = {"cat3-fused": "am-fused", "cat3-frame": "am-frame"}


def read_points(rows: Sequence[Row], file_name: str) -> Iterator[Point]:
    """The points of those rows that are in one of `LAYOUTS`. The template names no codec, so its file does."""
    by_layout = grouped(rows, lambda row: row.layout)
    for row in by_layout.get(_TEMPLATE_LAYOUT, ()):
        point = _total([row], _TEMPLATE_KEYS, _source_points(row, "numinputpointst"))
        yield replace(point, codec=file_name, peak=row.number("peakvalue"), sequence_class=_class_of(row))
    collected = by_layout.get(_COLLECTED_LAYOUT, ())
    yield from map(_collected_point, grouped(collected, lambda row: tuple(map(row.name, row.layout[:3]))).values())
    for curve in grouped(
        by_layout.get(_WORKBOOK_LAYOUT, ()), lambda row: tuple(map(row.name, row.layout[:3]))
    ).values():
        # The workbook has a row for every sequence, whether or not it was coded.
        if any(not row.text("total").startswith(_INCOMPLETE) for row in curve):
            yield from map(_workbook_point, curve)


def format_template(points: Sequence[Point]) -> str:
    """The template's scripts take one codec's lossy curves. With its `stats` columns, any sequence will do."""
    if len(codecs := codec_names(points)) > 1:
        raise TmnfError(f"the template holds one codec; choose it with --test-codec: {', '.join(codecs)}")
    rows = []
    for point in [point for point in measured(points) if not point.lossless] or measured(points):
        known = mpeg_sequences().get(point.sequence)
        bit_depth = known.bit_depth if known else point.peak and int(point.peak).bit_length()
        category = _TEMPLATE_CLASSES.get(point.sequence_class, point.sequence_class)
        rows.append([point.sequence, *_figures(point), point.points, category, bit_depth, point.peak])
    return format_sheet(["sequence", *_TEMPLATE, "numInputPointsT", "category", "bits", "PeakValue"], rows)


def format_collected(points: Sequence[Point]) -> str:
    """One row totals a rate point, as after tmc13's collation. `config` is the codec."""
    header = ["config", "sequence", "variant", *_COLLECTED, "src.numpoints", "src.framecount"]
    rows = []
    for curve in grouped(measured(points), lambda point: point.curve).values():
        for number, point in enumerate(curve, 1):
            rows.append(
                [*point.curve, point.rate_point or f"r{number:02d}", *_figures(point), point.points, point.frames]
            )
    return format_sheet(header, rows)


def format_workbook(points: Sequence[Point]) -> str:
    """The workbook finds a row by its place, so an absent point keeps its row. Rate points count from 0."""
    header = ["Sequence", "Tool", "Config", "Rate point", *_WORKBOOK, "h-Luma", "h-Cb", "h-Cr", "h-ce", "mismatch"]
    rows: list[list[object]] = []
    for (codec, sequence, is_lossless), curve in grouped(points, lambda p: (*p.curve, p.lossless)).items():
        is_exact = any(point.exact_geometry for point in curve)
        config = _ALL_LOSSLESS if is_lossless else "lossless-geom-lossy-attrs" if is_exact else _ALL_LOSSY
        is_whole = len(measured(curve)) == len(curve)
        in_order = sorted(curve, key=lambda point: point.bpp if is_whole else point.rate_point)
        for number, point in enumerate(in_order):
            figures = [0, *[_INCOMPLETE] * 12] if point.absent else [value or 0 for value in _figures(point)]
            rows.append([sequence, codec, config, number, *figures, 0, 0, 0, 0, _INCOMPLETE if point.absent else "ok"])
    return format_sheet(header, rows)


def _figures(point: Point) -> list[float | None]:
    """The values of the columns that `_Figures` names."""
    if not point.points:
        raise TmnfError(
            f"{point.codec} on {point.sequence}: MPEG's sheets count bits, so the column 'points' is needed"
        )
    rates = point.bpp, point.rate("geometry"), point.colour_bpp, point.reflectance_bpp
    bits = [rate and round(rate * point.points) for rate in rates]
    d1 = math.inf if point.exact_geometry else point.d1_psnr
    attributes = point.y_psnr, point.u_psnr, point.v_psnr, point.reflectance_psnr
    return [point.decoded_points, *bits, d1, point.d2_psnr, *attributes, point.enc_s, point.dec_s]


def _class_of(row: Row) -> str:
    ours: Mapping[str, str] = {theirs: name for name, theirs in _TEMPLATE_CLASSES.items()}
    return ours.get(row.text("category"), row.text("category"))


def _source_points(row: Row, column: str = "") -> int:
    known = mpeg_sequences().get(row.name("sequence"))
    if not (points := (column and row.count(column)) or (known and known.points)):
        remedy = "add the column numInputPointsT" if column else "use another of the sheets"
        raise TmnfError(f"{row.where}: the number of points of {row.text('sequence')} is not known; {remedy}")
    return points


def _collected_point(frames: Sequence[Row]) -> Point:
    """The total of a rate point's rows, of which the collect script prints one for each coded file."""
    rows = list({tuple(row.cells.items()): row for row in frames}.values())
    for row in rows:
        if row.text("dec_enc_match") == "mismatch":
            raise TmnfError(f"{row.where}: encoder and decoder disagree (dec.enc.match), so this is no result")
    # tmc13's own bpp columns divide by the points left after quantisation, so the rate comes from the file size.
    keys = _COLLECTED_KEYS._replace(geometry_bits="")
    if all(row.number("enc_ext_utime") for row in rows):
        keys = keys._replace(enc_s="enc_ext_utime", dec_s="dec_ext_utime")
    point = _total(rows, keys, round(sum(row.positive("src_numpoints") for row in rows)))
    return replace(point, codec=rows[0].text("config"), rate_point=rows[0].text("variant"))


def _workbook_point(row: Row) -> Point:
    config = row.text("config")
    codec = row.text("tool") if config in (_ALL_LOSSY, _ALL_LOSSLESS) else f"{row.text('tool')} {config}"
    rate_point = LOSSLESS if config == _ALL_LOSSLESS else f"r{(row.count('rate_point') or 0) + 1:02d}"
    if row.text("total").startswith(_INCOMPLETE):
        return absent_point(codec, row.text("sequence"), rate_point, NOT_RUN)
    if row.text("mismatch") not in ("", "ok"):
        return absent_point(codec, row.text("sequence"), rate_point, FAILED)
    # The workbook has 0 for a figure that was not measured.
    filled = replace(row, cells={column: cell for column, cell in row.cells.items() if cell != "0"})
    return replace(_total([filled], _WORKBOOK_KEYS, _source_points(row)), codec=codec, rate_point=rate_point)


def _total(rows: Sequence[Row], keys: _Figures, points: int) -> Point:
    """Without a column for the geometry's bits, they are the total less the attributes'."""

    def values(column: str) -> list[float]:
        found = [value for row in rows if (value := row.number(column)) is not None]
        return found if len(found) == len(rows) else []

    colour = sum(values(keys.colour_bits))
    reflectance = sum(values(keys.reflectance_bits))
    if keys.geometry_bits:
        geometry = sum(row.positive(keys.geometry_bits) for row in rows)
    elif (geometry := sum(row.positive(keys.total_bits) for row in rows) - colour - reflectance) <= 0:
        raise TmnfError(f"{rows[0].where}: the attributes take more bits than the whole stream")
    has_attributes = bool(colour or reflectance)
    total = max(sum(values(keys.total_bits)), geometry + colour + reflectance) if has_attributes else geometry
    y, u, v = (_mean_psnr(values(column)) for column in (keys.y, keys.u, keys.v))
    return Point(
        codec="",
        sequence=rows[0].name("sequence"),
        points=points,
        bpp=total / points,
        d1_psnr=_mean_psnr(values(keys.d1)),
        d2_psnr=_mean_psnr(values(keys.d2)),
        decoded_points=round(sum(values(keys.decoded_points))) or None,
        enc_s=sum(values(keys.enc_s)) or None,
        dec_s=sum(values(keys.dec_s)) or None,
        geometry_bpp=geometry / points if has_attributes else None,
        colour_bpp=colour / points or None,
        reflectance_bpp=reflectance / points or None,
        y_psnr=y,
        u_psnr=u,
        v_psnr=v,
        yuv_psnr=yuv_psnr(y, u, v),
        reflectance_psnr=_mean_psnr(values(keys.reflectance)),
    )


def _mean_psnr(psnrs: Sequence[float]) -> float | None:
    """As in the harness, this is the mean in dB, or the PSNR of the mean error where only some frames are exact."""
    if math.inf in psnrs and min(psnrs) < math.inf:
        return -10 * math.log10(statistics.fmean(10 ** (-psnr / 10) for psnr in psnrs))
    return statistics.fmean(psnrs) if psnrs else None
