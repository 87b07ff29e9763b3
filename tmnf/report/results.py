"""Results files: TMNF's own CSV, and the choice of a reader for MPEG's sheets."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
from msgspec.structs import replace

from tmnf.errors import TmnfError
from tmnf.files import shipped
from tmnf.report import mpeg_sheets
from tmnf.report.catalogue import mpeg_sequences
from tmnf.report.points import Point, absent_point, grouped, measured, yuv_psnr
from tmnf.report.sheets import Row, format_sheet, read_sheet

FORMAT_VERSION = 1

_LAYOUTS = [("codec", "sequence", "bpp", psnr) for psnr in ("d1_psnr", "y_psnr", "reflectance_psnr")]
_FIELDS = [field for field in msgspec.structs.fields(Point) if field.name not in ("absent", "is_shipped")]


def format_results(points: Iterable[Point]) -> str:
    """The text of a results CSV.

    Every row has figures. An absent point is named in the column `missing` of its curve's rows, or else of its
    codec's, or else of all, so that it is still known when the file is read again.
    """
    points = list(points)
    rows = measured(points)
    curves = {point.curve for point in rows}
    codecs = {point.codec for point in rows}
    absent = [point for point in points if point.absent]
    cells = {
        curve: _format_absent(
            point
            for point in absent
            if point.curve == curve
            or point.codec not in codecs
            or (point.codec == curve[0] and point.curve not in curves)
        )
        for curve in curves
    }
    names = [field.name for field in _FIELDS]
    lines = ([*(getattr(point, name) for name in names), cells[point.curve], FORMAT_VERSION] for point in rows)
    return format_sheet([*names, "missing", "format_version"], lines)


def read_results(paths: Iterable[Path]) -> list[Point]:
    """The points of results CSVs and of MPEG's sheets.

    Where several files hold different runs of one codec, each run is named after its file.
    """
    files = {path: _read_file(path) for path in paths}
    for codec in _codecs_run_twice(list(files.values())):
        is_ambiguous = len({path.name for path in files}) < len(files)
        for path, points in files.items():
            name = f"{codec} ({path if is_ambiguous else path.name})"
            files[path] = [replace(point, codec=name) if point.codec == codec else point for point in points]
    distinct: dict[object, Point] = {}
    for point in itertools.chain(*files.values()):
        distinct.setdefault((point.key, _place(point)), point)
    present = {point.key for point in measured(distinct.values())}
    return [point for point in distinct.values() if not point.absent or point.key not in present]


def anchor_files() -> list[Path]:
    """The results that come with TMNF: G-PCC as the harness measured it, and published learned codecs."""
    return sorted((shipped("ctc") / "anchors").glob("*.csv"))


@functools.cache
def shipped_results() -> Sequence[Point]:
    """The points of `anchor_files`, without their times, which are those of another machine."""
    points = measured(read_results(anchor_files()))
    return tuple(replace(point, enc_s=None, dec_s=None, is_shipped=True) for point in points)


def _read_file(path: Path) -> list[Point]:
    rows = read_sheet(path, [*_LAYOUTS, *mpeg_sheets.LAYOUTS])
    own = [row for row in rows if row.layout in _LAYOUTS]
    points = [*map(_own_point, own), *mpeg_sheets.read_points(rows, path.stem)]
    if not measured(points):
        raise TmnfError(f"{path}: no results under the header")
    for row in {row.text("missing"): row for row in own}.values():
        points += _parse_absent(row)
    classes = {name: sequence.sequence_class for name, sequence in mpeg_sequences().items()}
    return [replace(point, sequence_class=point.sequence_class or classes.get(point.sequence, "")) for point in points]


def _place(point: Point) -> tuple[float | None, ...]:
    """Two rows of one rate point are the same result if these agree. Their times may differ."""
    return point.bpp, point.d1_psnr, point.y_psnr, point.reflectance_psnr


def _codecs_run_twice(files: Sequence[Sequence[Point]]) -> set[str]:
    """Files may share a curve, if they agree on each rate point that both have."""
    places: dict[tuple[str, str, str, bool], set[frozenset[object]]] = {}
    for points in files:
        for key, found in grouped(measured(points), lambda p: (*p.key, p.lossless)).items():
            places.setdefault(key, set()).add(frozenset(map(_place, found)))
    return {codec for (codec, *_), versions in places.items() if len(versions) > 1}


def _format_absent(points: Iterable[Point]) -> str:
    """An entry reads `CODEC/SEQUENCE/RATE+RATE: CAUSE`. Names are quoted as in a URL."""
    entries = []
    for (*names, cause), found in grouped(points, lambda point: (*point.curve, point.absent)).items():
        rates = "+".join(quote(point.rate_point, safe="") for point in found)
        entries.append(f"{'/'.join(quote(name, safe='') for name in names)}/{rates}: {cause}")
    return "; ".join(entries)


def _parse_absent(row: Row) -> Iterator[Point]:
    for entry in filter(None, row.text("missing").split("; ")):
        names, _, cause = entry.partition(": ")
        if names.count("/") != 2 or not cause:
            raise TmnfError(f"{row.where}: '{entry}' in the column 'missing' is not 'CODEC/SEQUENCE/RATE: CAUSE'")
        codec, sequence, rates = names.split("/")
        yield from (absent_point(unquote(codec), unquote(sequence), unquote(rate), cause) for rate in rates.split("+"))


def _own_point(row: Row) -> Point:
    if (version := row.count("format_version") or FORMAT_VERSION) > FORMAT_VERSION:
        raise TmnfError(f"{row.where}: format version {version} needs a later TMNF")
    names = {name: row.name(name) for name in ("codec", "sequence")}
    readers: dict[object, Callable[[str], object]] = {
        str: row.text,
        int | None: row.count,
        float | None: row.number,
        float: row.positive,
    }
    point = msgspec.convert({field.name: readers[field.type](field.name) for field in _FIELDS} | names, Point)
    if (point.geometry_bpp or 0) + (point.colour_bpp or 0) + (point.reflectance_bpp or 0) > 1.01 * point.bpp:
        raise TmnfError(f"{row.where}: geometry_bpp, colour_bpp and reflectance_bpp add up to more than bpp")
    if point.yuv_psnr is None:
        point = replace(point, yuv_psnr=yuv_psnr(point.y_psnr, point.u_psnr, point.v_psnr))
    if "d1_psnr" in row.columns or point.colour_bpp or point.reflectance_bpp:
        return point
    # A table without geometry gives the rate of its one attribute, as papers on attribute coding do.
    if "y_psnr" in row.columns:
        return replace(point, geometry_bpp=0.0, colour_bpp=point.bpp)
    return replace(point, geometry_bpp=0.0, reflectance_bpp=point.bpp)
