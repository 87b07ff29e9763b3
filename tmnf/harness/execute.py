"""Doing one job: encode, decode in another process, and measure in a third."""

import functools
import platform
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from tmnf.errors import TmnfError
from tmnf.harness.hashes import file_hash
from tmnf.harness.jobs import Job, codec_hash, expand
from tmnf.harness.measure import FrameFiles, Request
from tmnf.harness.records import (
    BITSTREAM_FILE,
    RESULT_FILE,
    STILL_FILE,
    Failure,
    FrameResult,
    JobResult,
    Outcome,
    Score,
    from_json,
    to_json,
    write_record,
)
from tmnf.harness.sizes import Report, attribute_bytes, read_summary
from tmnf.process.run import Usage, run_command
from tmnf.report.results import LOSSLESS
from tmnf.version import __version__

_VERSION_TIMEOUT_S = 60


class _StepFailed(Exception):
    def __init__(self, step: str, cause: str) -> None:
        super().__init__(cause)
        self.step = step


def execute(job: Job, stop: Event | None = None) -> JobResult:
    """Run `job` and store its result, which says so if it failed."""
    folder = job.settings.out / job.folder
    blank = job.blank_result(codec_hash(job.codec, job.settings))
    # A lost cluster worker may still be at this job. Each attempt has a folder of its own, and is renamed when whole.
    folder.parent.mkdir(parents=True, exist_ok=True)
    for other in folder.parent.iterdir():
        if other.name.rpartition(".")[0] == f".{folder.name}":
            shutil.rmtree(other, ignore_errors=True)
    work = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}")
    work.mkdir()
    try:
        commands = dict(zip(("encoder", "decoder"), map(shlex.join, job.commands(folder)), strict=True))
        result = replace(
            blank,
            commands=tuple(commands.values()),
            codec_version=_version(job, blank.fingerprint.codec),
            harness_version=__version__,
            cpu=_processor(),
        )
        try:
            result = replace(result, outcome=_code(job, work, stop))
        except _StepFailed as error:
            logs = [work / f"{error.step}.{kind}" for kind in ("err", "log")]
            log = next((log for log in logs if log.stat().st_size), logs[1])
            failure = Failure(str(error), commands.get(error.step, commands["decoder"]), f"{blank.folder}/{log.name}")
            result = replace(result, failure=failure)
        write_record(work / RESULT_FILE, result)
        if folder.exists():
            shutil.rmtree(folder)
        work.rename(folder)
        return result
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _code(job: Job, work: Path, stop: Event | None) -> Outcome:
    settings = job.settings

    def run(step: str, command: list[str], outputs: list[Path], timeout: float | None) -> Usage:
        try:
            usage = run_command(command, work / step, settings.cwd, settings.threads, timeout, stop)
        except TmnfError as error:
            said = _text(work / f"{step}.err").strip().splitlines()[-1:]
            raise _StepFailed(step, ": ".join([f"the {step} {error}", *(line[:300] for line in said)])) from error
        if absent := [path.name for path in outputs if not path.is_file() or not path.stat().st_size]:
            raise _StepFailed(step, f"the {step} did not write {absent[0]}")
        return usage

    encode, decode = job.commands(work)
    bitstream = work / BITSTREAM_FILE
    decoded = job.frame_files(work, "decoded")
    reconstructed = job.frame_files(work, "reconstruction") if job.codec.uses("reconstruction") else []
    encoder = run("encoder", encode, [bitstream, *reconstructed], settings.timeout)
    size = bitstream.stat().st_size
    log = _text(work / "encoder.log")
    try:
        summary, report = read_summary(log, size) if job.codec.json else ({}, Report())
        attributes = attribute_bytes(report, job.codec.attribute_bytes, log, size)
    except TmnfError as error:
        raise _StepFailed("encoder", str(error)) from error
    decoder = run("decoder", decode, decoded, settings.timeout)

    files = [
        FrameFiles(
            source=str(frame.path),
            source_sha256=job.input_hashes[index],
            normals=str(frame.normals) if frame.normals else None,
            reconstruction=str(reconstructed[index]) if reconstructed else None,
            decoded=str(decoded[index]),
        )
        for index, frame in enumerate(job.frames)
    ]
    request = work / "request.json"
    cache = str(settings.out / "normals")
    exact = job.rate.lower() == LOSSLESS
    still = str(work / STILL_FILE) if job.wants_still else None
    wanted = Request(files, job.clip.peak, settings.d2, exact, job.codec.attributes, settings.threads, cache, still)
    request.write_bytes(to_json(wanted))
    run("measurement", [sys.executable, "-P", "-m", "tmnf.harness.measure", str(request)], [], None)
    scores = from_json((work / "measurement.log").read_bytes(), list[Score])
    for path in (request, *reconstructed, *([] if settings.keep_decoded else decoded)):
        path.unlink()

    frames = zip(job.frames, job.input_hashes, _frame_sizes(job, log, size), scores, strict=True)
    return Outcome(
        bytes=size,
        bitstream_sha256=file_hash(bitstream),
        parts=report.parts,
        attribute_bytes=attributes,
        encoder=encoder,
        decoder=decoder,
        agreement_checked=bool(reconstructed),
        frames=tuple(FrameResult(number=f.number, input_sha256=h, bytes=b, score=s) for f, h, b, s in frames),
        encoder_summary=summary,
    )


def _frame_sizes(job: Job, log: str, size: int) -> list[int | None]:
    if len(job.frames) == 1:
        return [size]
    found = re.findall(job.codec.frame_bytes, log) if job.codec.frame_bytes else []
    if len(found) == len(job.frames) and all(text.isdecimal() for text in found):
        return [int(text) for text in found]
    return [None] * len(job.frames)


def _text(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace")


def _version(job: Job, codec: str) -> str:
    if not job.codec.version:
        return ""
    return _first_line(tuple(expand(job.codec.version, job.settings)), job.settings.cwd, codec)


@functools.cache
def _first_line(command: tuple[str, ...], cwd: Path, _codec_hash: str) -> str:
    """The exit status is passed over: tmc3, for one, gives its version only in its usage message."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, cwd=cwd, timeout=_VERSION_TIMEOUT_S, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return "unknown"
    return (done.stdout or done.stderr).decode(errors="replace").strip().partition("\n")[0]


@functools.cache
def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return " ".join(model[1].split()) if model else platform.processor() or platform.machine()
