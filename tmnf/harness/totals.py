"""Adding up jobs into the rows of the results."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from tmnf.harness.hashes import digest
from tmnf.harness.records import Complexity, JobResult, Outcome, Run, Score
from tmnf.metrics.distortion import mean_psnr
from tmnf.report.points import FAILED, Point, PointKey, absent_point, grouped, yuv_psnr


def all_points(run: Run) -> list[Point]:
    """The run's points curve by curve, with an absent one for each that failed or has no jobs."""
    jobs = {job.point: job for job in run.jobs}
    absent = [absent_point(*each.point, each.cause, each.sequence_class) for each in run.absent]
    measured = {point.key: point for point in totals(run.jobs)}
    points = [
        *(measured.get(key) or absent_point(*key, FAILED, job.sequence_class) for key, job in jobs.items()),
        *absent,
    ]
    by_codec = [point for codec in grouped(points, lambda point: point.codec).values() for point in codec]
    return [point for curve in grouped(by_codec, lambda point: point.curve).values() for point in curve]


def totals(results: Iterable[JobResult], whole_only: bool = True) -> list[Point]:
    """A point for each codec, sequence and rate. One that lacks a frame would mislead, and is left out."""
    return [_total(first, outcomes) for first, outcomes in _grouped(results, whole_only)]


def budgets(results: Iterable[JobResult]) -> dict[PointKey, dict[str, int]]:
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
    for group in grouped(results, lambda result: result.point).values():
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
    # An exact frame is not measured, and has no holes.
    shares = [score.see_through or 0 for score in scores if score.see_through is not None or not score.d1_mse]
    has_see_through = len(shares) == len(scores) and any(score.d1_mse for score in scores)
    counts = [outcome.complexity or Complexity() for outcome in outcomes]
    weights = [each.weights for each in counts if each.weights is not None]
    macs = [each.macs for each in counts if each.macs is not None]
    hashes = [score.positions_hash for score in scores]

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
        see_through=round(statistics.fmean(shares), 9) if has_see_through else None,
        sequence_class=first.sequence_class,
        content=f"xyz-{digest(hashes)}" if all(hashes) else "",
        weights=max(weights) if len(weights) == len(counts) else None,
        macs_per_point=round(sum(macs) / points, 1) if len(macs) == len(counts) else None,
        device="; ".join(sorted({outcome.device for outcome in outcomes})),
    )
