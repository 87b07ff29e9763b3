"""Finding and checking the frames that a condition names."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import msgspec

from tmnf.cloud.formats import count_points, read_cloud, write_cloud
from tmnf.cloud.names import as_printf, number_field, numbered
from tmnf.cloud.sample import sample_cloud
from tmnf.errors import TmnfError
from tmnf.harness.condition import Condition, SequenceSpec
from tmnf.metrics.distortion import peak_for_bit_depth
from tmnf.report.results import unknown_name


class Clip(msgspec.Struct, frozen=True):
    """The frames of a sequence that make one row of the results."""

    name: str
    spec: SequenceSpec
    home: Path  # the folder of the file that defines the sequence
    numbers: range

    @property
    def peak(self) -> float:
        return float(self.spec.peak or peak_for_bit_depth(self.spec.bit_depth))


class Frame(msgspec.Struct, frozen=True):
    number: int
    path: Path
    normals: Path | None


class Content(msgspec.Struct, frozen=True):
    """A clip whose frames are all there."""

    clip: Clip
    pattern: str  # printf style, with `%%` for a percent sign
    frames: tuple[Frame, ...]


def folder_name(name: str) -> str:
    """`name` as one visible path component; different names stay different."""
    return re.sub(r'^\.|[/\\:*?"<>|%]', lambda match: quote(match[0], safe="").replace(".", "%2E"), name)


def clips_of(condition: Condition) -> list[Clip]:
    """A clip is written `SEQUENCE`, `SEQUENCE_FRAME` or `SEQUENCE_FIRST-LAST`."""
    clips = {}
    for text in condition.clips:
        name, frames = text, ""
        if text not in condition.sequences and (match := re.fullmatch(r"(.+)_(\d+(?:-\d+)?)", text)):
            name, frames = match.groups()
        if name not in condition.sequences:
            raise TmnfError(f"clip {text}: {unknown_name('sequence', name, condition.sequences)}")
        spec, home = condition.sequences[name], condition.folders[name]
        numbers = range(1)
        if style := number_field(Path(spec.path).name):
            if not (frames or spec.frames):
                raise TmnfError(f"clip {text}: say which frames, as {name}_FIRST-LAST or in the sequence's 'frames'")
            numbers, whole = _numbers(frames or spec.frames), _numbers(spec.frames or frames)
            if not numbers:
                raise TmnfError(f"clip {text}: the last frame comes before the first")
            if numbers[0] not in whole or numbers[-1] not in whole:
                raise TmnfError(f"clip {text}: {name} has the frames {spec.frames}")
            name += "_" + "-".join(style % number for number in sorted({numbers[0], numbers[-1]}))
        elif frames or spec.frames:
            raise TmnfError(f"clip {text}: the file name of {name} has no frame number, such as %04d")
        clips[name] = Clip(name, spec, home, numbers)
    return list(clips.values())


def _numbers(frames: str) -> range:
    ends = frames.split("-")
    return range(int(ends[0]), int(ends[-1]) + 1)


class MissingFrames(TmnfError):
    """A clip cannot be coded, but the rest of the condition can."""


def locate(clip: Clip, data: Path | None, out: Path) -> Content:
    """Find a clip's files and check their point counts. A generated cloud's place is under `out`."""
    if clip.spec.sample_seed is not None:
        path = out / "content" / f"{folder_name(clip.name)}.ply"
        return Content(clip, str(path).replace("%", "%%"), (Frame(0, path, None),))
    roots = [*([data.absolute()] if data else []), clip.home]
    place, absent = _best_place(clip.spec.path, roots, clip.numbers)
    if absent:
        count = f" and {len(absent) - 1} more of its {len(clip.numbers)} frames" if len(absent) > 1 else ""
        where = f"under {data}" if data else "(give its folder with --data)"
        raise MissingFrames(f"{clip.name} is missing: {_frame_path(place, absent[0]).name}{count} not found {where}")
    normals = None
    if clip.spec.normals:
        normals, absent = _best_place(clip.spec.normals, [*roots, *place.parents[:2]], clip.numbers)
        # One clip has one kind of normals, or its mean D2 would mean nothing.
        normals = None if absent else normals
    frames = tuple(Frame(n, _frame_path(place, n), normals and _frame_path(normals, n)) for n in clip.numbers)
    for frame in frames:
        count_found = count_points(frame.path)
        if count_found is None and frame.path.name in clip.spec.points:  # Text has no header that tells.
            count_found = len(read_cloud(frame.path).points)
        if count_found != (expected := clip.spec.points.get(frame.path.name, count_found)):
            raise TmnfError(f"{frame.path}: has {count_found:,} points, but this frame should have {expected:,}")
    return Content(clip, str(Path(str(place.parent).replace("%", "%%"), as_printf(place.name))), frames)


def generate(content: Content) -> None:
    """Write the file of a generated clip."""
    spec = content.clip.spec
    if spec.sample_seed is not None:
        content.frames[0].path.parent.mkdir(exist_ok=True)
        write_cloud(content.frames[0].path, sample_cloud(spec.bit_depth, spec.sample_seed))


def _best_place(path: str, roots: Sequence[Path], numbers: range) -> tuple[Path, list[int]]:
    """Where most of the frames are, and which are absent there.

    Leading folders of a relative `path` may be left out, so a root can be any level of a download, or a flat folder.
    """
    given = Path(path).expanduser()
    tails = [given] if given.is_absolute() else [Path(*given.parts[start:]) for start in range(len(given.parts))]
    places = (root / tail for root in roots for tail in tails or [given])
    options = ((place, [n for n in numbers if not _frame_path(place, n).is_file()]) for place in places)
    return min(options, key=lambda option: len(option[1]))


def _frame_path(place: Path, number: int) -> Path:
    return place.parent / numbered(place.name, number)
