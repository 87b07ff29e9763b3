"""Finding the intact groups of a stream, and naming the frames that are lost (specification, clause 4.1)."""

import bisect
import itertools
import zlib
from collections.abc import Iterator

from tmnf.bitstream import syntax
from tmnf.bitstream.elements import Reader, Trace
from tmnf.bitstream.levels import HIGHEST_LEVEL
from tmnf.bitstream.signature import read_signature
from tmnf.bitstream.stream import Group, Loss, Stream
from tmnf.bitstream.version1 import parse_version1
from tmnf.bitstream.version2 import parse_group
from tmnf.bitstream.writing import CHECKSUM_SIZE, SIGNATURE
from tmnf.errors import Violation

_SEARCH_PASSES = 64
"""The search for the next group ends once its failed checksums have covered the stream this many times."""


def parse_stream(data: bytes, trace: Trace | None = None, max_level: int = HIGHEST_LEVEL) -> Stream:
    """Parse a stream that must be whole."""
    stream = salvage_stream(data, trace, max_level)
    if stream.losses:
        raise stream.losses[0].cause
    return stream


def salvage_stream(data: bytes, trace: Trace | None = None, max_level: int = HIGHEST_LEVEL) -> Stream:
    """Parse the intact groups, and put them in their frames' order. If there is none, the first fault is raised."""
    groups: list[Group] = []
    faults: dict[int | None, Violation] = {}  # the first one after each intact group, by that group's first number
    last = None
    for found in _groups_and_faults(data, trace, max_level):
        if isinstance(found, Violation):
            faults.setdefault(last, found)
            continue
        if faults and not found.header.numbered_flag:
            continue  # such a group is a whole stream, so this one lies in a damaged unit or belongs to another file
        place = bisect.bisect(groups, found.numbers.start, key=lambda group: group.numbers.start)
        in_a_row = [*groups[max(place - 1, 0) : place], found, *groups[place : place + 1]]
        if not all(_may_follow(*pair) for pair in itertools.pairwise(in_a_row)):
            faults.setdefault(last, _violation(found, "numbered_flag", "the group does not continue those before it"))
            continue
        if place < len(groups):
            faults.setdefault(last, _violation(found, "group_start", "the group comes after one with later frames"))
        groups.insert(place, found)
        last = found.numbers.start
    if not groups:
        raise faults[None]
    return Stream(tuple(groups), tuple(_losses(groups, faults)))


def _losses(groups: list[Group], faults: dict[int | None, Violation]) -> Iterator[Loss]:
    """Yield a loss for each place before, between and after the groups that has a fault or lacks frames."""
    numbers = Stream(tuple(groups)).numbers
    for earlier, later in itertools.pairwise([None, *groups, None]):
        missing = range(
            earlier.numbers.stop if earlier else numbers.start, later.numbers.start if later else numbers.stop
        )
        if fault := faults.get(earlier.numbers.start if earlier else None):
            yield Loss(missing, fault)
        elif missing and later:
            yield Loss(missing, _violation(later, "group_start", "an earlier group is missing"))
        elif missing:
            yield Loss(missing, _violation(groups[-1], "frame_count", "the stream is cut short"))


def _violation(group: Group, element: str, cause: str) -> Violation:
    return Violation(element, "4.2", cause, group.offsets[element])


def _may_follow(earlier: Group, later: Group) -> bool:
    same_stream = all(
        getattr(earlier.header, name) == getattr(later.header, name) for name in ("first_frame", "frame_count")
    )
    return same_stream and later.numbers.start >= earlier.numbers.stop


def _groups_and_faults(data: bytes, trace: Trace | None, max_level: int) -> Iterator[Group | Violation]:
    """After a damaged group, whose size cannot be trusted, the next one is found by its signature."""
    start = 0
    budget = _SEARCH_PASSES * len(data)
    while start >= 0 and budget >= 0:
        reader = Reader(data, start, trace)
        end = start
        try:
            version = read_signature(reader, syntax.STREAM_MAGIC, syntax.STREAM_VERSION, "stream")
            if version == 1 and not start:
                yield from parse_version1(reader, trace, max_level)
                return
            end = _end_of_units(reader, version)
            _check_checksum(data, start, end)
        except Violation as violation:
            if start and violation.element == "magic":
                violation.cause = "no group begins here; the stream is damaged"
            yield violation
            budget -= end - start
            start = data.find(SIGNATURE, start + 1)
            continue
        try:
            reader.data = reader.data[:end]
            yield parse_group(reader, trace, max_level)
            Reader(data, end, trace).structure(syntax.Checksum)  # for the trace
        except Violation as violation:
            yield violation
        start = end + CHECKSUM_SIZE
        if start == len(data):
            return


def _end_of_units(reader: Reader, version: int) -> int:
    if version != syntax.STREAM_VERSION:
        reader.fail(f"a later group has version {version}")
    size = reader.structure(syntax.GroupSize).group_size
    end = reader.position // 8 + size
    if end + CHECKSUM_SIZE > len(reader.data):
        reader.fail("the group ends after the data; the stream is damaged or cut short")
    return end


def _check_checksum(data: bytes, start: int, end: int) -> None:
    if zlib.crc32(memoryview(data)[start:end]) != int.from_bytes(data[end : end + CHECKSUM_SIZE]):
        raise Violation("checksum", "4.9", "it does not match; the stream is damaged", 8 * end)
