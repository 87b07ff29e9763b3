"""One codec against an anchor: the figures of MPEG's table, for each sequence and on average."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from tmnf.report.bd import EVERYWHERE, Figure, Method, Range, bd_figures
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
    lossless_ratio: Figure | None = None
    lossless_enc_time_ratio: Figure | None = None
    lossless_dec_time_ratio: Figure | None = None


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
    """Compare each (anchor, test), but for those where one is only lossy and the other only lossless."""
    comparisons = (compare(anchor, test, method, d1_range, d2_range) for anchor, test in pairs)
    return [comparison for comparison in comparisons if comparison.mean != Figures()]


def compare(
    anchor: Points, test: Points, method: Method = "pchip", d1_range: Range = EVERYWHERE, d2_range: Range = EVERYWHERE
) -> Comparison:
    """Compare two codecs on each sequence that `test` has."""
    names = list(dict.fromkeys(point.sequence for point in test))
    cells: dict[str, dict[str, Figure]] = {}
    for name in names:
        pair = [point for point in anchor if point.sequence == name], [p for p in test if p.sequence == name]
        lossy = [point for point in pair[0] if not point.lossless], [p for p in pair[1] if not p.lossless]
        lossless = _lossless(pair[0]), _lossless(pair[1])
        row = cells[name] = {}
        for metric, psnr_range in (("D1", d1_range), ("D2", d2_range)):
            if all(any(point.psnr(metric) is not None for point in side) for side in (anchor, test)):
                row[f"{metric.lower()}_bd_rate"], row[f"{metric.lower()}_bd_psnr"] = _deltas(
                    *lossy, metric, method, psnr_range
                )
        for field, column, exact in _RATIOS:
            if all(any(p.lossless == exact and getattr(p, column) for p in side) for side in (anchor, test)):
                row[field] = _ratio(*(lossless if exact else lossy), column)
    mean = {field: _mean([row[field] for row in cells.values()], "time" in field) for field in cells[names[0]]}
    rows = {name: Figures(**row) for name, row in cells.items()}
    notes = _notes(anchor, test, Figures(**mean), d1_range, d2_range)
    return Comparison(anchor[0].codec, test[0].codec, method, rows, Figures(**mean), tuple(notes))


# The field of `Figures`, the field of `Point` that it divides, and whether of lossless points.
_RATIOS = (
    ("enc_time_ratio", "enc_s", False),
    ("dec_time_ratio", "dec_s", False),
    ("lossless_ratio", "bpp", True),
    ("lossless_enc_time_ratio", "enc_s", True),
    ("lossless_dec_time_ratio", "dec_s", True),
)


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


def _deltas(anchor: Points, test: Points, metric: str, method: Method, psnr_range: Range) -> tuple[Figure, Figure]:
    measured = [point for point in (*anchor, *test) if point.psnr(metric) is not None]
    normals = {point.normals for point in measured}
    # Normals of unstated origin may be the same as any supplied ones, but cannot be TMNF's own estimate.
    if not any(name.startswith(ESTIMATED) for name in normals):
        normals.discard("")
    obstacle = _obstacle(anchor, test)
    if not obstacle and len({point.peak for point in measured} - {None}) > 1:
        obstacle = "mixed peaks"
    if not obstacle and metric == "D2" and len(normals) > 1:
        obstacle = "different normals"
    if obstacle:
        return (Figure(remark=obstacle),) * 2
    curves = [[(p.bpp, psnr) for p in side if (psnr := p.psnr(metric)) is not None] for side in (anchor, test)]
    return bd_figures(curves[0], curves[1], method, psnr_range)


def _ratio(anchor: Points, test: Points, column: str) -> Figure:
    """The ratio of the geometric means, as MPEG's workbook has it for run times."""
    if obstacle := _obstacle(anchor, test):
        return Figure(remark=obstacle)
    means = []
    for role, side in (("anchor", anchor), ("test", test)):
        values = [getattr(point, column) for point in set(side)]
        if not all(values):
            return Figure(remark=f"no time in {role}")
        if column == "bpp" and len(set(values)) > 1:
            return Figure(remark=f"several in {role}")
        means.append(statistics.geometric_mean(values))
    return Figure(means[1] / means[0])


def _mean(figures: Sequence[Figure], geometric: bool) -> Figure:
    values = [figure.value for figure in figures if figure.value is not None]
    if not values:
        return Figure(remark="none")
    average: Callable[[list[float]], float] = statistics.geometric_mean if geometric else statistics.fmean
    return Figure(average(values), remark="" if len(values) == len(figures) else f"{len(values)} of {len(figures)}")


def _notes(anchor: Points, test: Points, mean: Figures, d1_range: Range, d2_range: Range) -> Iterator[str]:
    tested = {point.sequence for point in test}
    both = [point for point in (*anchor, *test) if point.sequence in tested]
    for metric, (low, high) in (("D1", d1_range), ("D2", d2_range)):
        if (low, high) != EVERYWHERE:
            yield f"{metric} curves are cut to the range {low:g} to {high:g} dB."
    if untested := dict.fromkeys(point.sequence for point in anchor if point.sequence not in tested):
        yield f"Only in the anchor: {', '.join(untested)}."
    for metric, shown in (("D1", True), ("D2", mean.d2_bd_rate)):
        blank = [point for point in both if not point.lossless and point.psnr(metric) is None]
        if blank and shown:
            listed = ", ".join(f"{p.codec} on {p.sequence} at {p.rate_point or f'{p.bpp:g} bpp'}" for p in blank[:4])
            yield f"Left out for want of a {metric} PSNR: {listed}{f' and {len(blank) - 4} more' * (len(blank) > 4)}."
    if mean.d2_bd_rate and mean.d2_bd_rate.value is not None:
        normals = {point.normals for point in both if point.psnr("D2") is not None}
        if any(name.startswith(ESTIMATED) for name in normals):
            yield "D2 is measured with normals that TMNF estimated."
        if "" in normals:
            yield "The results do not say which normals D2 used; it is comparable only if they were the same."
    if (mean.enc_time_ratio or mean.lossless_enc_time_ratio) and len({p.cpu for p in both if p.enc_s}) > 1:
        yield "The times are not known to come from the same processor."
