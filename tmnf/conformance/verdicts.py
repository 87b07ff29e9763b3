"""This module runs a decoder on each stream of a suite, in a process of its own."""

import re
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Literal

import msgspec

from tmnf.cloud.names import frame_paths
from tmnf.cloud.ply import read_ply
from tmnf.conformance.manifest import Invalid, Valid, cloud_hash, read_manifest, records_hash
from tmnf.errors import TmnfError
from tmnf.process.run import Failed, TimedOut, run_command

Verdict = Literal["pass", "mismatch", "wrongly accepted", "crash", "timeout"]
OWN_DECODER = (sys.executable, "-P", "-m", "tmnf.cli.dec", "--threads", "1", "-b", "{bitstream}", "-o", "{output}")
_REFUSAL_STATUSES = range(1, 100)
"""Higher exit statuses are those of panics, and of shells whose command died."""
_PYTHON_CRASH = "Traceback (most recent call last)"


class Result(msgspec.Struct, frozen=True):
    stream: str
    verdict: Verdict
    detail: str
    seconds: float


def decoder_command(template: str) -> list[str]:
    """Split a user's command into words. No shell sees it, so file names need no quoting."""
    try:
        words = shlex.split(template)
    except ValueError as error:
        raise TmnfError(f"--decoder: {error}") from error
    for placeholder in ("{bitstream}", "{output}"):
        if placeholder not in template:
            raise TmnfError(f"--decoder: the command has no {placeholder}")
    if not shutil.which(words[0]):
        raise TmnfError(f"--decoder: {words[0]} is not a program that can be run")
    return words


def run_suite(
    folder: Path, command: Sequence[str], max_level: int, timeout: float, jobs: int, geometry_only: bool = False
) -> Iterator[Result]:
    """Yield a result for each valid stream up to the level, and then for each invalid stream.

    A decoder of geometry alone is judged by its points, and is not given the streams whose fault is in attributes.
    """
    manifest = read_manifest(folder)
    stop = Event()
    valid = [entry for entry in manifest.valid if entry.level <= max_level]
    if geometry_only:
        valid = [msgspec.structs.replace(entry, records=()) for entry in valid]
    invalid = [entry for entry in manifest.invalid if not (geometry_only and entry.in_attributes)]

    def result(entry: Valid | Invalid) -> Result:
        started = time.perf_counter()
        with tempfile.TemporaryDirectory(prefix="tmnf-") as work:
            verdict, detail = _judge(entry, folder, command, Path(work), timeout, stop)
        return Result(entry.file, verdict, detail, round(time.perf_counter() - started, 3))

    pool = ThreadPoolExecutor(jobs)
    try:
        yield from pool.map(result, [*valid, *invalid])
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _judge(
    entry: Valid | Invalid, folder: Path, command: Sequence[str], work: Path, timeout: float, stop: Event
) -> tuple[Verdict, str]:
    # A copy under a neutral name: the decoder can neither harm the suite nor see what is expected of it.
    bitstream = shutil.copyfile(folder / entry.file, work / "stream.bin")
    output = work / ("decoded.ply" if entry.first_frame is None else "decoded_%04d.ply")
    values = {"{bitstream}": str(bitstream), "{output}": str(output)}
    words = [re.sub("{bitstream}|{output}", lambda match: values[match[0]], word) for word in command]
    try:
        run_command(words, work / "decoder", Path.cwd(), 1, timeout, stop)
    except TimedOut as error:
        return "timeout", str(error)
    except Failed as error:
        error_output = (work / "decoder.err").read_text(errors="replace")
        last_line = error_output.strip().rpartition("\n")[2].replace(f"{bitstream}: ", "")
        message = "".join(filter(str.isprintable, last_line))[:300]
        if error.status not in _REFUSAL_STATUSES or _PYTHON_CRASH in error_output:
            return "crash", f"{error}: {message}".removesuffix(": ")
        return ("pass", "") if isinstance(entry, Invalid) else ("mismatch", f"refused: {message}")
    if isinstance(entry, Invalid):
        return "wrongly accepted", f"{entry.element} breaks clause {entry.clause}"
    return _compare(entry, output)


def _compare(entry: Valid, output: Path) -> tuple[Verdict, str]:
    numbers = None if entry.first_frame is None else range(entry.first_frame, entry.first_frame + len(entry.frames))
    paths = frame_paths(output, numbers)
    for index, path in enumerate(paths):
        if not path.is_file():
            return "mismatch", f"{path.name} was not written"
        try:
            cloud = read_ply(path)
        except TmnfError as error:
            return "mismatch", str(error).replace(str(path), path.name)
        if cloud_hash(cloud.points) != entry.frames[index]:
            return "mismatch", f"the {len(cloud.points):,} points of {path.name} are not the reference's"
        if entry.records and records_hash(cloud.points, cloud.attributes) != entry.records[index]:
            return "mismatch", f"{path.name} has the reference's points, but not its attributes"
    extra = sorted(set(output.parent.glob("decoded*.ply")) - set(paths))
    return ("mismatch", f"{extra[0].name} is not a frame of the stream") if extra else ("pass", "")
