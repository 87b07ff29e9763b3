"""Whether two codecs' points on one sequence are like for like, in the words that a table's cell then shows.

An obstacle takes the place of a figure. A mark stands beside a figure that is sound but covers less than was planned.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from tmnf.report.metrics import Metric
from tmnf.report.names import listed
from tmnf.report.points import ESTIMATED, FAILED, Point, grouped, measured

Points = Sequence[Point]


def obstacle(anchor: Points, test: Points) -> str:
    """What forbids any figure. A curve with a failed point is no longer the curve that the condition defines."""
    for role, side in (("test", test), ("anchor", anchor)):
        if not side:
            return f"not in {role}"
        if not measured(side):
            return f"{role}: {listed(point.absent for point in side)}"
        if failed := [point for point in side if point.absent == FAILED]:
            return f"{role} {_rate_points(failed)} {FAILED}"
        for name, points in grouped(set(side), lambda point: point.rate_point).items():
            if name and len(points) > 1:
                return f"{role} has {name} twice"
    return "" if is_one_content([*anchor, *test]) else "different content"


def is_one_content(points: Points) -> bool:
    # Counts differ a little between tools, which do or do not count duplicated points.
    counts = [point.points for point in points if point.points]
    if counts and max(counts) > 1.001 * min(counts):
        return False
    return not _differ(points, lambda point: point.frames) and not _differ(points, lambda point: point.content)


def curve_obstacle(anchor: Points, test: Points, metric: Metric) -> str:
    """What forbids a delta between the curves of `metric`."""
    if found := obstacle(anchor, test):
        return found
    points = [point for point in (*anchor, *test) if point.on_curve(metric.name)]
    if metric.bits == "geometry" and have_mixed_peaks(points):
        return "mixed peaks"
    normals = {point.normals for point in points}
    # Normals of unstated origin may be the same as any supplied ones, but cannot be TMNF's own estimate.
    if not any(name.startswith(ESTIMATED) for name in normals):
        normals.discard("")
    if metric.name == "D2" and len(normals) > 1:
        return "different normals"
    return bits_obstacle(points, metric.bits)


def bits_obstacle(points: Points, bits: str) -> str:
    """What makes that share of the streams mean different things at different points."""
    if bits == "geometry" and len({point.hides_attribute_bits for point in points}) > 1:
        return "attribute bits unknown"
    coded = {(bool(point.colour_bpp), bool(point.reflectance_bpp)) for point in points} - {(False, False)}
    return "different attributes" if bits == "total" and len(coded) > 1 else ""


def have_mixed_peaks(points: Points) -> bool:
    return _differ(points, lambda point: point.peak)


def time_obstacle(points: Points) -> str:
    if _differ(points, lambda point: point.cpu):
        return "different processors"
    if _differ(points, lambda point: point.device):
        return "different devices"
    return "different threads" if _differ(points, lambda point: point.threads) else ""


def shared_rate_points(anchor: Points, test: Points) -> tuple[Points, Points]:
    """The points that both sides have, since run times depend on the rate. Unnamed ones must be equal in number."""
    sides = measured(anchor), measured(test)
    if not any(point.rate_point for side in sides for point in side):
        return sides if len(set(sides[0])) == len(set(sides[1])) else ((), ())
    names = {point.rate_point for point in sides[0]} & {point.rate_point for point in sides[1]}
    return [p for p in sides[0] if p.rate_point in names], [p for p in sides[1] if p.rate_point in names]


def curve_marks(anchor: Points, test: Points, metric: Metric) -> Iterator[str]:
    """Name the points that the curves of `metric` lack."""

    def cause(point: Point) -> str:
        is_exact = getattr(point, f"{metric.channel.lower()}_psnr") == math.inf
        return point.absent or ("" if is_exact or point.on_curve(metric.name) else f"without {metric.channel}")

    for role, side in (("test", test), ("anchor", anchor)):
        yield from (f"{role} {_rate_points(points)} {why}" for why, points in grouped(side, cause).items() if why)
        # An error along a normal cannot exceed the whole error.
        if metric.bits == "geometry" and any((p.psnr("D2") or math.inf) < (p.psnr("D1") or 0) - 0.01 for p in side):
            yield f"{role} has D2 below D1"


def _rate_points(points: Points) -> str:
    return listed((point.rate_point or f"{point.bpp:g} bpp" for point in points), most=3)


def _differ(points: Points, value: Callable[[Point], object]) -> bool:
    """A point that does not state the value agrees with any."""
    return len({value(point) for point in points} - {None, ""}) > 1
