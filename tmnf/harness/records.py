"""What a run stores: a record for each job, and `run.json` with all of them."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tmnf.errors import TmnfError
from tmnf.files import atomic_write
from tmnf.process.run import Usage

FORMAT_VERSION = 1
RUN_FILE, RESULT_FILE, BITSTREAM_FILE, STILL_FILE = "run.json", "result.json", "stream.bin", "still.png"


class Fingerprint(msgspec.Struct, frozen=True):
    """Hashes of all that decides a job's result. None depends on where the frames or the results lie."""

    input: str  # the source frames and their normals
    codec: str  # what its rate points share: programs, watched files, command lines
    settings: str  # the rate point's options, the files that they name, threads, peak


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """The measurement of one decoded frame. An error of 0 has no PSNR, since JSON has no infinity."""

    points: int
    decoded_points: int
    decoded_sha256: str
    d1_mse: float
    d1_psnr: float | None
    d2_mse: float | None = None
    d2_psnr: float | None = None


class FrameResult(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    input_sha256: str
    bytes: int | None  # unknown where frames share a stream and the encoder does not say
    score: Score


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    bytes: int
    bitstream_sha256: str
    parts: dict[str, int]
    encoder: Usage
    decoder: Usage
    agreement_checked: bool
    frames: tuple[FrameResult, ...]
    encoder_summary: dict[str, Any]  # what the encoder printed as JSON, with its effective settings


class Failure(msgspec.Struct, frozen=True):
    cause: str
    command: str = ""
    log: str = ""  # relative to the run's folder


class JobResult(msgspec.Struct, frozen=True, kw_only=True):
    """One bitstream: either its `outcome` or its `failure`."""

    format_version: int = FORMAT_VERSION
    codec: str
    sequence: str
    rate_point: str
    first_frame: int
    sequence_frames: int
    folder: str  # relative to the run's folder
    fingerprint: Fingerprint
    peak: float
    normals: str
    threads: int
    commands: tuple[str, ...] = ()
    codec_version: str = ""
    harness_version: str = ""
    cpu: str = ""
    outcome: Outcome | None = None
    failure: Failure | None = None

    @property
    def point(self) -> tuple[str, str, str]:
        """Shared by the jobs that add up to one row of the results."""
        return self.codec, self.sequence, self.rate_point

    @property
    def label(self) -> str:
        return " ".join(self.point) + (f" frame {self.first_frame}" if self.sequence_frames > 1 else "")


class Run(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    title: str
    jobs: tuple[JobResult, ...] = ()


class _Versioned(msgspec.Struct, frozen=True):
    format_version: int


Record = TypeVar("Record", JobResult, Run)


def read_record(path: Path, kind: type[Record]) -> Record:
    data = path.read_bytes()
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).format_version) > FORMAT_VERSION:
            raise TmnfError(f"{path}: format version {version} needs a later TMNF")
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise TmnfError(f"{path}: not a record of tmnf-ctc, or a damaged one: {error}") from error


def write_record(path: Path, record: JobResult | Run) -> None:
    with atomic_write(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")
