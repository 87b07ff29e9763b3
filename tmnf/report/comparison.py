"""One codec against an anchor: the figures of MPEG's table, for each sequence and on average."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from tmnf.report.bd import EVERYWHERE, Figure, Method, Range, bd_figures, gaps
from tmnf.report.metrics import METRICS, Bits, Metric
from tmnf.report.results import ESTIMATED, LOSSLESS, Point

Points = Sequence[Point]


class Figures(msgspec.Struct, frozen=True):
    """One row of the table. Ratios are test / anchor; `None` stands where neither codec has such results."""

    d1_bd_rate: Figure | None = None
    d1_bd_psnr: Figure | None = None
    d2_bd_rate: Figure | None = None
    d2_bd_psnr: Figure | None = None
    enc_time_ratio: Figure | None = None
    dec_time_ratio: Figure | None = None
    lossless_ratio: Figure | None = None  # of the geometry
    lossless_enc_time_ratio: Figure | None = None
    lossless_dec_time_ratio: Figure | None = None
    lossless_colour_ratio: Figure | None = None
    lossless_reflectance_ratio: Figure | None = None
    lossless_total_ratio: Figure | None = None
    y_bd_rate: Figure | None = None
    y_bd_psnr: Figure | None = None
    u_bd_rate: Figure | None = None
    u_bd_psnr: Figure | None = None
    v_bd_rate: Figure | None = None
    v_bd_psnr: Figure | None = None
    yuv_bd_rate: Figure | None = None
    yuv_bd_psnr: Figure | None = None
    reflectance_bd_rate: Figure | None = None
    reflectance_bd_psnr: Figure | None = None
    y_total_bd_rate: Figure | None = None
    y_total_bd_psnr: Figure | None = None
    yuv_total_bd_rate: Figure | None = None
    yuv_total_bd_psnr: Figure | None = None
    reflectance_total_bd_rate: Figure | None = None
    reflectance_total_bd_psnr: Figure | None = None
    # The test's D1 less the anchor's, in dB, where their Y-PSNR is equal.
    d1_mean_gap: Figure | None = None
    d1_least_gap: Figure | None = None


class Comparison(msgspec.Struct, frozen=True):
    anchor: str
    test: str
    method: Method
    sequences: dict[str, Figures]
    mean: Figures
    notes: tuple[str, ...]

    @property
    def has_values(self) -> bool:
        return any(figure and figure.value is not None for figure in msgspec.structs.astuple(self.mean))


def compare_all(
    pairs: Iterable[tuple[Points, Points]],
    method: Method = "pchip",
    d1_range: Range = EVERYWHERE,
    d2_range: Range = EVERYWHERE,
) -> list[Comparison]:
    """Compare each (anchor, test), but for those that have no kind of result in common."""
    comparisons = (compare(anchor, test, method, d1_range, d2_range) for anchor, test in pairs)
    return [comparison for comparison in comparisons if comparison.mean != Figures()]


def compare(
    anchor: Points, test: Points, method: Method = "pchip", d1_range: Range = EVERYWHERE, d2_range: Range = EVERYWHERE
) -> Comparison:
    """Compare two codecs on each sequence that `test` has."""
    names = list(dict.fromkeys(point.sequence for point in test))
    ranges = {"D1": d1_range, "D2": d2_range}
    metrics = [metric for metric in METRICS.values() if _is_shared(metric, anchor, test)]
    ratios = [ratio for ratio in _RATIOS if ratio.is_shared(anchor, test)]
    has_gaps = METRICS["Y-total"] in metrics
    cells: dict[str, dict[str, Figure]] = {}
    for name in names:
        pair = [point for point in anchor if point.sequence == name], [p for p in test if p.sequence == name]
        lossy = [point for point in pair[0] if not point.lossless], [p for p in pair[1] if not p.lossless]
        lossless = _lossless(pair[0]), _lossless(pair[1])
        row = cells[name] = {}
        for metric in metrics:
            deltas = _deltas(*lossy, metric, method, ranges.get(metric.name, EVERYWHERE))
            row[f"{metric.key}_bd_rate"], row[f"{metric.key}_bd_psnr"] = deltas
        for ratio in ratios:
            row[ratio.field] = _ratio(*(lossless if ratio.of_lossless else lossy), ratio)
        if has_gaps:
            row["d1_mean_gap"], row["d1_least_gap"] = _d1_gaps(*lossy, row["y_total_bd_rate"])
    mean = {field: _mean([row[field] for row in cells.values()], "time" in field) for field in cells[names[0]]}
    rows = {name: Figures(**row) for name, row in cells.items()}
    notes = [*_d1_verdict(rows), *_notes(anchor, test, metrics, Figures(**mean), ranges)]
    return Comparison(anchor[0].codec, test[0].codec, method, rows, Figures(**mean), tuple(notes))


class _Ratio(NamedTuple):
    """A field of `Figures`, and the time or the bits that it divides."""

    field: str
    quantity: Literal["enc_s", "dec_s"] | Bits
    of_lossless: bool

    @property
    def is_time(self) -> bool:
        return self.quantity in ("enc_s", "dec_s")

    def value(self, point: Point) -> float | None:
        match self.quantity:
            case "enc_s":
                return point.enc_s
            case "dec_s":
                return point.dec_s
            case bits:
                return point.rate(bits)

    def is_shared(self, anchor: Points, test: Points) -> bool:
        if self.is_time and _task(anchor) != _task(test):
            return False
        return all(any(p.lossless == self.of_lossless and self.value(p) for p in side) for side in (anchor, test))


_RATIOS = (
    _Ratio("enc_time_ratio", "enc_s", False),
    _Ratio("dec_time_ratio", "dec_s", False),
    _Ratio("lossless_ratio", "geometry", True),
    _Ratio("lossless_enc_time_ratio", "enc_s", True),
    _Ratio("lossless_dec_time_ratio", "dec_s", True),
    _Ratio("lossless_colour_ratio", "colour", True),
    _Ratio("lossless_reflectance_ratio", "reflectance", True),
    _Ratio("lossless_total_ratio", "total", True),
)


def _task(points: Points) -> Literal["geometry", "attributes", "all lossy"]:
    """What a codec was asked to do. Times and attributes are compared only within one task."""
    if not any(point.has_attributes for point in points):
        return "geometry"
    return "attributes" if all(point.exact_geometry for point in points) else "all lossy"


def _is_shared(metric: Metric, anchor: Points, test: Points) -> bool:
    if metric.bits != "geometry" and _task(anchor) != _task(test):
        return False
    if metric.bits == "total" and _task(test) != "all lossy":
        return False
    return all(any(point.on_curve(metric.name) for point in side) for side in (anchor, test))


def _lossless(points: Points) -> Points:
    """A lossy rate point may come out exact; it counts only where no point is named lossless."""
    exact = [point for point in points if point.lossless]
    return [point for point in exact if point.rate_point.lower() == LOSSLESS] or exact


def _obstacle(anchor: Points, test: Points) -> str:
    if not anchor or not test:
        return "not in test" if anchor else "not in anchor"
    # Counts differ a little between tools, which do or do not count duplicated points.
    counts = [point.points for point in (*anchor, *test) if point.points]
    if len({point.frames for point in (*anchor, *test)} - {None}) > 1 or (counts and max(counts) > 1.001 * min(counts)):
        return "different content"
    return ""


def _deltas(anchor: Points, test: Points, metric: Metric, method: Method, psnr_range: Range) -> tuple[Figure, Figure]:
    measured = [point for point in (*anchor, *test) if point.on_curve(metric.name)]
    normals = {point.normals for point in measured}
    # Normals of unstated origin may be the same as any supplied ones, but cannot be TMNF's own estimate.
    if not any(name.startswith(ESTIMATED) for name in normals):
        normals.discard("")
    obstacle = _obstacle(anchor, test)
    if not obstacle and metric.bits == "geometry" and len({point.peak for point in measured} - {None}) > 1:
        obstacle = "mixed peaks"
    if not obstacle and metric.name == "D2" and len(normals) > 1:
        obstacle = "different normals"
    if obstacle:
        return (Figure(remark=obstacle),) * 2
    curves = [[place for point in side if (place := point.on_curve(metric.name))] for side in (anchor, test)]
    return bd_figures(curves[0], curves[1], method, psnr_range)


def _d1_gaps(anchor: Points, test: Points, bd_rate: Figure) -> tuple[Figure, Figure]:
    """A saving in total bits at equal Y may have been paid for with geometry. These gaps in D1 show whether it was."""
    if bd_rate.value is None:
        return bd_rate, bd_rate
    if len({point.peak for point in (*anchor, *test)} - {None}) > 1:
        return (Figure(remark="mixed peaks"),) * 2
    curves = [[(y, d1) for p in side if (y := p.psnr("Y")) and (d1 := p.psnr("D1"))] for side in (anchor, test)]
    return gaps(curves[0], curves[1])


def _d1_verdict(rows: Mapping[str, Figures]) -> Iterator[str]:
    least = {name: row.d1_least_gap.value for name, row in rows.items() if row.d1_least_gap}
    if lower := [f"{name} (by up to {-gap:.2f} dB)" for name, gap in least.items() if gap is not None and gap < 0]:
        yield f"At equal Y-PSNR, the test's D1 is in places LOWER than the anchor's on {', '.join(lower)}."
    if higher := [name for name, gap in least.items() if gap is not None and gap >= 0]:
        yield f"At equal Y-PSNR, the test's D1 is nowhere lower than the anchor's on {', '.join(higher)}."


def _ratio(anchor: Points, test: Points, ratio: _Ratio) -> Figure:
    """The ratio of the geometric means, as MPEG's workbook has it for run times."""
    if obstacle := _obstacle(anchor, test):
        return Figure(remark=obstacle)
    means = []
    for role, side in (("anchor", anchor), ("test", test)):
        values = [ratio.value(point) or 0 for point in set(side)]
        if not all(values):
            return Figure(remark=f"no time in {role}" if ratio.is_time else f"not in {role}")
        if not ratio.is_time and len(set(values)) > 1:
            return Figure(remark=f"several in {role}")
        means.append(statistics.geometric_mean(values))
    return Figure(means[1] / means[0])


def _mean(figures: Sequence[Figure], geometric: bool) -> Figure:
    values = [figure.value for figure in figures if figure.value is not None]
    if not values:
        return Figure(remark="none")
    average: Callable[[list[float]], float] = statistics.geometric_mean if geometric else statistics.fmean
    return Figure(average(values), remark="" if len(values) == len(figures) else f"{len(values)} of {len(figures)}")


def _notes(
    anchor: Points, test: Points, metrics: Sequence[Metric], mean: Figures, ranges: Mapping[str, Range]
) -> Iterator[str]:
    tested = {point.sequence for point in test}
    both = [point for point in (*anchor, *test) if point.sequence in tested]
    for metric, (low, high) in ranges.items():
        if (low, high) != EVERYWHERE:
            yield f"{metric} curves are cut to the range {low:g} to {high:g} dB."
    if untested := dict.fromkeys(point.sequence for point in anchor if point.sequence not in tested):
        yield f"Only in the anchor: {', '.join(untested)}."
    for metric in dict.fromkeys(["D1", *(each.name for each in metrics if each.name in ("D2", "Y", "Reflectance"))]):
        is_geometry = METRICS[metric].bits == "geometry"
        lossy = [point for point in both if not (point.exact_geometry if is_geometry else point.lossless)]
        if blank := [point for point in lossy if point.psnr(metric) is None]:
            listed = ", ".join(f"{p.codec} on {p.sequence} at {p.rate_point or f'{p.bpp:g} bpp'}" for p in blank[:4])
            yield f"Left out for want of a {metric} PSNR: {listed}{f' and {len(blank) - 4} more' * (len(blank) > 4)}."
    coded = {(bool(point.colour_bpp), bool(point.reflectance_bpp)) for point in both} - {(False, False)}
    if len(coded) > 1 and (mean.y_total_bd_rate or mean.reflectance_total_bd_rate or mean.lossless_total_ratio):
        yield "The streams do not all hold the same attributes, so their total bits may not be comparable."
    unsplit = (p for p in both if p.has_attributes and p.rate("geometry") == p.bpp)
    if codecs := dict.fromkeys(point.codec for point in unsplit):
        yield f"The attributes' bits are not known for {', '.join(codecs)}, so they count as geometry."
    if mean.d2_bd_rate and mean.d2_bd_rate.value is not None:
        normals = {point.normals for point in both if point.psnr("D2") is not None}
        if any(name.startswith(ESTIMATED) for name in normals):
            yield "D2 is measured with normals that TMNF estimated."
        if "" in normals:
            yield "The results do not say which normals D2 used; it is comparable only if they were the same."
    if (mean.enc_time_ratio or mean.lossless_enc_time_ratio) and len({p.cpu for p in both if p.enc_s}) > 1:
        yield "The times are not known to come from the same processor."
