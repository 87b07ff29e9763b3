"""A job codes one bitstream. This module says what it runs, and whether its stored result still holds."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import msgspec

from tmnf.errors import TmnfError
from tmnf.files import shipped
from tmnf.harness.arguments import named_files, setting
from tmnf.harness.condition import PLACEHOLDER, Codec, Words
from tmnf.harness.content import Clip, Frame
from tmnf.harness.hashes import digest, file_hash
from tmnf.harness.records import (
    BITSTREAM_FILE,
    JOBS_FOLDER,
    RESULT_FILE,
    STILL_FILE,
    Definition,
    Fingerprint,
    JobResult,
    read_record,
)
from tmnf.harness.sizes import stream_hash
from tmnf.report.names import file_name

PACKAGE = Path(__file__).parent.parent
"""A codec names this folder as {package}."""

_MEASUREMENT = 2
"""This rises when jobs are counted or measured in another way, so that earlier ones are done again."""


class JobSettings(msgspec.Struct, frozen=True, kw_only=True):
    """What all jobs of a run share."""

    out: Path
    threads: int = 1
    d2: bool = True
    keep_decoded: bool = False
    stills: bool = False
    complexity: bool = False
    timeout: float | None = None  # seconds for each encoder and decoder
    programs: dict[str, str] = {}  # a command's first word, and the path that stands for it
    cwd: Path = msgspec.field(default_factory=Path.cwd)


class Commands(NamedTuple):
    encoder: list[str]
    decoder: list[str]
    complexity: list[str]  # empty unless it is asked for


class Job(msgspec.Struct, frozen=True, kw_only=True):
    codec: Codec
    rate: str
    clip: Clip
    pattern: str
    frames: tuple[Frame, ...]
    input_hashes: tuple[str, ...]
    normals: str  # names the normals for D2; empty without D2
    settings: JobSettings

    @property
    def folder(self) -> Path:
        """Relative to the run's folder."""
        folder = Path(JOBS_FOLDER, *map(file_name, (self.codec.name, self.clip.name, self.rate)))
        return folder / f"{self.frames[0].number:04d}" if len(self.clip.numbers) > 1 else folder

    @property
    def wants_still(self) -> bool:
        """A clip's first frame stands for it."""
        return self.settings.stills and self.frames[0].number == self.clip.numbers[0]

    @property
    def wants_complexity(self) -> bool:
        return self.settings.complexity and bool(self.codec.complexity)

    @property
    def needs_conversion(self) -> bool:
        return self.codec.ply_only and self.frames[0].path.suffix.lower() != ".ply"

    def frame_files(self, folder: Path, role: str) -> list[Path]:
        """The files of the frames in `role`, which is "input", "reconstruction" or "decoded"."""
        if self.codec.uses("frames"):
            return [folder / f"{role}_{frame.number:04d}.ply" for frame in self.frames]
        return [folder / f"{role}.ply"]

    def commands(self, folder: Path, decoder_folder: Path | None = None) -> Commands:
        """The job's commands. They write into `folder`, but the decoder's files may have a folder of their own."""
        decoder_folder = decoder_folder or folder
        values = {
            "bitstream": decoder_folder / BITSTREAM_FILE,
            "first_frame": self.frames[0].number,
            "frames": len(self.frames),
            "threads": self.settings.threads,
            "bit_depth": self.clip.spec.bit_depth,
            "peak": f"{self.clip.peak:.10g}",
            "input": self.pattern if self.codec.uses("frames") else self.frames[0].path,
        }
        for role in ("reconstruction", "decoded", *["input"] * self.needs_conversion):
            place = decoder_folder if role == "decoded" else folder
            pattern = f"{str(place).replace('%', '%%')}/{role}_%04d.ply"
            values[role] = pattern if self.codec.uses("frames") else self.frame_files(place, role)[0]
        encoder = expand(self.codec.encoder(self.rate, self.clip.anchor_content), self.settings, values)
        shared = [
            f"--{name.replace('_', '-')}={value}"
            for name in self.codec.decoder_settings
            if (value := setting(name, encoder[1:], self.settings.cwd)) is not None
        ]
        decoder = [*expand(self.codec.decode, self.settings, values), *shared]
        complexity = [*expand(self.codec.complexity, self.settings, values), *shared] if self.wants_complexity else []
        return Commands(encoder, decoder, complexity)

    def blank_result(self, program_hash: str) -> JobResult:
        """The job's record without an outcome, with the fingerprint as of now."""
        codec = self.codec
        fingerprint = Fingerprint(
            input=digest([frame.number for frame in self.frames], self.input_hashes, self.normals),
            codec=digest(program_hash, codec.options, _file_hashes(codec.options, codec, self.settings)),
            settings=settings_hash(codec, self.rate, self.clip, self.settings.threads, self.settings),
        )
        return JobResult(
            codec=self.codec.name,
            sequence=self.clip.name,
            rate_point=self.rate,
            first_frame=self.frames[0].number,
            sequence_frames=len(self.clip.numbers),
            folder=self.folder.as_posix(),
            fingerprint=fingerprint,
            peak=self.clip.peak,
            normals=self.normals,
            threads=self.settings.threads,
            sequence_class=self.clip.spec.sequence_class,
            definition=Definition(codec.base, shlex.join(codec.own_options), codec.is_variant, program_hash),
        )


def stored_result(job: Job, blank: JobResult) -> JobResult | str:
    """The stored result of a job if it still holds, or else the reason to run it."""
    folder = job.settings.out / blank.folder
    if not (folder / RESULT_FILE).exists():
        return "new"
    try:
        stored = read_record(folder / RESULT_FILE, JobResult)
    except TmnfError:
        return "unreadable record"
    if changed := changes(stored.fingerprint, blank.fingerprint):
        return f"{' and '.join(changed)} changed"
    if not stored.outcome:
        return "failed before"
    files = stored.outcome.files
    if (
        not all((folder / name).is_file() for name in files)
        or stream_hash(folder, files) != stored.outcome.bitstream_sha256
    ):
        return "bitstream changed"
    if job.wants_still and not (folder / STILL_FILE).exists():
        return "no still"
    if job.wants_complexity and not stored.outcome.complexity:
        return "no complexity"
    return msgspec.structs.replace(stored, sequence_class=blank.sequence_class, definition=blank.definition)


def changes(a: Fingerprint, b: Fingerprint) -> list[str]:
    return [name for name in Fingerprint.__struct_fields__ if getattr(a, name) != getattr(b, name)]


def expand(words: Words, settings: JobSettings, values: Mapping[str, object] | None = None) -> list[str]:
    """A command with its placeholders filled. Those for TMNF's own files are filled on the machine that runs it."""
    expanded = [_fill(word, values or {}) for word in words]
    program = settings.programs.get(expanded[0], expanded[0])
    if os.sep in program:
        program = str(settings.cwd / Path(program).expanduser())
    return [program, *expanded[1:]]


def missing_program(codec: Codec, settings: JobSettings) -> str | None:
    programs = (expand(command, settings)[0] for command in (codec.encode, codec.decode))
    return next((program for program in programs if not shutil.which(program)), None)


def codec_hash(codec: Codec, settings: JobSettings) -> str:
    """A hash of a codec without its options: command lines, programs, the files that they name and watched files."""
    programs = [shutil.which(expand(command, settings)[0]) for command in (codec.encode, codec.decode)]
    return digest(
        (codec.encode, codec.decode, codec.json, codec.frame_bytes, codec.attribute_bytes, codec.attributes),
        (codec.discard, codec.decoder_settings, codec.ply_only),
        [program and file_hash(Path(program)) for program in programs],
        _file_hashes((*codec.encode[1:], *codec.decode[1:]), codec, settings),
        [list(_watched(settings.cwd / _fill(root, {}), codec.ignore, settings.out)) for root in codec.watch],
    )


def settings_hash(codec: Codec, rate: str, clip: Clip, threads: int, settings: JobSettings) -> str:
    options = codec.rate_options(rate, clip.anchor_content)
    return digest(
        options, _file_hashes(options, codec, settings), threads, clip.peak, clip.spec.bit_depth, _MEASUREMENT
    )


def _fill(word: str, values: Mapping[str, object]) -> str:
    known = {"python": sys.executable, "package": PACKAGE, "cfg": shipped("cfg"), **values}
    return PLACEHOLDER.sub(lambda match: str(known.get(match[1], match[0])), word)


def _file_hashes(words: Words, codec: Codec, settings: JobSettings) -> list[str]:
    """A config may also name a file that the codec writes, such as a log. `ignore` passes over that."""
    paths = named_files([_fill(word, {}) for word in words], settings.cwd)
    return [file_hash(path) for path in paths if not any(fnmatchcase(path.name, rule) for rule in codec.ignore)]


def _watched(root: Path, ignore: Words, out: Path) -> Iterator[tuple[str, str]]:
    if not root.exists():
        raise TmnfError(f"{root}: a codec watches this, but it does not exist")
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        relative = path.relative_to(root)
        by_product = any(part.startswith(".") or part == "__pycache__" for part in relative.parts)
        if by_product or path.is_relative_to(out) or any(fnmatchcase(relative.as_posix(), rule) for rule in ignore):
            continue
        if path.is_file():
            yield relative.as_posix(), file_hash(path)
