"""Adding up jobs into the rows of the results."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from tmnf.harness.records import JobResult, Outcome, Score
from tmnf.metrics.distortion import mean_psnr
from tmnf.report.results import Point, yuv_psnr


def totals(results: Iterable[JobResult], whole_only: bool = True) -> list[Point]:
    """A point for each codec, sequence and rate. One that lacks a frame would mislead, and is left out."""
    return [_total(first, outcomes) for first, outcomes in _grouped(results, whole_only)]


def budgets(results: Iterable[JobResult]) -> dict[tuple[str, str, str], dict[str, int]]:
    """The bytes in each part of the streams, by codec, sequence and rate, for the codecs that report them."""
    found = {}
    for first, outcomes in _grouped(results, whole_only=True):
        if all(outcome.parts for outcome in outcomes):
            parts: Counter[str] = Counter()
            for outcome in outcomes:
                parts.update(outcome.parts)
            found[first.point] = dict(parts)
    return found


def attribute_psnrs(scores: Sequence[Score]) -> dict[str, float]:
    """The PSNR over the frames, for each of y, u, v and reflectance that all of them have."""
    names = [name for name in scores[0].attribute_mse if all(name in score.attribute_mse for score in scores)]
    # `mean_psnr` is made for geometry, whose numerator is three times the squared peak.
    return {name: round(mean_psnr([3 * score.attribute_mse[name] for score in scores], 1), 7) for name in names}


def _grouped(results: Iterable[JobResult], whole_only: bool) -> Iterator[tuple[JobResult, list[Outcome]]]:
    groups: dict[tuple[str, str, str], list[JobResult]] = {}
    for result in results:
        groups.setdefault(result.point, []).append(result)
    for group in groups.values():
        outcomes = [result.outcome for result in group if result.outcome]
        if not whole_only or sum(len(outcome.frames) for outcome in outcomes) == group[0].sequence_frames:
            cpu = "; ".join(sorted({result.cpu for result in group}))
            yield replace(group[0], cpu=cpu), outcomes


def _total(first: JobResult, outcomes: Sequence[Outcome]) -> Point:
    scores = [frame.score for outcome in outcomes for frame in outcome.frames]
    size, points = sum(outcome.bytes for outcome in outcomes), sum(score.points for score in scores)
    d2_errors = [score.d2_mse for score in scores if score.d2_mse is not None]
    attributes = [outcome.attribute_bytes for outcome in outcomes if outcome.attribute_bytes]
    psnrs = attribute_psnrs(scores)

    def rate(count: int) -> float:
        return round(8 * count / points, 9)

    return Point(
        codec=first.codec,
        sequence=first.sequence,
        rate_point=first.rate_point,
        frames=len(scores),
        points=points,
        bytes=size,
        bpp=rate(size),
        d1_psnr=round(mean_psnr([score.d1_mse for score in scores], first.peak), 7),
        d2_psnr=round(mean_psnr(d2_errors, first.peak), 7) if d2_errors else None,
        peak=first.peak,
        normals=first.normals if d2_errors else "",
        decoded_points=sum(score.decoded_points for score in scores),
        enc_s=round(sum(outcome.encoder.cpu_s for outcome in outcomes), 3),
        dec_s=round(sum(outcome.decoder.cpu_s for outcome in outcomes), 3),
        enc_wall_s=round(sum(outcome.encoder.wall_s for outcome in outcomes), 3),
        dec_wall_s=round(sum(outcome.decoder.wall_s for outcome in outcomes), 3),
        enc_peak_mb=max(outcome.encoder.peak_mb for outcome in outcomes),
        dec_peak_mb=max(outcome.decoder.peak_mb for outcome in outcomes),
        threads=first.threads,
        cpu=first.cpu,
        source=first.codec_version,
        geometry_bpp=rate(size - sum(each.total for each in attributes)) if attributes else None,
        colour_bpp=rate(sum(each.colour for each in attributes)) or None,
        reflectance_bpp=rate(sum(each.reflectance for each in attributes)) or None,
        y_psnr=psnrs.get("y"),
        u_psnr=psnrs.get("u"),
        v_psnr=psnrs.get("v"),
        yuv_psnr=yuv_psnr(psnrs.get("y"), psnrs.get("u"), psnrs.get("v")),
        reflectance_psnr=psnrs.get("reflectance"),
    )
