"""How long jobs say where they are."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, step: str, done: float | None = None) -> None:
        """The job is at `step`. A long step also reports the share of it that is done."""


def silent(step: str, done: float | None = None) -> None:
    """The `Progress` of callers who want none."""


def prefixed(progress: Progress, prefix: str) -> Progress:
    """The `Progress` of one part of a job."""

    def report(step: str, done: float | None = None) -> None:
        progress(prefix + step, done)

    return report
