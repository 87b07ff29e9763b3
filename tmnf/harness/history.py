"""Joining a run's results with the earlier ones in its folder, so that no curve mixes what does not belong together."""

from collections.abc import Iterator, Sequence

from tmnf.harness.condition import Condition
from tmnf.harness.content import clips_of
from tmnf.harness.hashes import file_hash
from tmnf.harness.jobs import JobSettings, settings_hash
from tmnf.harness.plan import Choice, Task
from tmnf.harness.records import JOBS_FOLDER, Absence, JobResult, Run
from tmnf.report.names import file_name
from tmnf.report.points import LOSSLESS, NO_FRAMES, NOT_RUN, OUTDATED, PointKey, grouped


def joined(
    earlier: Run, choice: Choice, tasks: Sequence[Task], results: Sequence[JobResult], settings: JobSettings
) -> Run:
    """The folder's new record. Each rate point that was planned has its jobs in it, or else an absence."""
    fresh = {result.point for result in results}
    others = [job for job in earlier.jobs if job.point not in fresh and _is_wanted(job, choice.condition, settings)]
    versions = _versions(tasks, results)
    outdated = {absence.point: absence for absence in _outdated(others, versions, choice, settings)}
    for task, result in zip(tasks, results, strict=True):
        planned = task.result.fingerprint
        if result.fingerprint.codec != versions[result.codec] or result.fingerprint.settings != planned.settings:
            outdated[result.point] = _absence(result, f"a file of {result.codec} changed during the run")
    jobs = _in_order([job for job in (*others, *results) if job.point not in outdated], earlier.jobs)

    located = {content.clip.name for content in choice.contents}
    absent = {absence.point: absence for absence in _not_run(jobs, choice)}
    for absence in earlier.absent:
        has_frames_again = absence.cause == NO_FRAMES and absence.sequence in located
        if _is_wanted(absence, choice.condition, settings) and not has_frames_again:
            absent[absence.point] = absence
    absent |= {absence.point: absence for absence in _without_frames(choice)} | outdated
    present = {job.point for job in jobs}
    return Run(
        title=choice.condition.title,
        jobs=tuple(jobs),
        absent=tuple(absence for point, absence in absent.items() if point not in present),
    )


def _is_wanted(record: JobResult | Absence, condition: Condition, settings: JobSettings) -> bool:
    """A record goes when its codec has lost that rate point, or when the user has removed a variant's folder."""
    if codec := condition.codecs.get(record.codec):
        return record.rate_point in codec.rates
    jobs = settings.out / JOBS_FOLDER
    return not jobs.exists() or (jobs / file_name(record.codec)).exists()


def _versions(tasks: Sequence[Task], results: Sequence[JobResult]) -> dict[str, str]:
    """The hash of each codec as it was planned, unless no job found it so, as on a cluster of other machines."""
    versions = {result.codec: result.fingerprint.codec for result in results}
    for task, result in zip(tasks, results, strict=True):
        if result.fingerprint.codec == task.result.fingerprint.codec:
            versions[result.codec] = result.fingerprint.codec
    return versions


def _outdated(
    records: Sequence[JobResult], versions: dict[str, str], choice: Choice, settings: JobSettings
) -> Iterator[Absence]:
    """Frames are checked for every codec, but a codec only once it runs again: an old version may be the anchor."""
    clips = {clip.name: clip for clip in clips_of(choice.condition)}
    paths = {(each.clip.name, frame.number): frame.path for each in choice.contents for frame in each.frames}
    for record in records:
        clip = clips.get(record.sequence)
        frames = record.outcome.frames if record.outcome else ()
        sources = [(paths.get((record.sequence, frame.number)), frame.input_sha256) for frame in frames]
        if record.failure and record.failure.log and not (settings.out / record.folder).exists():
            # Deleting a failed job's folder is how a user accepts the curve without that point.
            yield Absence(*record.point, NOT_RUN, "", record.sequence_class)
        elif any(path and file_hash(path) != then for path, then in sources):
            yield _absence(record, f"the frames of {record.sequence} have changed")
        elif record.codec not in versions:
            continue
        elif record.fingerprint.codec != versions[record.codec]:
            yield _absence(record, f"{record.codec} has changed")
        elif clip:
            codec = choice.condition.codecs[record.codec]
            if record.fingerprint.settings != settings_hash(codec, record.rate_point, clip, record.threads, settings):
                yield _absence(record, f"settings of {record.codec} have changed")


def _absence(record: JobResult, detail: str) -> Absence:
    return Absence(*record.point, OUTDATED, detail, record.sequence_class)


def _without_frames(choice: Choice) -> Iterator[Absence]:
    for clip, detail in choice.missing:
        for codec, rates in choice.codecs:
            yield from (
                Absence(codec.name, clip.name, rate, NO_FRAMES, detail, clip.spec.sequence_class) for rate in rates
            )


def _not_run(jobs: Sequence[JobResult], choice: Choice) -> Iterator[Absence]:
    """The points that the condition has for each of its lossy curves that has been begun."""
    rates = {codec.name: tuple(codec.rates) for codec, _ in choice.codecs} | choice.condition.run
    clips = {clip.name for clip in clips_of(choice.condition)}
    lossy = (job for job in jobs if job.rate_point.lower() != LOSSLESS and job.sequence in clips)
    for (codec, sequence), (first, *_) in grouped(lossy, lambda job: job.point[:2]).items():
        for rate in rates.get(codec, ()):
            if rate.lower() != LOSSLESS:
                yield Absence(codec, sequence, rate, NOT_RUN, "", first.sequence_class)


def _in_order(jobs: Sequence[JobResult], earlier: Sequence[JobResult]) -> list[JobResult]:
    """By codec, sequence and rate point, each in an order that a further run does not upset."""
    order: dict[tuple[str, ...], int] = {}

    def place(point: PointKey) -> list[int]:
        return [order.setdefault(point[:depth], len(order)) for depth in (1, 2, 3)]

    for job in (*earlier, *jobs):
        place(job.point)
    return sorted(jobs, key=lambda job: place(job.point))
