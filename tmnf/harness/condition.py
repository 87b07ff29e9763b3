"""Test conditions, sequences and codecs, as YAML files describe them."""

import functools
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import asdict, replace

from tmnf.errors import TmnfError
from tmnf.files import shipped
from tmnf.harness.gpcc import Coding, anchor_options, unlisted
from tmnf.report.catalogue import MpegSequence, mpeg_sequences
from tmnf.report.names import unknown_name
from tmnf.report.points import grouped
from tmnf.settings import convert, read_yaml

Words = tuple[str, ...]
PLACEHOLDER = re.compile(r"\{(\w+)\}")

_PLACEHOLDERS = (
    *("input", "bitstream", "reconstruction", "decoded", "first_frame", "frames"),
    *("options", "threads", "bit_depth", "peak", "python", "package", "cfg", "here"),
)
_DEFINITIONS = ("catalogue.yaml", "codecs.yaml")
_PATTERNS = (
    ("frame_bytes", 1, "one group, round the number"),
    ("attribute_bytes", 2, "two groups, round the attribute's name and round the number"),
)
_TEN_BITS = unlisted(10)
_Positive = Annotated[int, msgspec.Meta(gt=0)]


class SequenceSpec(msgspec.Struct, frozen=True, kw_only=True):
    """A PLY file, numbered PLY files, or a generated cloud."""

    bit_depth: Annotated[int, msgspec.Meta(ge=1, le=32)]
    sequence_class: str = msgspec.field(default="", name="class")
    path: str = ""
    normals: str = ""
    frames: Annotated[str, msgspec.Meta(pattern=r"^(\d+ *- *\d+)?$")] = ""
    peak: Annotated[float, msgspec.Meta(gt=0)] | None = None
    points: dict[str, _Positive] = {}  # by file name
    sample_seed: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _CodecSpec(msgspec.Struct, frozen=True, kw_only=True):
    """`None` stands for "as in the base"."""

    base: str | None = None
    encode: str | None = None
    decode: str | None = None
    version: str | None = None
    options: str = ""
    rates: dict[str, str | int | float | None] | None = None
    watch: Words | None = None
    ignore: Words | None = None
    json: bool | None = None
    frame_bytes: str | None = None
    attribute_bytes: str | None = None
    attributes: tuple[Literal["colour", "reflectance"], ...] | None = None
    optional: bool | None = None
    discard: Words | None = None
    decoder_settings: Words | None = None
    complexity: str | None = None
    ply_only: bool | None = None
    mpeg_settings: Coding | None = None


class _File(msgspec.Struct, frozen=True, kw_only=True):
    title: str = ""
    sequences: dict[str, SequenceSpec] = {}
    codecs: dict[str, _CodecSpec] = {}
    clips: Words | None = None
    run: dict[str, Words | Literal["all"]] = {}
    anchors: Words = ()
    group: _Positive | None = None


class Codec(msgspec.Struct, frozen=True, kw_only=True):
    """Command lines as words with placeholders. They never pass through a shell."""

    name: str
    encode: Words = ()
    decode: Words = ()
    version: Words = ()
    options: Words = ()
    rates: dict[str, Words] = {}
    watch: Words = ()
    ignore: Words = ()
    json: bool = False
    frame_bytes: str = ""
    attribute_bytes: str = ""
    attributes: Words = ()
    optional: bool = False
    discard: Words = ()
    decoder_settings: Words = ()
    complexity: Words = ()
    ply_only: bool = False
    mpeg_settings: Coding | None = None
    base: str = ""
    own_options: Words = ()  # the end of `options`, which the base does not have
    is_variant: bool = False

    def uses(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in (*self.encode, *self.options))

    def rate_options(self, rate: str, content: MpegSequence) -> Words:
        """The options that differ between rate points or between sequences."""
        for_content = anchor_options(self.mpeg_settings, rate, content) if self.mpeg_settings else ()
        return *for_content, *self.rates[rate]

    def encoder(self, rate: str, content: MpegSequence = _TEN_BITS) -> Words:
        """The encoder's words. The codec's own options follow the rate's, so that they win."""
        at = self.encode.index("{options}") if "{options}" in self.encode else len(self.encode)
        return (*self.encode[:at], *self.rate_options(rate, content), *self.options, *self.encode[at + 1 :])


class Condition(msgspec.Struct, frozen=True, kw_only=True):
    title: str
    sequences: dict[str, SequenceSpec]
    folders: dict[str, Path]  # of the file that defines each sequence
    clips: Words
    codecs: dict[str, Codec]
    run: dict[str, Words]  # the rate points of each codec
    anchors: Words
    group: int | None  # the most frames in one stream


def load_condition(names: Sequence[str]) -> Condition:
    """The sum of the files that `names` give, as paths or as the names of shipped conditions."""
    files = [*_definitions(), *((path, _read(path)) for path in map(_find, names))]
    sequences = dict(mpeg_specs())
    folders = dict.fromkeys(sequences, shipped("ctc").absolute())
    codecs: dict[str, Codec] = {}
    clips: list[str] = []
    for index, (path, file) in enumerate(files):
        for name, sequence in file.sequences.items():
            if bool(sequence.path) == (sequence.sample_seed is not None):
                raise TmnfError(f"{path}: sequence {name!r} needs either a path or a sample_seed")
            sequences[_checked_name(name, str(path))], folders[name] = sequence, path.absolute().parent
        for name, spec in file.codecs.items():
            codecs[name] = _codec(name, spec, codecs, f"{path}: codec {name!r}", path.absolute().parent)
        if index >= len(_DEFINITIONS):
            clips += file.sequences if file.clips is None else file.clips
    run: dict[str, Words] = {}
    for path, file in files:
        for name, rates in file.run.items():
            if name not in codecs:
                raise TmnfError(f"{path}: {unknown_name('codec', name, codecs)}")
            wanted = tuple(codecs[name].rates) if rates == "all" else rates
            if unknown := [rate for rate in wanted if rate not in codecs[name].rates]:
                raise TmnfError(f"{path}: {name} has {unknown_name('rate point', unknown[0], codecs[name].rates)}")
            run[name] = tuple(dict.fromkeys((*run.get(name, ()), *wanted)))
    classes = grouped(mpeg_sequences(), lambda name: mpeg_sequences()[name].sequence_class)
    clips = [name for text in clips for name in ([text] if text in sequences else classes.get(text, [text]))]
    if not clips:
        raise TmnfError(f"{', '.join(names)}: no content to code; list it under 'clips'")
    return Condition(
        title="; ".join(file.title for _, file in files if file.title) or files[-1][0].stem,
        sequences=sequences,
        folders=folders,
        clips=tuple(clips),
        codecs=codecs,
        run=run,
        anchors=tuple(dict.fromkeys(name for _, file in files for name in file.anchors)),
        group=next((file.group for _, file in reversed(files) if file.group), None),
    )


def with_variant(condition: Condition, text: str) -> tuple[Condition, str]:
    """Add the codec that `NAME=BASE OPTIONS` describes, at its base's rate points. Returns its name too."""
    if not (match := re.fullmatch(r"\s*([^=]+?)\s*=\s*(\S+)(.*)", text, re.DOTALL)):
        raise TmnfError(f"--variant '{text}': expected 'NAME=CODEC OPTIONS', such as 'quick=tmnf --preset fast'")
    name, base, options = match.groups()
    if name in condition.codecs:
        raise TmnfError(f"--variant: the name '{name}' is taken")
    codec = _codec(name, _CodecSpec(base=base, options=options), condition.codecs, f"--variant {name}", Path.cwd())
    codec = replace(codec, is_variant=True)
    rates = condition.run.get(base, tuple(codec.rates))
    return replace(condition, codecs=condition.codecs | {name: codec}, run=condition.run | {name: rates}), name


@functools.cache
def mpeg_specs() -> Mapping[str, SequenceSpec]:
    """MPEG's content, but for those of its single frames that are clips of a sequence in the catalogue."""
    numbered = {name for _, file in _definitions() for name in file.sequences}
    return {
        name: SequenceSpec(
            bit_depth=each.bit_depth,
            sequence_class=each.sequence_class,
            path=each.path,
            normals=each.normals,
            frames=each.frames,
            peak=each.peak,
            points={Path(each.path).name: each.points} if each.points and not each.frames else {},
        )
        for name, each in mpeg_sequences().items()
        if name.rpartition("_")[0] not in numbered
    }


@functools.cache
def _definitions() -> Sequence[tuple[Path, _File]]:
    return [(path, _read(path)) for path in (shipped("ctc") / name for name in _DEFINITIONS)]


def _read(path: Path) -> _File:
    return convert(read_yaml(path), _File, str(path))


def _find(name: str) -> Path:
    conditions = {path.stem: path for path in sorted(shipped("ctc").glob("*.yaml")) if path.name not in _DEFINITIONS}
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    # `ctc/intra.yaml` works away from a checkout as well.
    if found := conditions.get(name) or {f"ctc/{path.name}": path for path in conditions.values()}.get(name):
        return found
    raise TmnfError(f"{name}: no such file, and {unknown_name('shipped condition', name, conditions)}")


def _checked_name(name: str, source: str) -> str:
    """Names become folders and cells, and must come back from a CSV as they went in."""
    if not name.isprintable() or name != " ".join(name.split()) or not 0 < len(name.encode()) <= 80:
        raise TmnfError(f"{source}: {name!r} cannot be a name: use 1 to 80 bytes of printable text with single spaces")
    return name


def _codec(name: str, spec: _CodecSpec, known: dict[str, Codec], source: str, here: Path) -> Codec:
    if spec.base is not None and spec.base not in known:
        raise TmnfError(f"{source}: {unknown_name('codec', spec.base, known)}")
    base = known[spec.base] if spec.base else Codec(name=name)

    def checked(word: str) -> str:
        if word in ("|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"):
            raise TmnfError(f"{source}: '{word}' needs a shell, and commands run without one; put them in a script")
        if unknown := [found for found in PLACEHOLDER.findall(word) if found not in _PLACEHOLDERS]:
            raise TmnfError(f"{source}: {unknown_name('placeholder', unknown[0], _PLACEHOLDERS)}")
        return word.replace("{here}", str(here))

    def words(line: object) -> Words:
        try:
            # Lines copied from a shell script end in backslashes.
            return tuple(map(checked, shlex.split(re.sub(r"(?<=\s)\\\s", "", str(line)))))
        except ValueError as error:
            raise TmnfError(f"{source}: {str(error).lower()} in: {' '.join(str(line).split())}") from error

    given = {key: value for key, value in asdict(spec).items() if value is not None}
    given |= {key: words(given[key]) for key in ("encode", "decode", "version", "complexity") if key in given}
    given["options"] = base.options + words(spec.options)
    given |= {"base": spec.base or "", "own_options": words(spec.options), "is_variant": False}
    if spec.watch is not None:
        given["watch"] = tuple(map(checked, spec.watch))
    if spec.rates is not None:
        given["rates"] = {
            _checked_name(rate, source): () if line is None else words(line) for rate, line in spec.rates.items()
        }
    codec = replace(base, name=_checked_name(name, source), **given)

    for command, needed in (("encode", ("input", "bitstream")), ("decode", ("bitstream", "decoded"))):
        for placeholder in needed:
            if f"{{{placeholder}}}" not in " ".join(getattr(codec, command)):
                raise TmnfError(f"{source}: '{command}' needs a command with {{{placeholder}}}")
    if any(f"{{{placeholder}}}" in " ".join(codec.decode) for placeholder in ("input", "reconstruction", "options")):
        raise TmnfError(f"{source}: a decoder works from {{bitstream}} alone, without the encoder's files and options")
    if not codec.rates:
        raise TmnfError(f"{source}: 'rates' needs at least one rate point")
    for key, groups, needed_groups in _PATTERNS:
        try:
            if getattr(codec, key) and re.compile(getattr(codec, key)).groups != groups:
                raise re.error(f"it needs {needed_groups}")
        except re.error as error:
            raise TmnfError(f"{source}: {key}: {error}") from error
    return codec
