"""Finding the shipped files, and writing outputs so that nothing is lost."""

import errno
import fcntl
import hashlib
import io
import os
import secrets
import stat
import sys
import tempfile
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from tmnf.errors import TmnfError

_STANDARD_OUTPUT = 1
# Linux gives up after this many.
_MAX_LINKS = 40


def shipped(folder: str) -> Path:
    """The project's `cfg`, `ctc` or `bitstreams` folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    in_wheel = package / "shipped" / folder
    return in_wheel if in_wheel.is_dir() else package.parent / folder


def is_stream(path: Path) -> bool:
    """Devices, pipes and open descriptors, such as /dev/stdout, are written into; a rename would replace them."""
    return path.is_char_device() or path.is_fifo() or _descriptor(path) is not None


def is_standard_output(path: Path | None) -> bool:
    """Tell whether an output goes where `print` does, so that a command can send its summary to standard error."""
    descriptor = None if path is None else _descriptor(path)
    try:
        return descriptor is not None and os.path.sameopenfile(descriptor, _STANDARD_OUTPUT)
    except OSError:
        return False


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work, outputs that cannot be written or that name an input or each other."""
    taken = {_identity(path): "an input" for path in inputs if path}
    for output in filter(None, outputs):
        with _blaming(output):
            _check_writable(output)
        if output.is_char_device():
            continue
        if (identity := _identity(output)) in taken:
            raise TmnfError(f"{output}: this output is also {taken[identity]}")
        taken[identity] = "another output"


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing. It gets its content whole when the block ends, or stays as it was.

    A failure to write is a TmnfError that names `path`. Any other exception in the block passes unchanged.
    """
    with _stream(path) if is_stream(path) else _replacement(path) as raw, _Sink(raw, path) as sink:
        file = io.BufferedWriter(sink)
        try:
            yield file
        except Exception:
            # A library may have wrapped the failure in an error of its own.
            if sink.failure:
                raise sink.failure from None
            raise
        file.flush()


class _Sink(io.RawIOBase):
    """An output that names itself when a write fails. It hides its descriptor, so that no library goes around it."""

    def __init__(self, raw: io.FileIO, path: Path) -> None:
        self._raw = raw
        self._path = path
        self._is_seekable = not is_stream(path)
        self.failure: TmnfError | None = None

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._is_seekable

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._raw.seek(offset, whence)

    def write(self, data: Any, /) -> int:
        try:
            with _blaming(self._path):
                return os.write(self._raw.fileno(), data)
        except TmnfError as error:
            self.failure = error
            raise


@contextmanager
def _blaming(output: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has had enough, as with `| head`, which ends a command quietly.
    except OSError as error:
        raise TmnfError(f"{output}: cannot be written: {error.strerror}") from error


def _stream(path: Path) -> io.FileIO:
    """Opening /dev/stdout by name would empty the file that the shell has opened for appending."""
    descriptor = _descriptor(path)
    with _blaming(path):
        if descriptor is None:
            return io.FileIO(path, "w")
        sys.stdout.flush()
        return io.FileIO(descriptor, "w", closefd=False)


@contextmanager
def _replacement(path: Path) -> Iterator[io.FileIO]:
    """Open a hidden file beside the target, which takes the target's place and its mode if the block succeeds."""
    with _blaming(path):
        old = _status(path)
        target = _resolved(path)
        partial = target.with_name(f".{secrets.token_hex(6)}.partial")
        mode = 0o666 if old is None else old.st_mode & stat.S_IRWXU
        raw = io.FileIO(partial, "x", opener=lambda name, flags: os.open(name, flags, mode))
    try:
        with raw:
            if old:
                # Not every user may give a file to that group, and not every file system has modes.
                with suppress(OSError):
                    os.fchown(raw.fileno(), -1, old.st_gid)
                with suppress(OSError):
                    os.fchmod(raw.fileno(), old.st_mode & 0o777)
            yield raw
            with _blaming(path):
                os.fsync(raw.fileno())
                partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _check_writable(output: Path) -> None:
    if (descriptor := _descriptor(output)) is not None:
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "it is open for reading only")
    elif not is_stream(output):
        if output.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if _status(output) and not os.access(output, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
        tempfile.TemporaryFile(dir=_resolved(output).parent).close()


def _descriptor(path: Path) -> int | None:
    """Return N if the path is /dev/fd/N or leads there, as /dev/stdout and /proc/self/fd/N do."""
    folder = _resolved(Path("/dev/fd"))
    for _ in range(_MAX_LINKS):
        if path.name.isdecimal() and len(path.name) < 10 and _resolved(path.parent) == folder:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _resolved(path: Path) -> Path:
    """Before Python 3.13, `Path.resolve` raises RuntimeError for a loop of links."""
    return Path(os.path.realpath(path))


def _status(path: Path) -> os.stat_result | None:
    """Return None if there is no such file. Unlike `Path.exists`, this does not hide a loop of links."""
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _identity(path: Path) -> Hashable:
    """Return a value that is the same for all names of one file, links included."""
    status = _status(path)
    return _resolved(path) if status is None else (status.st_dev, status.st_ino)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
