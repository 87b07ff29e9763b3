"""Progress reports of long jobs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Progress(Protocol):
    """A job calls its `Progress` to say which step it has reached."""

    def __call__(self, step: str, done: float | None = None) -> None:
        """Report that the job is at `step`. A long step also gives the share of it that is done."""


def silent(step: str, done: float | None = None) -> None:
    """Report nothing. This is the `Progress` of callers who want none."""


def prefixed(progress: Progress, prefix: str) -> Progress:
    """Return the `Progress` of one part of a job, which puts `prefix` before each step's name."""

    def report(step: str, done: float | None = None) -> None:
        progress(prefix + step, done)

    return report


@contextmanager
def progress_line() -> Iterator[Progress]:
    """Yield a `Progress` that writes to standard error.

    On a terminal it rewrites one line. In a log it writes a line for each step, and for each fifth of a long one.
    """
    from tqdm import tqdm

    with tqdm(bar_format="[{elapsed}] {desc}", leave=False, disable=None) as line:
        logged: set[str] = set()

        def show(step: str, done: float | None = None) -> None:
            text = step if done is None else f"{step}: {done if not line.disable else int(done * 5) / 5:.0%}"
            if not line.disable and text != line.desc:
                line.set_description_str(text)
            elif line.disable and text not in logged:
                logged.add(text)
                sys.stderr.write(text + "\n")

        yield show
