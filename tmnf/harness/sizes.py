"""Which files make up a stream, and how its bytes divide into parts, attributes and frames."""

import itertools
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tmnf.attributes.kinds import attributes_of
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.writing import SIGNATURE, write_group
from tmnf.errors import TmnfError
from tmnf.harness.hashes import digest, file_hash
from tmnf.harness.records import BITSTREAM_FILE, AttributeBytes, from_json

_COLOUR_NAMES = ("colour", "color")


class Report(msgspec.Struct, frozen=True):
    """The keys of an encoder's JSON object that the harness reads."""

    parts: dict[str, int] = {}
    attribute_bytes: dict[str, int] = {}
    device: Any = None
    config: Any = None

    @property
    def device_name(self) -> str:
        """TMNF has the device among its settings."""
        return str(self.device or (isinstance(self.config, dict) and self.config.get("device")) or "")


def stream_files(folder: Path, discard: Sequence[str]) -> tuple[str, ...]:
    """Remove the encoder's scratch files from the stream's folder, and name all that are left. They all count."""
    for path in sorted(folder.rglob("*"), reverse=True):
        if any(fnmatchcase(path.relative_to(folder).as_posix(), pattern) for pattern in discard):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        elif path.is_symlink() and path.is_dir():
            raise TmnfError(f"the encoder left {path.name}, a link to a folder, whose bytes cannot be counted")
    return tuple(path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if path.is_file())


def stream_hash(folder: Path, files: Sequence[str]) -> str:
    """The SHA-256 of the usual single file, or else a hash of all the names and hashes."""
    hashes = {name: file_hash(folder / name) for name in files}
    return hashes[BITSTREAM_FILE] if list(hashes) == [BITSTREAM_FILE] else digest(hashes)


def frame_sizes(stream: Path, size: int, count: int, pattern: str, log: str) -> Sequence[int | None]:
    """The bytes of each of `count` frames: as `pattern` finds them in the log, or from a TMNF stream itself."""
    if count == 1:
        return [size]
    sizes = []
    if pattern:
        sizes = [int(text) for text in re.findall(pattern, log) if text.isdecimal()]
    elif stream.is_file() and (data := stream.read_bytes()).startswith(SIGNATURE):
        for group in parse_stream(data).groups:
            # The first frame of a group bears its header and its checksum.
            ends = [len(write_group(replace(group, frames=group.frames[: n + 1]))) for n in range(len(group.frames))]
            sizes += [end - start for start, end in itertools.pairwise([0, *ends])]
    return sizes if len(sizes) == count else [None] * count


def read_summary(text: str, size: int) -> tuple[dict[str, Any], Report]:
    """An encoder's JSON object, whole and as a report, for a stream of `size` bytes."""
    try:
        summary = from_json(text, dict[str, Any])
        report = msgspec.convert(summary, Report)
    except (ValueError, msgspec.ValidationError) as error:
        raise TmnfError(f"the encoder did not print the expected JSON object: {error}") from error
    if report.parts and (total := sum(report.parts.values())) != size:
        raise TmnfError(f"the encoder's parts add up to {total} bytes, its files to {size}")
    return summary, report


def attribute_bytes(report: Report, pattern: str, log: str, size: int) -> AttributeBytes | None:
    """The attributes' bytes, from the report and from the names and sizes that `pattern` finds in the log.

    Bytes of the part `attributes` that belong to no one attribute, such as a hash, are charged to each.
    """
    named = Counter(report.attribute_bytes)
    for name, number in re.findall(pattern, log) if pattern else ():
        if not number.isdecimal():
            raise TmnfError(f"attribute_bytes found '{number}' in the encoder's output, which is not a size")
        named[name] += int(number)
    total = report.parts.get("attributes", named.total())
    if not named.total() <= total < size:
        raise TmnfError(
            f"the encoder's attributes take {max(total, named.total())} bytes, which its stream cannot hold"
        )
    shared = total - named.total()
    colour = sum(named[name] for name in _COLOUR_NAMES)
    kinds = attributes_of(dict.fromkeys(named, np.empty(0)))
    reflectance = sum(named[attribute.name] for attribute in kinds if attribute.kind == "reflectance")
    return AttributeBytes(total, colour and colour + shared, reflectance and reflectance + shared) if total else None
