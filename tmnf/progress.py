"""How long jobs say where they are."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def progress_line() -> Iterator[Progress]:
    """One line that rewrites itself on a terminal. In a log, a line for each step and each fifth of a long one."""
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
