"""The self-contained HTML report of a run."""

import base64
from collections.abc import Mapping, Sequence

import jinja2
import msgspec

from tmnf.report import tables
from tmnf.report.comparison import Comparison
from tmnf.report.metrics import METRICS
from tmnf.report.plots import draw_curves, draw_shares
from tmnf.report.results import Point, codec_names
from tmnf.report.tables import Table
from tmnf.version import __version__

_PLOTTED = ("D1", "D2", "Y", "U", "V", "YUV", "Reflectance", "Y-total", "Reflectance-total")


class Page(msgspec.Struct, frozen=True, kw_only=True):
    title: str
    notices: Sequence[str]
    failures: Sequence[str]
    comparisons: Sequence[Comparison]
    measured: Sequence[Point]
    curves: Sequence[Point]  # the measured points and the anchors', the tested codecs first
    budgets: Mapping[tuple[str, str, str], Mapping[str, int]]  # bytes in each part, by codec, sequence and rate
    stills: Mapping[str, bytes]  # PNG files, by their job


def render_page(page: Page) -> str:
    sequences = list(dict.fromkeys(point.sequence for point in page.measured))
    plots = {
        metric: _embedded(draw_curves(page.curves, sequences, "svg", metric))
        for metric in _PLOTTED
        if any(_is_plotted(point, metric) for point in page.measured)
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tmnf.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        page=page,
        version=__version__,
        comparisons=[(tables.title(each), tables.tables(each), each.notes) for each in page.comparisons],
        plots=plots,
        budgets={codec: _budget(page, codec) for codec in dict.fromkeys(key[0] for key in page.budgets)},
        points=tables.point_table(page.measured),
        stills={label: _embedded(png, "png") for label, png in page.stills.items()},
        origins=_origins(page),
    )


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
    return _embedded(picture), Table(["Sequence", "Rate point", *parts, "Total bytes"], rows, labels=2)


def _origins(page: Page) -> Table:
    rows = []
    for codec in codec_names(page.curves):
        points = [point for point in page.curves if point.codec == codec]
        cells = (
            ["measured here" if point in page.measured else "shipped with TMNF" for point in points],
            *([getattr(point, field) for point in points] for field in ("source", "normals", "cpu", "threads")),
        )
        rows.append([codec, *("\n".join(str(value) for value in dict.fromkeys(cell) if value) for cell in cells)])
    return Table(["Codec", "Results", "Version or source", "Normals for D2", "Processor", "Threads"], rows, labels=6)
