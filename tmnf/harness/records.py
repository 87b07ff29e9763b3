"""What a run stores: a record for each job, and `run.json` with all of them."""

import json
from pathlib import Path
from typing import Any

import msgspec

from tmnf.errors import TmnfError
from tmnf.files import atomic_write
from tmnf.process.run import Usage
from tmnf.report.points import PointKey

FORMAT_VERSION = 1
RUN_FILE, RESULT_FILE, BITSTREAM_FILE, STILL_FILE = "run.json", "result.json", "stream.bin", "still.png"
JOBS_FOLDER = "jobs"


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
    attribute_mse: dict[str, float] = {}  # of y, u, v and reflectance, over the squared peak
    see_through: float | None = None
    positions_hash: str = ""  # of the source, whatever its order and file format


class AttributeBytes(msgspec.Struct, frozen=True):
    """The bytes of a stream that are not geometry. The total also covers attributes of other kinds."""

    total: int
    colour: int
    reflectance: int


class FrameResult(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    input_sha256: str
    bytes: int | None  # unknown where frames share a stream and the encoder does not say
    score: Score


class Complexity(msgspec.Struct, frozen=True):
    """What a codec's `complexity` command counted for a whole stream, or in `failure` why it could not."""

    weights: int | None = None
    macs: int | None = None
    failure: str = ""


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    bytes: int
    files: tuple[str, ...] = (BITSTREAM_FILE,)  # all that the decoder was given, and that `bytes` counts
    bitstream_sha256: str
    parts: dict[str, int]
    attribute_bytes: AttributeBytes | None = None
    encoder: Usage
    decoder: Usage
    agreement_checked: bool
    frames: tuple[FrameResult, ...]
    encoder_summary: dict[str, Any]  # what the encoder printed as JSON, with its effective settings
    device: str = ""
    complexity: Complexity | None = None


class Failure(msgspec.Struct, frozen=True):
    cause: str
    command: str = ""
    log: str = ""  # relative to the run's folder


class Definition(msgspec.Struct, frozen=True):
    """Where a codec comes from, so that a report can compare it with its base and say how the two differ."""

    base: str = ""
    options: str = ""  # those that it adds to its base's
    is_variant: bool = False
    program: str = ""  # a hash of the codec without any options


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
    sequence_class: str = ""
    definition: Definition = Definition()
    commands: tuple[str, ...] = ()
    codec_version: str = ""
    harness_version: str = ""
    cpu: str = ""
    outcome: Outcome | None = None
    failure: Failure | None = None

    @property
    def point(self) -> PointKey:
        """Shared by the jobs that add up to one row of the results."""
        return self.codec, self.sequence, self.rate_point

    @property
    def label(self) -> str:
        return " ".join(self.point) + (f" frame {self.first_frame}" if self.sequence_frames > 1 else "")


class Absence(msgspec.Struct, frozen=True):
    """A rate point that was planned and has no job's record."""

    codec: str
    sequence: str
    rate_point: str
    cause: str  # a word or two, for a cell
    detail: str  # for a notice
    sequence_class: str = ""

    @property
    def point(self) -> PointKey:
        return self.codec, self.sequence, self.rate_point


class Run(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    title: str
    jobs: tuple[JobResult, ...] = ()
    absent: tuple[Absence, ...] = ()


class _Versioned(msgspec.Struct, frozen=True):
    format_version: int


def to_json(value: object) -> bytes:
    """Unlike msgspec's encoder, Python's takes file names that are not UTF-8, and `from_json` gives them back."""
    return json.dumps(msgspec.to_builtins(value), indent=1).encode() + b"\n"


def from_json[Value](data: str | bytes, kind: type[Value]) -> Value:
    """A number that is not finite is read as null, so that what is written again is valid JSON."""
    return msgspec.convert(json.loads(data, parse_constant=lambda _: None), kind)


def read_record[Record: (JobResult, Run)](path: Path, kind: type[Record]) -> Record:
    data = path.read_bytes()
    try:
        if (version := from_json(data, _Versioned).format_version) > FORMAT_VERSION:
            raise TmnfError(f"{path}: format version {version} needs a later TMNF")
        return from_json(data, kind)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise TmnfError(f"{path}: not a record of tmnf-ctc, or a damaged one: {error}") from error


def write_record(path: Path, record: JobResult | Run) -> None:
    with atomic_write(path) as file:
        file.write(to_json(record))
