"""Doing one job: encode, decode in another process, and measure in a third."""

import functools
import secrets
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from threading import Event

import msgspec
from msgspec.structs import replace

from tmnf.cloud.formats import read_cloud, write_cloud
from tmnf.errors import TmnfError
from tmnf.harness.jobs import Job, codec_hash, expand
from tmnf.harness.measure import FrameFiles, Request, Still
from tmnf.harness.records import (
    BITSTREAM_FILE,
    RESULT_FILE,
    STILL_FILE,
    Complexity,
    Failure,
    FrameResult,
    JobResult,
    Outcome,
    Score,
    from_json,
    to_json,
    write_record,
)
from tmnf.harness.sizes import Report, attribute_bytes, frame_sizes, read_summary, stream_files, stream_hash
from tmnf.process.processor import processor_name
from tmnf.process.run import Usage, run_command
from tmnf.report.points import LOSSLESS
from tmnf.version import __version__

_VERSION_TIMEOUT_S = 60
_STREAM_FOLDER = "coded"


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
        commands = dict(zip(("encoder", "decoder"), map(shlex.join, job.commands(folder)), strict=False))
        result = replace(
            blank,
            commands=tuple(commands.values()),
            codec_version=_version(job, blank.fingerprint.codec),
            harness_version=__version__,
            cpu=processor_name(),
        )
        try:
            result = replace(result, outcome=_code(job, work, stop))
        except _StepFailed as error:
            logs = [work / f"{error.step}.{kind}" for kind in ("err", "log")]
            log = next((log for log in logs if log.stat().st_size), logs[1])
            failure = Failure(str(error), commands.get(error.step, commands["decoder"]), f"{blank.folder}/{log.name}")
            result = replace(result, failure=failure)
        for path in list((work / _STREAM_FOLDER).iterdir()):
            path.rename(work / path.name)
        (work / _STREAM_FOLDER).rmdir()
        write_record(work / RESULT_FILE, result)
        if folder.exists():
            shutil.rmtree(folder)
        work.rename(folder)
        return result
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _code(job: Job, work: Path, stop: Event | None) -> Outcome:
    """The decoder is shown only the stream's own folder, and whatever the encoder leaves there is counted."""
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

    stream = work / _STREAM_FOLDER
    stream.mkdir()
    commands = job.commands(work, stream)
    decoded = job.frame_files(stream, "decoded")
    reconstructed = job.frame_files(work, "reconstruction") if job.codec.uses("reconstruction") else []
    converted = job.frame_files(work, "input") if job.needs_conversion else []
    for frame, path in zip(job.frames, converted, strict=False):
        cloud = read_cloud(frame.path)
        write_cloud(path, cloud.points, cloud.attributes)
    encoder = run("encoder", commands.encoder, reconstructed, settings.timeout)
    log = _text(work / "encoder.log")
    try:
        files = stream_files(stream, job.codec.discard)
        if not (size := sum((stream / name).stat().st_size for name in files)):
            raise TmnfError(f"the encoder did not write {BITSTREAM_FILE}")
        summary, report = read_summary(log, size) if job.codec.json else ({}, Report())
        attributes = attribute_bytes(report, job.codec.attribute_bytes, log, size)
        sizes = frame_sizes(stream / BITSTREAM_FILE, size, len(job.frames), job.codec.frame_bytes, log)
    except TmnfError as error:
        raise _StepFailed("encoder", str(error)) from error
    bitstream_hash = stream_hash(stream, files)
    decoder = run("decoder", commands.decoder, decoded, settings.timeout)

    complexity = None
    if commands.complexity:
        try:
            run("count", commands.complexity, [], settings.timeout)
            complexity = from_json(_text(work / "count.log"), Complexity)
        except (_StepFailed, ValueError, msgspec.ValidationError) as error:
            complexity = Complexity(failure=str(error))

    request = work / "request.json"
    request.write_bytes(to_json(_request(job, work, size, reconstructed, decoded)))
    run("measurement", [sys.executable, "-P", "-m", "tmnf.harness.measure", str(request)], [], None)
    scores = from_json((work / "measurement.log").read_bytes(), list[Score])
    for path in (request, *converted, *reconstructed, *([] if settings.keep_decoded else decoded)):
        path.unlink()

    frames = zip(job.frames, job.input_hashes, sizes, scores, strict=True)
    return Outcome(
        bytes=size,
        files=files,
        bitstream_sha256=bitstream_hash,
        parts=report.parts,
        attribute_bytes=attributes,
        encoder=encoder,
        decoder=decoder,
        agreement_checked=bool(reconstructed),
        frames=tuple(FrameResult(number=f.number, input_sha256=h, bytes=b, score=s) for f, h, b, s in frames),
        encoder_summary=summary,
        device=report.device_name,
        complexity=complexity,
    )


def _request(job: Job, work: Path, size: int, reconstructed: list[Path], decoded: list[Path]) -> Request:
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
    return Request(
        frames=files,
        peak=job.clip.peak,
        d2=job.settings.d2,
        lossless=job.rate.lower() == LOSSLESS,
        attributes=job.codec.attributes,
        threads=job.settings.threads,
        cache=str(job.settings.out / "normals"),
        still=Still(str(work / STILL_FILE), f"{job.codec.name} {job.rate}", size) if job.wants_still else None,
    )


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
    except OSError, subprocess.TimeoutExpired:
        return "unknown"
    return (done.stdout or done.stderr).decode(errors="replace").strip().partition("\n")[0]
