"""A whole run: do the jobs that are due, then write the results."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace
from tqdm import tqdm

from tmnf.errors import TmnfError
from tmnf.files import check_outputs
from tmnf.harness.condition import Condition
from tmnf.harness.jobs import JobSettings, changes
from tmnf.harness.outputs import OUTPUT_FILES, Summary, write_outputs
from tmnf.harness.plan import Choice, Task, plan
from tmnf.harness.pools import run_locally, run_on_cluster
from tmnf.harness.records import RUN_FILE, Failure, JobResult, Run, read_record, write_record
from tmnf.harness.totals import totals
from tmnf.parallel import available_cores


def run(choice: Choice, settings: JobSettings, at_once: int | None = None, scheduler: str | None = None) -> Summary:
    """Run what `choice` holds. Failed jobs do not end the run. The summary covers this run's codecs."""
    out = settings.out
    _claim(out, choice.condition.title)
    for notice in choice.notices:
        _tell(notice)
    tasks = plan(choice, settings)
    results = _finish(tasks, settings, at_once, scheduler)

    notices = []
    for task, result in zip(tasks, results, strict=True):
        if changed := changes(task.result.fingerprint, result.fingerprint):
            notices.append(
                f"{result.codec}: the {changed[0]} changed during the run, or differs between machines, "
                "so its results are mixed; run again to redo them"
            )
    earlier = [job for job in read_record(out / RUN_FILE, Run).jobs if _still_wanted(job, choice.condition)]
    jobs, changed_codecs = _merged(earlier, results)
    notices += [f"{name} has changed, so its earlier results outside this run are left out" for name in changed_codecs]
    notices = list(dict.fromkeys(notices))
    for notice in notices:
        _tell(notice)
    record = Run(title=choice.condition.title, jobs=jobs)
    write_record(out / RUN_FILE, record)
    summary = write_outputs(out, record, choice.condition.anchors, [*choice.notices, *notices])
    codecs = {result.codec for result in results}
    return Summary(
        [point for point in summary.points if point.codec in codecs],
        [comparison for comparison in summary.comparisons if comparison.test in codecs],
        [result for result in results if result.failure],
    )


def _tell(message: str) -> None:
    tqdm.write(message, sys.stderr)


def _claim(out: Path, title: str) -> None:
    """Make `out` a run's folder, unless that would overwrite files that no run wrote."""
    if (out / RUN_FILE).exists():
        read_record(out / RUN_FILE, Run)
    else:
        if out.exists() and not out.is_dir():
            raise TmnfError(f"{out}: not a folder")
        if taken := [name for name in (*OUTPUT_FILES, "content") if (out / name).exists()]:
            raise TmnfError(f"{out}: holds '{taken[0]}' but no {RUN_FILE}, so it is not a run; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        write_record(out / RUN_FILE, Run(title=title))
    check_outputs(out / name for name in (RUN_FILE, *OUTPUT_FILES))


def _finish(
    tasks: Sequence[Task], settings: JobSettings, at_once: int | None, scheduler: str | None
) -> list[JobResult]:
    results = [task.result for task in tasks]
    # Jobs that start together are on different frames, so that they do not wait for the same normals.
    due = [index for index, task in enumerate(tasks) if task.reason]
    due.sort(key=lambda index: list(tasks[index].job.codec.rates).index(tasks[index].job.rate))
    _tell(f"{len(due)} of {len(tasks)} jobs to run")
    if not due:
        return results
    jobs = [tasks[index].job for index in due]
    if scheduler:
        pool = run_on_cluster(jobs, scheduler, _tell)
    else:
        cores = available_cores()
        at_once = at_once or max(1, cores // settings.threads)
        if (busy := min(at_once, len(jobs)) * settings.threads) > cores:
            _tell(f"{busy} threads share {cores} cores, so wall times will be too long")
        pool = run_locally(jobs, at_once)
    with closing(pool), tqdm(total=len(due), unit="job", leave=False, disable=None) as bar:
        for count, (position, result) in enumerate(pool, 1):
            index = due[position]
            if isinstance(result, BaseException):
                cause = str(result).partition("\n")[0]
                result = replace(results[index], failure=Failure(f"{type(result).__name__}: {cause}"))
            results[index] = result
            _tell(f"[{count}/{len(due)}] {result.label}: {_brief(result)}")
            bar.update()
    return results


def _brief(result: JobResult) -> str:
    if result.failure:
        return f"FAILED: {result.failure.cause}"
    (point,) = totals([result], whole_only=False)
    psnrs = (f"{name} {psnr:.2f} dB" for name in ("D1", "Y", "Reflectance") if (psnr := point.psnr(name)) is not None)
    quality = "exact" if point.lossless else ", ".join(psnrs) or "exact geometry"
    return f"{point.bpp:.4f} bpp, {quality}, enc {point.enc_wall_s:.1f} s, dec {point.dec_wall_s:.1f} s"


def _still_wanted(result: JobResult, condition: Condition) -> bool:
    """Not a rate point that its codec has lost, nor the failure of a variant that is not asked for again."""
    codec = condition.codecs.get(result.codec)
    return result.rate_point in codec.rates if codec else not result.failure


def _merged(earlier: Sequence[JobResult], new: Sequence[JobResult]) -> tuple[tuple[JobResult, ...], list[str]]:
    """Earlier results in this folder stay, unless they would share a curve with another version of their codec.

    Returns the results, in an order that a further run does not upset, and the codecs that lost some.
    """
    points = {result.point for result in new}
    versions = {result.codec: result.fingerprint.codec for result in new}
    others = [result for result in earlier if result.point not in points]
    kept = [r for r in others if versions.get(r.codec, r.fingerprint.codec) == r.fingerprint.codec]
    order: dict[tuple[str, ...], int] = {}
    for result in (*earlier, *new):
        for depth in (1, 2, 3):
            order.setdefault(result.point[:depth], len(order))
    merged = sorted((*kept, *new), key=lambda result: [order[result.point[:depth]] for depth in (1, 2, 3)])
    lost = {result.point for result in others} - {result.point for result in kept}
    return tuple(merged), sorted({codec for codec, _, _ in lost})
