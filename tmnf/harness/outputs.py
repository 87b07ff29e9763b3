"""The files that a run ends with."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from tmnf.files import atomic_write
from tmnf.harness.records import FORMAT_VERSION, STILL_FILE, JobResult, Run
from tmnf.harness.totals import attribute_psnrs, budgets, totals
from tmnf.report.comparison import Comparison, compare_all
from tmnf.report.page import Page, render_page
from tmnf.report.results import Point, codec_names, format_results
from tmnf.report.selection import with_shipped
from tmnf.report.sheets import format_sheet

RESULTS_CSV, FRAMES_CSV, REPORT = OUTPUT_FILES = ("results.csv", "frames.csv", "report.html")

_CHANNELS = ("y", "u", "v", "reflectance")
_FRAME_COLUMNS = (
    *("codec", "sequence", "rate_point", "frame", "points", "bytes", "d1_psnr", "d2_psnr", "decoded_points"),
    *("frames_in_stream", "enc_s", "enc_wall_s", "enc_peak_mb", "dec_s", "dec_wall_s", "dec_peak_mb"),
    *("input_sha256", "bitstream_sha256", "decoded_sha256", "format_version"),
    *(f"{name}_psnr" for name in _CHANNELS),
)


class Summary(msgspec.Struct, frozen=True):
    points: list[Point]
    comparisons: list[Comparison]
    failures: list[JobResult]


def write_outputs(out: Path, run: Run, anchors: Sequence[str], notices: Sequence[str]) -> Summary:
    points = totals(run.jobs)
    _write(out / RESULTS_CSV, format_results(points))
    _write(out / FRAMES_CSV, format_sheet(_FRAME_COLUMNS, _frame_rows(run)))

    sequences = {point.sequence for point in points}
    lossless = {point.lossless for point in points}
    known = [point for point in with_shipped(points) if point.sequence in sequences and point.lossless in lossless]
    references = [found for name in anchors if (found := [point for point in known if point.codec == name])]
    tested = [[p for p in points if p.codec == name] for name in codec_names(points) if name not in anchors]
    comparisons = compare_all((anchor, test) for test in tested for anchor in references)

    failures = [result for result in run.jobs if result.failure]
    unchecked = dict.fromkeys(job.codec for job in run.jobs if job.outcome and not job.outcome.agreement_checked)
    page = Page(
        title=run.title,
        notices=[*notices, *(f"{name} writes no reconstruction to check its decoder against." for name in unchecked)],
        failures=[describe_failure(result, Path()) for result in failures],
        comparisons=comparisons,
        measured=points,
        curves=list(dict.fromkeys(point for codec in (*tested, *references, points) for point in codec)),
        budgets=budgets(run.jobs),
        stills={job.label: path.read_bytes() for job in run.jobs if (path := out / job.folder / STILL_FILE).exists()},
    )
    _write(out / REPORT, render_page(page))
    return Summary(points, comparisons, failures)


def describe_failure(result: JobResult, out: Path) -> str:
    assert result.failure
    lines = [f"{result.label}: {result.failure.cause}"]
    if result.failure.command:
        lines += [f"  command: {result.failure.command}", f"  log: {out / result.failure.log}"]
    return "\n".join(lines)


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _frame_rows(run: Run) -> Iterator[tuple[object, ...]]:
    """Times and memory are those of the frame's whole stream."""
    for job in run.jobs:
        if not (outcome := job.outcome):
            continue
        usage = (*msgspec.structs.astuple(outcome.encoder), *msgspec.structs.astuple(outcome.decoder))
        for frame in outcome.frames:
            score = frame.score
            d1, d2 = (math.inf if score.d1_mse == 0 else score.d1_psnr), score.d2_psnr
            figures = score.points, frame.bytes, d1, math.inf if score.d2_mse == 0 else d2, score.decoded_points
            hashes = frame.input_sha256, outcome.bitstream_sha256, score.decoded_sha256
            psnrs = map(attribute_psnrs([score]).get, _CHANNELS)
            yield (*job.point, frame.number, *figures, len(outcome.frames), *usage, *hashes, FORMAT_VERSION, *psnrs)
