"""Changes that put one fault into a stream, and leave its sizes and checksums right."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from suite.raw import RawGroup, RawUnit, raw_groups, resealed
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.stream import CodedSlice, Group
from tmnf.bitstream.writing import seal, write_stream

Change = Callable[[bytes], bytes]


def in_turn(first: Change, second: Change) -> Change:
    return lambda data: second(first(data))


def groups_in_order(*order: int) -> Change:
    def change(data: bytes) -> bytes:
        groups = list(raw_groups(data))
        return b"".join(groups[index].sealed() for index in order)

    return change


def group_bytes(edit: Callable[[RawGroup], bytes], index: int = 0) -> Change:
    """Replace one group by the bytes that `edit` makes of it."""
    return lambda data: b"".join(
        edit(group) if at == index else group.sealed() for at, group in enumerate(raw_groups(data))
    )


def content(edit: Callable[[bytes], bytes]) -> Change:
    """Edit the bytes of the first group's header and units."""
    return group_bytes(lambda group: seal(edit(group.content)))


def units(edit: Callable[[Sequence[RawUnit]], Sequence[RawUnit]], index: int = 0) -> Change:
    """Edit the list of one group's units."""
    return group_bytes(lambda group: group._replace(units=edit(group.units)).sealed(), index)


def added(unit: RawUnit) -> Change:
    """Add a unit to the first group's last slice."""
    return units(lambda old: [*old[:-1], unit, old[-1]])


def bytes_at(element: str, new: bytes) -> Change:
    """Overwrite a stream of one group where an element first occurs, with a value that the writer would refuse."""

    def change(data: bytes) -> bytes:
        offsets: dict[str, int] = {}

        def note(offset: int, name: str, _: object) -> None:
            offsets.setdefault(name, offset)

        parse_stream(data, note)
        at = offsets[element] // 8
        return resealed(data[:at] + new + data[at + len(new) :])

    return change


def _group(edit: Callable[[Group], Group], index: int) -> Change:
    return lambda data: write_stream(
        edit(group) if at == index else group for at, group in enumerate(parse_stream(data).groups)
    )


def group_header(index: int = 0, **elements: Any) -> Change:
    return _group(lambda group: replace(group, header=replace(group.header, **elements)), index)


def slices(edit: Callable[[tuple[CodedSlice, ...]], tuple[CodedSlice, ...]], frame: int = 0, group: int = 0) -> Change:
    """Edit the slices of one frame, and keep its hash."""

    def edit_group(old: Group) -> Group:
        frames = list(old.frames)
        frames[frame] = replace(frames[frame], slices=edit(frames[frame].slices))
        return replace(old, frames=tuple(frames))

    return _group(edit_group, group)


def slice_units(index: int = 0, frame: int = 0, group: int = 0, **new: Any) -> Change:
    """Set units of one slice, by their names in `CodedSlice`. None leaves a unit out."""
    return slices(lambda old: (*old[:index], replace(old[index], **new), *old[index + 1 :]), frame, group)


def elements(unit: str, index: int = 0, frame: int = 0, **new: Any) -> Change:
    """Set elements of one unit in a slice of the first group."""

    def change(data: bytes) -> bytes:
        old = getattr(parse_stream(data).frames[frame].slices[index], unit)
        return slice_units(index, frame, 0, **{unit: replace(old, **new)})(data)

    return change
