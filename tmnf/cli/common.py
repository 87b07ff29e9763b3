"""What all commands share: `--version`, one-line errors and exit codes."""

import argparse
import atexit
import errno
import functools
import gc
import io
import math
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TextIO

from tmnf.errors import TmnfError
from tmnf.parallel import DEVICE_PATTERN
from tmnf.version import __version__

FAILURE, USAGE, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141

# Torch raises RuntimeError when memory runs out, in these words, on a GPU and on the CPU.
_OUT_OF_MEMORY = r"out of memory|can't allocate memory|not enough memory|bad_alloc|ALLOC_FAILED"


class Parser(argparse.ArgumentParser):
    """An argument parser with `--version` and one-line usage errors."""

    def __init__(self, prog: str, description: str, epilog: str | None = None, **others: Any) -> None:
        super().__init__(
            prog,
            None,
            description,
            epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **others,
        )
        self.add_argument("--version", action="version", version=f"{prog.split()[0]} {__version__}")

    def error(self, message: str) -> NoReturn:
        self.exit(USAGE, f"{self.prog}: error: {message} (see --help)\n")


def positive_int(text: str) -> int:
    """An argument type for counts."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not '{text}'")
    return int(text)


def whole_number(low: int, high: int) -> Callable[[str], int]:
    """An argument type for a range."""

    def parse(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"expected a whole number from {low} to {high:,}, not '{text}'")
        return int(text)

    return parse


def positive_float(text: str) -> float:
    """An argument type for sizes."""
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not '{text}'")
    return float(text)


def assignment(text: str) -> tuple[str, str]:
    """An argument type for `--set`."""
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected key=value, not '{text}'")
    return key.strip(), value


def print_json(result: object, file: TextIO | None = None) -> None:
    """Print a result, with null for a number that is not finite.

    Unlike msgspec, Python's encoder takes file names that are not UTF-8, and its decoder gives the same names back.
    """
    import json

    import msgspec

    text = json.dumps(msgspec.to_builtins(result, enc_hook=str))
    print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2), file=file)


def device_name(text: str) -> str:
    """An argument type for torch devices."""
    if not re.fullmatch(DEVICE_PATTERN, text):
        raise argparse.ArgumentTypeError(f"expected cpu, cuda, cuda:N or auto, not '{text}'")
    return text


def _skip_last_collection() -> None:
    """Spare a command the time to free its objects, unless torch has loaded triton, which would call them leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def command(
    make_parser: Callable[[], Parser],
) -> Callable[[Callable[[argparse.Namespace], int | None]], Callable[..., int]]:
    """Turn `run(args)` into `main(argv=None)`, which returns the exit status."""

    def decorate(run: Callable[[argparse.Namespace], int | None]) -> Callable[..., int]:
        @functools.wraps(run)
        def main(argv: Sequence[str] | None = None) -> int:
            for stream in (sys.stdout, sys.stderr):
                if isinstance(stream, io.TextIOWrapper):
                    stream.reconfigure(errors="backslashreplace")  # A file's name need not be UTF-8.
            parser = make_parser()
            args = parser.parse_args(argv)
            if argv is None:
                # The collector would spend a third of a short job on the objects that imports make.
                gc.set_threshold(100_000)
                atexit.register(_skip_last_collection)
                # Once glibc has freed a block of this size, it reuses the memory of smaller arrays. Otherwise it maps
                # new pages for each, which takes a twentieth of a job.
                bytes(30 << 20)
            # A scheduler's SIGTERM unwinds as Ctrl-C does, so partial files are removed.
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                status = run(args) or 0
                sys.stdout.flush()
                return status
            except KeyboardInterrupt:
                print(f"{parser.prog}: interrupted", file=sys.stderr)
                return INTERRUPTED
            except BrokenPipeError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return BROKEN_PIPE
            except TmnfError as error:
                cause = str(error)
            except OSError as error:
                cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            except MemoryError:
                cause = "out of memory"
            except RuntimeError as error:
                if re.search(_OUT_OF_MEMORY, str(error)):
                    cause = "out of memory"
                elif isinstance(loop := error.__context__, OSError) and loop.errno == errno.ELOOP:
                    cause = f"{loop.filename}: {loop.strerror}"  # `Path.resolve` wraps this before Python 3.13.
                else:
                    raise
            except UnicodeEncodeError as error:
                cause = f"{error.object[:200]!r} must be stored as text, and is not {error.encoding}: rename it"
            except ModuleNotFoundError as error:
                cause = f"this needs the Python package {error.name}, which is not installed"
            finally:
                signal.signal(signal.SIGTERM, previous)
            print(f"{parser.prog}: error: {cause}", file=sys.stderr)
            return FAILURE

        return main

    return decorate
