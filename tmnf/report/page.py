"""The self-contained HTML report of a run."""

import base64
import functools
import re
from collections.abc import Mapping, Sequence

import jinja2
import msgspec

from tmnf.report import tables
from tmnf.report.comparison import Comparison
from tmnf.report.metrics import METRICS
from tmnf.report.plots import draw_curves, draw_shares
from tmnf.report.points import Point, PointKey, codec_names, grouped, measured
from tmnf.report.summary import summary_tables
from tmnf.report.typeset import LONGEST_WHOLE_LABEL, Table, split_columns
from tmnf.version import __version__

_PLOTTED = ("D1", "D2", "Y", "U", "V", "YUV", "Reflectance", "Y-total", "Reflectance-total")
_PANELS_ON_A_PAGE = 9
_CHARACTERS_ACROSS_A4 = 112
_TMNF_PARTS = {
    "header": "the stream's and the slices' headers",
    "q": "the parameters of the distributions under which y and z are coded",
    "threshold": "the level of the field above which a voxel is output",
    "motion": "the vectors that predict a frame from the one before it",
    "octree": "the occupied nodes, down to the leaves",
    "y": "network weights that were fitted to this cloud",
    "z": "the latents, which tell the field what each leaf holds",
    "checks": "the checksum and the hash of the reconstruction",
}


class Page(msgspec.Struct, frozen=True, kw_only=True):
    title: str
    notices: Sequence[str]
    failures: Sequence[str]
    comparisons: Sequence[Comparison]
    measured: Sequence[Point]  # with the absent ones
    curves: Sequence[Point]  # the measured points and the anchors', the tested codecs first
    budgets: Mapping[PointKey, Mapping[str, int]]  # bytes in each part
    stills: Mapping[PointKey, bytes]  # PNG files
    definitions: Mapping[str, str] = {}  # of the codecs that derive from another


def render_page(page: Page) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tmnf.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["split_columns"] = functools.partial(split_columns, characters=_CHARACTERS_ACROSS_A4)
    environment.globals["split_cell"] = _split_cell
    return environment.get_template("page.html").render(
        page=page,
        version=__version__,
        longest_whole_label=LONGEST_WHOLE_LABEL,
        summaries=[table for table in summary_tables(page.comparisons) if len(table.header) > 2],
        comparisons=[table for each in page.comparisons for table in tables.tables(each)],
        plots=[(metric, picture) for metric in _PLOTTED for picture in _plots(page, metric)],
        budgets={codec: _budget(page, codec) for codec in dict.fromkeys(key[0] for key in page.budgets)},
        points=tables.point_tables(page.measured),
        stills=_stills(page),
        origins=_origins(page),
    )


def _split_cell(text: str) -> tuple[str, str]:
    """A cell's number, which must stay on one line, and its words, which need not."""
    number = re.match(r"[-+]?(\d|inf)[^(]*", text)
    return (number[0].strip(), text[number.end() :]) if number else ("", text)


def _plots(page: Page, metric: str) -> list[str]:
    names = list(dict.fromkeys(point.sequence for point in page.measured if _is_plotted(point, metric)))
    batches = (names[start : start + _PANELS_ON_A_PAGE] for start in range(0, len(names), _PANELS_ON_A_PAGE))
    return [_embedded(draw_curves(page.curves, batch, "svg", metric)) for batch in batches]


def _stills(page: Page) -> dict[str, list[tuple[str, str]]]:
    """Each sequence's captions and pictures, by rising rate, so that neighbours are worth comparing."""
    points = [point for point in measured(page.measured) if point.key in page.stills]
    return {
        sequence: [
            (tables.caption(point), _embedded(page.stills[point.key], "png"))
            for point in sorted(found, key=lambda point: point.bpp)
        ]
        for sequence, found in grouped(points, lambda point: point.sequence).items()
    }


def _is_plotted(point: Point, metric: str) -> bool:
    """On exact geometry, the total rate would only shift the curves."""
    return bool(point.on_curve(metric)) and not (METRICS[metric].bits == "total" and point.exact_geometry)


def _embedded(picture: bytes, kind: str = "svg+xml") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _budget(page: Page, codec: str) -> tuple[str, Table]:
    streams = {key[1:]: sizes for key, sizes in page.budgets.items() if key[0] == codec}
    parts = list(dict.fromkeys(part for sizes in streams.values() for part in sizes))
    rows = [
        [*name, *(f"{sizes.get(part, 0):,}" for part in parts), f"{sum(sizes.values()):,}"]
        for name, sizes in streams.items()
    ]
    picture = draw_shares({" ".join(name): sizes for name, sizes in streams.items()}, parts, "svg")
    # Another codec's y and z would be other things.
    is_tmnf = any(point.codec == codec and point.source.startswith("tmnf-enc") for point in page.measured)
    notes = [f"{part}: {_TMNF_PARTS[part]}." for part in parts if is_tmnf and part in _TMNF_PARTS]
    header = ["Sequence", "Rate point", *parts, "Total bytes"]
    return _embedded(picture), Table(header, rows, labels=2, title=f"Bytes in each part, for {codec}", notes=notes)


def _origins(page: Page) -> Table:
    fields = {
        "source": "Version or source",
        "normals": "Normals for D2",
        "cpu": "Processor",
        "threads": "Threads",
        "device": "Encoder's device",
    }
    rows = []
    for codec in codec_names(measured(page.curves)):
        points = [point for point in measured(page.curves) if point.codec == codec]
        cells: Sequence[Sequence[object]] = (
            [page.definitions.get(codec)],
            ["shipped with TMNF" if point.is_shipped else "measured here" for point in points],
            *([getattr(point, field) for point in points] for field in fields),
        )
        rows.append([codec, *("\n".join(str(value) for value in dict.fromkeys(cell) if value) for cell in cells)])
    header = ["Codec", "Base and options", "Results", *fields.values()]
    return Table(header, rows, labels=len(header))
