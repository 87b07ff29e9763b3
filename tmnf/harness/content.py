"""Finding and checking the frames that a condition names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tmnf.cloud.formats import count_points, read_cloud, write_cloud
from tmnf.cloud.names import as_printf, number_field, numbered
from tmnf.cloud.sample import sample_cloud
from tmnf.errors import TmnfError
from tmnf.harness.condition import Condition, SequenceSpec, mpeg_specs
from tmnf.harness.gpcc import unlisted
from tmnf.harness.hashes import file_hash
from tmnf.metrics.distortion import peak_for_bit_depth
from tmnf.report.catalogue import MpegSequence, mpeg_sequences
from tmnf.report.names import file_name, unknown_name

_HEADER_BYTES = 1 << 14


class Clip(msgspec.Struct, frozen=True):
    """The frames of a sequence that make one row of the results."""

    name: str
    spec: SequenceSpec
    home: Path  # the folder of the file that defines the sequence
    numbers: range
    anchor_content: MpegSequence  # what decides the settings of G-PCC
    other_paths: frozenset[str]  # of the sequences whose files could be mistaken for this one's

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


def clips_of(condition: Condition) -> list[Clip]:
    """A clip is written `SEQUENCE`, `SEQUENCE_FRAME` or `SEQUENCE_FIRST-LAST`."""
    parsed = {text: _sequence_and_frames(text, condition) for text in condition.clips}
    used = {name for name, _ in parsed.values()}
    clips = {}
    for text, (name, frames) in parsed.items():
        spec, home = condition.sequences[name], condition.folders[name]
        is_mpegs = spec == mpeg_specs().get(name)
        anchor_content = mpeg_sequences()[name] if is_mpegs else unlisted(spec.bit_depth, spec.sequence_class)
        others = (each for key, each in condition.sequences.items() if key in used or condition.folders[key] == home)
        other_paths = frozenset(path for each in others for path in (each.path, each.normals) if path)
        numbers = range(1)
        if style := number_field(Path(spec.path).name):
            if not (frames or spec.frames):
                raise TmnfError(f"clip {text}: say which frames, as {name}_FIRST-LAST or in the sequence's 'frames'")
            numbers, whole = _numbers(frames or spec.frames), _numbers(spec.frames or frames)
            if not numbers:
                raise TmnfError(f"clip {text}: the last frame comes before the first")
            if numbers[0] not in whole or numbers[-1] not in whole:
                raise TmnfError(f"clip {text}: {name} has the frames {spec.frames}")
            # MPEG's sheets know its whole sequences by their names alone.
            if frames or not is_mpegs:
                name += "_" + "-".join(style % number for number in sorted({numbers[0], numbers[-1]}))
        elif frames or spec.frames:
            raise TmnfError(f"clip {text}: the file name of {name} has no frame number, such as %04d")
        clips[name] = Clip(name, spec, home, numbers, anchor_content, other_paths)
    return list(clips.values())


def _sequence_and_frames(text: str, condition: Condition) -> tuple[str, str]:
    name, frames = text, ""
    if text not in condition.sequences and (match := re.fullmatch(r"(.+)_(\d+(?:-\d+)?)", text)):
        name, frames = match.groups()
    if name not in condition.sequences:
        raise TmnfError(f"clip {text}: {unknown_name('sequence', name, condition.sequences)}")
    return name, frames


def _numbers(frames: str) -> range:
    ends = frames.split("-")
    return range(int(ends[0]), int(ends[-1]) + 1)


class MissingFrames(TmnfError):
    """A clip cannot be coded, but the rest of the condition can."""


def locate(clip: Clip, data: Path | None, out: Path) -> Content:
    """Find a clip's files and check their point counts. A generated cloud's place is under `out`."""
    if clip.spec.sample_seed is not None:
        path = out / "content" / f"{file_name(clip.name)}.ply"
        return Content(clip, str(path).replace("%", "%%"), (Frame(0, path, None),))
    roots = [*([Path(os.path.abspath(data))] if data else []), clip.home]  # noqa: PTH100
    place, absent = _best_place(clip.spec.path, roots, clip)
    if absent:
        count = f" and {len(absent) - 1} more of its {len(clip.numbers)} frames" if len(absent) > 1 else ""
        where = f"under {data}" if data else "(give its folder with --data)"
        name = _frame_path(Path(*_distinctive_end(clip.spec.path, clip)), absent[0])
        raise MissingFrames(f"{clip.name} is missing: {name}{count} not found {where}")
    _check_unambiguous(clip, place)
    normals = None
    if clip.spec.normals == clip.spec.path:
        # MPEG's copies of some clouds hold their normals, and the public downloads do not.
        with _frame_path(place, clip.numbers[0]).open("rb") as file:
            normals = place if re.search(rb"property +\w+ +nx\s", file.read(_HEADER_BYTES)) else None
    elif clip.spec.normals:
        normals, absent = _best_place(clip.spec.normals, [*roots, *place.parents[:2]], clip)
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


def _best_place(path: str, roots: Sequence[Path], clip: Clip) -> tuple[Path, list[int]]:
    """Where most of the frames are, and which are absent there.

    Leading folders of a relative `path` may be left out, so a root can be any level of a download, or a flat folder.
    Those that tell it from another sequence's path may not.
    """
    given = Path(path).expanduser()
    end = _distinctive_end(path, clip)
    tails = [given] if given.is_absolute() else [Path(*given.parts[start:]) for start in range(len(given.parts))]
    longer = [parts for other in clip.other_paths if len(parts := Path(other).parts) > len(given.parts)]
    places = (
        place
        for place in (root / tail for root in roots for tail in tails)
        if place == clip.home / given or (_ends_with(place, end) and not any(_ends_with(place, o) for o in longer))
    )
    options = ((place, [n for n in clip.numbers if not _frame_path(place, n).is_file()]) for place in places)
    return min(options, key=lambda option: len(option[1]))


def _distinctive_end(path: str, clip: Clip) -> tuple[str, ...]:
    """The fewest last parts of `path` with which no other path ends."""
    parts = Path(path).expanduser().parts
    others = {Path(other).expanduser().parts for other in clip.other_paths} - {parts}
    ends = (parts[-count:] for count in range(1, len(parts)))
    return next((end for end in ends if all(other[-len(end) :] != end for other in others)), parts)


def _check_unambiguous(clip: Clip, place: Path) -> None:
    """A file that matches only a part of the clip's path must not stand in for another that matches all of it."""
    given = Path(clip.spec.path).expanduser()
    found, exact = (_frame_path(each, clip.numbers[0]) for each in (place, clip.home / given))
    is_partial = not _ends_with(place, given.parts)
    if is_partial and exact.is_file() and file_hash(exact) != file_hash(found):
        raise TmnfError(f"{clip.name} could be {exact} or {found}, which differ; change --data or the sequence's path")


def _ends_with(path: Path, parts: tuple[str, ...]) -> bool:
    return path.parts[-len(parts) :] == parts


def _frame_path(place: Path, number: int) -> Path:
    return place.parent / numbered(place.name, number)
