"""The errors that users are meant to see."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class TmnfError(Exception):
    """Something is wrong with the user's input. The message is one line that names the cause."""


class BitstreamError(TmnfError):
    """A stream or a prior file cannot be decoded."""


class Violation(BitstreamError):
    """A syntax element breaks a clause of the specification. `offset` is in bits."""

    def __init__(self, element: str, clause: str, cause: str, offset: int | None = None) -> None:
        super().__init__(element, clause, cause, offset)
        self.element = element
        self.clause = clause
        self.cause = cause
        self.offset = offset

    def __str__(self) -> str:
        place = "" if self.offset is None else f" at bit {self.offset}"
        return f"{self.element}{place}: {self.cause} (clause {self.clause})"


@contextmanager
def located(offsets: Mapping[str, int]) -> Iterator[None]:
    """Give a violation the offset of its element, which the decoding process does not know."""
    try:
        yield
    except Violation as violation:
        if violation.offset is None:
            violation.offset = offsets.get(violation.element)
        raise


class CloudError(TmnfError):
    """A cloud cannot be coded as asked. The message does not name its file, which only the caller knows."""
