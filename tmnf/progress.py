"""How long jobs say where they are."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, step: str, done: float | None = None) -> None:
        """The job is at `step`. A long step also reports the share of it that is done."""


def silent(step: str, done: float | None = None) -> None:
    """The `Progress` of callers who want none."""
