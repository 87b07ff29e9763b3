"""A whole run: do the jobs that are due, then write the results."""

import fcntl
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace
from tqdm import tqdm

from tmnf.errors import TmnfError
from tmnf.files import check_outputs
from tmnf.harness.history import joined
from tmnf.harness.jobs import JobSettings
from tmnf.harness.outputs import OUTPUT_FILES, Summary, write_outputs
from tmnf.harness.plan import Choice, Task, plan
from tmnf.harness.pools import run_locally, run_on_cluster
from tmnf.harness.records import RUN_FILE, Failure, JobResult, Run, read_record, write_record
from tmnf.harness.totals import totals
from tmnf.parallel import available_cores
from tmnf.report.tables import quality

_LOCK_FILE = ".lock"


def run(choice: Choice, settings: JobSettings, at_once: int | None = None, scheduler: str | None = None) -> Summary:
    """Run what `choice` holds. Failed jobs do not end the run. The summary covers this run's codecs."""
    out = settings.out
    with _claimed(out, choice.condition.title) as earlier:
        coded = {job.sequence for job in earlier.jobs if job.outcome}
        told = [
            f"{clip.name} keeps its earlier results; its frames were not found now" if clip.name in coded else detail
            for clip, detail in choice.missing
        ]
        for message in (*told, *choice.skipped):
            _tell(message)
        tasks = plan(choice, settings)
        results = _finish(tasks, settings, at_once, scheduler)
        record = joined(earlier, choice, tasks, results, settings)
        write_record(out / RUN_FILE, record)
        summary = write_outputs(out, record, choice.condition.anchors)
    for notice in summary.notices:
        if notice not in told:
            _tell(notice)
    codecs = {result.codec for result in results}
    return Summary(
        points=[point for point in summary.points if point.codec in codecs],
        comparisons=[comparison for comparison in summary.comparisons if comparison.test in codecs],
        failures=[result for result in results if result.failure],
        absent=[point for point in summary.absent if point.codec in codecs],
        notices=summary.notices,
    )


def _tell(message: str) -> None:
    tqdm.write(message, sys.stderr)


@contextmanager
def _claimed(out: Path, title: str) -> Iterator[Run]:
    """Hold `out` for this run alone, and give its record. Files that no run wrote are never overwritten."""
    if not (out / RUN_FILE).exists():
        if out.exists() and not out.is_dir():
            raise TmnfError(f"{out}: not a folder")
        if taken := [name for name in (*OUTPUT_FILES, "content") if (out / name).exists()]:
            raise TmnfError(f"{out}: holds '{taken[0]}' but no {RUN_FILE}, so it is not a run; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
    with (out / _LOCK_FILE).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise TmnfError(f"{out}: another run is using this folder; wait for it, or choose another --out") from error
        except OSError:
            _tell(f"{out}: this file system has no locks, so do not start a second run in the folder")
        if not (out / RUN_FILE).exists():
            write_record(out / RUN_FILE, Run(title=title))
        check_outputs(out / name for name in (RUN_FILE, *OUTPUT_FILES))
        yield read_record(out / RUN_FILE, Run)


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
    return f"{point.bpp:.4f} bpp, {quality(point)}, enc {point.enc_wall_s:.1f} s, dec {point.dec_wall_s:.1f} s"
