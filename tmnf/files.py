"""Finding the shipped files, and writing outputs so that nothing is lost."""

import errno
import os
import secrets
import tempfile
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tmnf.errors import TmnfError


def shipped(folder: str) -> Path:
    """The project's `cfg`, `ctc` or `bitstreams` folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    in_wheel = package / "shipped" / folder
    return in_wheel if in_wheel.is_dir() else package.parent / folder


def is_stream(path: Path) -> bool:
    """Devices and pipes, such as /dev/null, are written into; a rename would replace them."""
    return path.is_char_device() or path.is_fifo()


def _identity(path: Path) -> Hashable:
    """The same for all names of one file, links included."""
    if not path.exists():
        return path.resolve()
    status = path.stat()
    return status.st_dev, status.st_ino


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work, outputs that cannot be written or that name an input or each other."""
    taken = {_identity(path): "an input" for path in inputs if path}
    for output in outputs:
        if output is None or is_stream(output):
            continue
        if (identity := _identity(output)) in taken:
            raise TmnfError(f"{output}: this output is also {taken[identity]}")
        taken[identity] = "another output"
        try:
            if output.is_dir():
                raise OSError(errno.EISDIR, "it is a folder")
            if output.exists() and not os.access(output, os.W_OK):
                raise OSError(errno.EACCES, "it is read-only")
            tempfile.TemporaryFile(dir=output.resolve().parent).close()
        except OSError as error:
            raise TmnfError(f"{output}: cannot be written: {error.strerror}") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing. It gets its content whole when the block ends, or stays as it was."""
    if is_stream(path):
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise TmnfError(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
