"""A job codes one bitstream. This module says what it runs, and whether its stored result still holds."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from tmnf.errors import TmnfError
from tmnf.files import shipped
from tmnf.harness.condition import PLACEHOLDER, Codec, Words
from tmnf.harness.content import Clip, Frame, folder_name
from tmnf.harness.hashes import digest, file_hash
from tmnf.harness.records import BITSTREAM_FILE, RESULT_FILE, STILL_FILE, Fingerprint, JobResult, read_record

PACKAGE = Path(__file__).parent.parent
"""A codec names this folder as {package}."""


class JobSettings(msgspec.Struct, frozen=True, kw_only=True):
    """What all jobs of a run share."""

    out: Path
    threads: int = 1
    d2: bool = True
    keep_decoded: bool = False
    stills: bool = False
    timeout: float | None = None  # seconds for each encoder and decoder
    programs: dict[str, str] = {}  # a command's first word, and the path that stands for it
    cwd: Path = msgspec.field(default_factory=Path.cwd)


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
        folder = Path("jobs", *map(folder_name, (self.codec.name, self.clip.name, self.rate)))
        return folder / f"{self.frames[0].number:04d}" if len(self.clip.numbers) > 1 else folder

    @property
    def wants_still(self) -> bool:
        """A clip's first frame stands for it."""
        return self.settings.stills and self.frames[0].number == self.clip.numbers[0]

    def frame_files(self, folder: Path, role: str) -> list[Path]:
        """The files of the frames in `role`, which is "reconstruction" or "decoded"."""
        if self.codec.uses("frames"):
            return [folder / f"{role}_{frame.number:04d}.ply" for frame in self.frames]
        return [folder / f"{role}.ply"]

    def commands(self, folder: Path) -> tuple[list[str], list[str]]:
        """The encoder and the decoder, writing into `folder`."""
        values = {
            "bitstream": folder / BITSTREAM_FILE,
            "first_frame": self.frames[0].number,
            "frames": len(self.frames),
            "threads": self.settings.threads,
            "bit_depth": self.clip.spec.bit_depth,
            "peak": f"{self.clip.peak:.10g}",
            "input": self.pattern if self.codec.uses("frames") else self.frames[0].path,
        }
        for role in ("reconstruction", "decoded"):
            pattern = f"{str(folder).replace('%', '%%')}/{role}_%04d.ply"
            values[role] = pattern if self.codec.uses("frames") else self.frame_files(folder, role)[0]
        return (
            expand(self.codec.encoder(self.rate), self.settings, values),
            expand(self.codec.decode, self.settings, values),
        )

    def blank_result(self, codec_hash: str) -> JobResult:
        """The job's record without an outcome, with the fingerprint as of now."""
        options = self.codec.rates[self.rate]
        settings = options, _named_files(options, self.settings), self.settings.threads, self.clip.peak
        fingerprint = Fingerprint(
            input=digest([frame.number for frame in self.frames], self.input_hashes, self.normals),
            codec=codec_hash,
            settings=digest(settings, self.clip.spec.bit_depth),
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
    bitstream = folder / BITSTREAM_FILE
    if not bitstream.is_file() or file_hash(bitstream) != stored.outcome.bitstream_sha256:
        return "bitstream changed"
    return "no still" if job.wants_still and not (folder / STILL_FILE).exists() else stored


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
    """A hash of a codec's command lines, its programs, the files that they name and the files that it watches."""
    programs = [shutil.which(expand(command, settings)[0]) for command in (codec.encode, codec.decode)]
    arguments = (*codec.encode[1:], *codec.options, *codec.decode[1:])
    return digest(
        (codec.encode, codec.options, codec.decode, codec.json, codec.frame_bytes),
        (codec.attribute_bytes, codec.attributes),
        [program and file_hash(Path(program)) for program in programs],
        _named_files(arguments, settings),
        [list(_watched(settings.cwd / _fill(root, {}), codec.ignore, settings.out)) for root in codec.watch],
    )


def _fill(word: str, values: Mapping[str, object]) -> str:
    known = {"python": sys.executable, "package": PACKAGE, "cfg": shipped("cfg"), **values}
    return PLACEHOLDER.sub(lambda match: str(known.get(match[1], match[0])), word)


def _named_files(words: Words, settings: JobSettings) -> list[str]:
    """The hashes of the files that arguments name, whole or after an equals sign."""
    texts = [_fill(word, {}) for word in words]
    names = (name for text in texts for name in dict.fromkeys((text, text.partition("=")[2], text.rpartition("=")[2])))
    # Unlike Path.is_file, this takes an argument too long to be a path for what it is.
    return [file_hash(path) for name in names if os.path.isfile(path := settings.cwd / name)]  # noqa: PTH113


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
