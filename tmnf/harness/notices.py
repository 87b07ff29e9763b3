"""What a reader of a run's tables must know. It is all drawn from the records that the tables come from."""

from collections.abc import Iterator, Sequence

from tmnf.harness.records import JobResult, Run
from tmnf.report.names import listed
from tmnf.report.points import NO_FRAMES, OUTDATED, Point, grouped, measured


def notices(run: Run, known: Sequence[Point], anchors: Sequence[str]) -> list[str]:
    """`known` has the run's points and the shipped ones that go with them."""
    codecs = {point.codec for point in measured(known)}
    found = [*_absences(run), *_streams(run.jobs)]
    for name in (name for name in anchors if name not in codecs):
        has_failed = any(job.codec == name for job in run.jobs)
        why = "its jobs failed" if has_failed else "it has no results here, and none are shipped for this content"
        found.append(f"No figure is given against the anchor {name}: {why}.")
    for job in run.jobs:
        if job.definition.is_variant and job.definition.base not in codecs:
            found.append(
                f"{job.codec} is not compared with its base: add --codec {job.definition.base} to run that too."
            )
    return list(dict.fromkeys(found))


def _absences(run: Run) -> Iterator[str]:
    coded = {job.sequence for job in run.jobs if job.outcome}
    for (cause, detail), absences in grouped(run.absent, lambda each: (each.cause, each.detail)).items():
        codecs = listed(each.codec for each in absences)
        if cause == NO_FRAMES and absences[0].sequence in coded:
            yield f"The frames of {absences[0].sequence} were not found for some rate points of {codecs}."
        elif cause == NO_FRAMES:
            yield detail
        elif cause == OUTDATED:
            points = listed(" ".join(each.point) for each in absences)
            yield f"Since {detail}, these results are left out until they are run again: {points}."


def _streams(jobs: Sequence[JobResult]) -> Iterator[str]:
    for job in jobs:
        if not (outcome := job.outcome):
            continue
        if not outcome.agreement_checked:
            yield f"{job.codec} writes no reconstruction to check its decoder against."
        if len(outcome.files) > 1:
            yield f"The rate of {job.codec} counts {len(outcome.files)} files: {listed(outcome.files)}."
        if outcome.complexity and outcome.complexity.failure:
            yield f"Weights and MACs of {job.codec} {job.rate_point} are not counted: {outcome.complexity.failure}"
