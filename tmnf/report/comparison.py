"""One codec against an anchor: the figures of MPEG's table, for each sequence and on average."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from tmnf.report import likeness
from tmnf.report.bd import EVERYWHERE, Figure, Method, Range, bd_figures, gaps
from tmnf.report.likeness import Points
from tmnf.report.metrics import METRICS, Bits, Metric
from tmnf.report.names import listed
from tmnf.report.points import ESTIMATED, LOSSLESS, Point, grouped, measured
from tmnf.report.selection import classes_of

MEAN = "Mean"

_ESTIMATED_NORMALS = "D2 is measured with normals that TMNF estimated."
_UNKNOWN_NORMALS = "The results do not say which normals D2 used; it is comparable only if they were the same."
_UNKNOWN_PROCESSOR = "The times are not known to come from the same processor."
NOTE_SUBJECTS = {_ESTIMATED_NORMALS: "d2_", _UNKNOWN_NORMALS: "d2_", _UNKNOWN_PROCESSOR: "_time_"}
"""These notes concern only the fields of `Figures` whose names hold this text."""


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
    sequence_classes: dict[str, str]
    class_means: dict[str, Figures]  # empty unless the sequences differ in class
    shipped: tuple[str, ...]  # the sides that were not measured here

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
    """Compare two codecs on each sequence that either has, so that a mean cannot hide one that is lacking."""
    classes = classes_of([*test, *anchor])
    ranges = {"D1": d1_range, "D2": d2_range}
    planned = _as_planned(anchor, test), _as_planned(test, anchor)
    metrics = [metric for metric in METRICS.values() if _is_shared(metric, *planned)]
    ratios = [ratio for ratio in _RATIOS if ratio.is_shared(*planned)]
    cells: dict[str, dict[str, Figure]] = {}
    for name in classes:
        pair = [point for point in anchor if point.sequence == name], [p for p in test if p.sequence == name]
        lossy = [point for point in pair[0] if not point.lossless], [p for p in pair[1] if not p.lossless]
        lossless = _lossless(pair[0]), _lossless(pair[1])
        row = cells[name] = {}
        for metric in metrics:
            deltas = _deltas(*lossy, metric, method, ranges.get(metric.name, EVERYWHERE))
            row[f"{metric.key}_bd_rate"], row[f"{metric.key}_bd_psnr"] = deltas
        for ratio in ratios:
            row[ratio.field] = _ratio(*(lossless if ratio.of_lossless else lossy), ratio)
        if METRICS["Y-total"] in metrics:
            row["d1_mean_gap"], row["d1_least_gap"] = _d1_gaps(*lossy, row["y_total_bd_rate"])

    def mean(names: Sequence[str]) -> Figures:
        return Figures(**{field: mean_of([cells[name][field] for name in names], field) for field in cells[names[0]]})

    rows = {name: Figures(**row) for name, row in cells.items()}
    overall = mean(list(classes))
    shipped = tuple(_shipped_sides(anchor, test))
    return Comparison(
        anchor=anchor[0].codec,
        test=test[0].codec,
        method=method,
        sequences=rows,
        mean=overall,
        notes=(*_d1_verdict(rows), *_notes(anchor, test, overall, ranges), *shipped_notes(shipped)),
        sequence_classes=classes,
        class_means={name: mean(members) for name, members in _class_members(classes).items()},
        shipped=shipped,
    )


def mean_rows(classes: Mapping[str, str]) -> dict[str, list[str]]:
    """The label of each row of means, and the sequences that it covers. `classes` has each sequence's class."""
    return {f"{MEAN}, {name}": members for name, members in _class_members(classes).items()} | {MEAN: list(classes)}


def mean_of(figures: Sequence[Figure], field: str) -> Figure:
    """The mean of one of the fields of `Figures`. It says how many figures it lacks, and repeats their marks."""
    values = [figure.value for figure in figures if figure.value is not None]
    if not values:
        return Figure(remark="none")
    remarks = [f"{len(values)} of {len(figures)}"] if len(values) < len(figures) else []
    marks = [figure.remark for figure in figures if figure.value is not None and figure.remark]
    if marks:
        remarks.append(marks[0] if marks == marks[:1] * len(values) else f"{len(marks)} marked")
    average: Callable[[list[float]], float] = statistics.geometric_mean if "time" in field else statistics.fmean
    return Figure(average(values), remark="; ".join(remarks))


def shipped_notes(sides: Iterable[str]) -> list[str]:
    names = ", ".join(dict.fromkeys(sides))
    return [f"The results of {names} are those shipped with TMNF, and were not measured here."] if names else []


def _shipped_sides(anchor: Points, test: Points) -> Iterator[str]:
    for side in (anchor, test):
        if sequences := [point.sequence for point in side if point.is_shipped]:
            yield side[0].codec + f" (on {listed(sequences)})" * (len(sequences) < len(side))


def _class_members(classes: Mapping[str, str]) -> dict[str, list[str]]:
    members = grouped(classes, lambda name: classes[name])
    return {name: sequences for name, sequences in members.items() if name and len(members) > 1}


def _as_planned(side: Points, other: Points) -> Points:
    """The points that decide a table's columns. A side whose points are all absent is taken to be like the other."""
    kinds = {point.lossless for point in side} - {point.lossless for point in measured(side)}
    return [*measured(side), *(point for point in measured(other) if point.lossless in kinds)]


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


def _deltas(anchor: Points, test: Points, metric: Metric, method: Method, psnr_range: Range) -> tuple[Figure, ...]:
    if obstacle := likeness.curve_obstacle(anchor, test, metric):
        return (Figure(remark=obstacle),) * 2
    curves = [[place for point in side if (place := point.on_curve(metric.name))] for side in (anchor, test)]
    marks = list(likeness.curve_marks(anchor, test, metric))
    return tuple(_marked(figure, marks) for figure in bd_figures(curves[0], curves[1], method, psnr_range))


def _marked(figure: Figure, marks: Sequence[str]) -> Figure:
    return figure if figure.value is None else Figure(figure.value, figure.overlap, "; ".join(marks))


def _d1_gaps(anchor: Points, test: Points, bd_rate: Figure) -> tuple[Figure, ...]:
    """A saving in total bits at equal Y may have been paid for with geometry. These gaps in D1 show whether it was."""
    if bd_rate.value is None:
        return bd_rate, bd_rate
    if likeness.have_mixed_peaks([*anchor, *test]):
        return (Figure(remark="mixed peaks"),) * 2
    curves = [[(y, d1) for p in side if (y := p.psnr("Y")) and (d1 := p.psnr("D1"))] for side in (anchor, test)]
    return tuple(_marked(gap, [bd_rate.remark]) for gap in gaps(curves[0], curves[1]))


def _d1_verdict(rows: Mapping[str, Figures]) -> Iterator[str]:
    least = {name: row.d1_least_gap.value for name, row in rows.items() if row.d1_least_gap}
    if lower := [f"{name} (by up to {-gap:.2f} dB)" for name, gap in least.items() if gap is not None and gap < 0]:
        yield f"At equal Y-PSNR, the test's D1 is in places LOWER than the anchor's on {', '.join(lower)}."
    if higher := [name for name, gap in least.items() if gap is not None and gap >= 0]:
        yield f"At equal Y-PSNR, the test's D1 is nowhere lower than the anchor's on {', '.join(higher)}."


def _ratio(anchor: Points, test: Points, ratio: _Ratio) -> Figure:
    """The ratio of the geometric means, as MPEG's workbook has it for run times."""
    both = measured([*anchor, *test])
    unlike = likeness.time_obstacle(both) if ratio.is_time else likeness.bits_obstacle(both, ratio.quantity)
    if obstacle := likeness.obstacle(anchor, test) or unlike:
        return Figure(remark=obstacle)
    sides = (measured(anchor), measured(test)) if ratio.of_lossless else likeness.shared_rate_points(anchor, test)
    if not sides[0]:
        return Figure(remark="different rate points")
    means = []
    for role, side in zip(("anchor", "test"), sides, strict=True):
        values = [ratio.value(point) or 0 for point in set(side)]
        if not all(values):
            return Figure(remark=f"no time in {role}" if ratio.is_time else f"not in {role}")
        if not ratio.is_time and len(set(values)) > 1:
            return Figure(remark=f"several in {role}")
        means.append(statistics.geometric_mean(values))
    is_whole = sum(map(len, sides)) == len(anchor) + len(test)
    return Figure(means[1] / means[0], remark="" if is_whole else f"at {listed((p.rate_point for p in sides[1]), 4)}")


def _notes(anchor: Points, test: Points, mean: Figures, ranges: Mapping[str, Range]) -> Iterator[str]:
    both = measured([*anchor, *test])
    for metric, (low, high) in ranges.items():
        if (low, high) != EVERYWHERE:
            yield f"{metric} curves are cut to the range {low:g} to {high:g} dB."
    if codecs := listed(point.codec for point in both if point.hides_attribute_bits):
        yield f"The attributes' bits are not known for {codecs}, so they count as geometry."
    if mean.d2_bd_rate and mean.d2_bd_rate.value is not None:
        normals = {point.normals for point in both if point.psnr("D2") is not None}
        if any(name.startswith(ESTIMATED) for name in normals):
            yield _ESTIMATED_NORMALS
        if "" in normals:
            yield _UNKNOWN_NORMALS
    if (mean.enc_time_ratio or mean.lossless_enc_time_ratio) and any(point.enc_s and not point.cpu for point in both):
        yield _UNKNOWN_PROCESSOR
