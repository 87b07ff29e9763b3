"""The files that a run ends with."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from tmnf.files import atomic_write
from tmnf.harness.notices import notices
from tmnf.harness.records import FORMAT_VERSION, STILL_FILE, Definition, JobResult, Run
from tmnf.harness.totals import all_points, attribute_psnrs, budgets
from tmnf.report.comparison import Comparison, compare_all
from tmnf.report.page import Page, render_page
from tmnf.report.points import Point, grouped, measured
from tmnf.report.results import format_results
from tmnf.report.selection import with_shipped
from tmnf.report.sheets import format_sheet

RESULTS_CSV, FRAMES_CSV, REPORT = OUTPUT_FILES = ("results.csv", "frames.csv", "report.html")

_CHANNELS = ("y", "u", "v", "reflectance")
_FRAME_COLUMNS = (
    *("codec", "sequence", "rate_point", "frame", "points", "bytes", "d1_psnr", "d2_psnr", "decoded_points"),
    *("frames_in_stream", "enc_s", "enc_wall_s", "enc_peak_mb", "dec_s", "dec_wall_s", "dec_peak_mb"),
    *("input_sha256", "bitstream_sha256", "decoded_sha256", "format_version"),
    *(f"{name}_psnr" for name in _CHANNELS),
    "see_through",
)


class Summary(msgspec.Struct, frozen=True):
    points: list[Point]
    comparisons: list[Comparison]
    failures: list[JobResult]
    absent: list[Point]
    notices: list[str]


def write_outputs(out: Path, run: Run, anchors: Sequence[str]) -> Summary:
    """Write the files that `run` gives. They depend on nothing else but the choice of anchors."""
    points = all_points(run)
    _write(out / RESULTS_CSV, format_results(points))
    _write(out / FRAMES_CSV, format_sheet(_FRAME_COLUMNS, _frame_rows(run)))

    kinds = {(point.sequence, point.lossless) for point in points}
    known = [point for point in with_shipped(points) if (point.sequence, point.lossless) in kinds]
    codecs = grouped(known, lambda point: point.codec)
    own = grouped(points, lambda point: point.codec)
    definitions = {job.codec: job.definition for job in run.jobs}
    tested = [name for name in own if name not in anchors]
    pairs = dict.fromkeys(
        (anchor, name)
        for name in tested
        for anchor in (definitions.get(name, Definition()).base, *anchors)
        if anchor in codecs
    )
    comparisons = [
        _explained(each, definitions) for each in compare_all((codecs[anchor], own[name]) for anchor, name in pairs)
    ]
    drawn = [*(own[name] for name in tested), *(codecs[name] for name in anchors if name in codecs)]

    failures = [result for result in run.jobs if result.failure]
    stills = [(job.point, out / job.folder / STILL_FILE) for job in run.jobs]
    page = Page(
        title=run.title,
        notices=notices(run, known, anchors),
        failures=[describe_failure(result, Path()) for result in failures],
        comparisons=comparisons,
        measured=points,
        curves=[point for codec in drawn for point in codec],
        budgets=budgets(run.jobs),
        stills={key: path.read_bytes() for key, path in stills if path.exists()},
        definitions={name: f"{each.base} {each.options}".strip() for name, each in definitions.items() if each.base},
    )
    _write(out / REPORT, render_page(page))
    return Summary(
        measured(points), comparisons, failures, [point for point in points if point.absent], [*page.notices]
    )


def _explained(comparison: Comparison, definitions: Mapping[str, Definition]) -> Comparison:
    """Add to the notes what a variant is, and whether more than its options sets it apart from its base."""
    test = definitions.get(comparison.test, Definition())
    anchor = definitions.get(comparison.anchor, Definition())
    is_against_base = test.base == comparison.anchor
    notes = []
    if test.options and (test.is_variant or is_against_base):
        notes.append(f"{comparison.test} is {test.base} with the options {test.options}.")
    if is_against_base and test.program != anchor.program:
        notes.append(f"The results of {test.base} are from another program or version than those of {comparison.test}.")
    return msgspec.structs.replace(comparison, notes=(*notes, *comparison.notes))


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
            stream = len(outcome.frames), *usage
            yield (*job.point, frame.number, *figures, *stream, *hashes, FORMAT_VERSION, *psnrs, score.see_through)
