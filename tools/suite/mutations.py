"""Damaging the suite's streams, and judging what the decoder makes of them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from suite.raw import RawGroup, RawUnit, raw_groups, resealed
from tmnf.bitstream.parsing import salvage_stream
from tmnf.bitstream.stream import Loss
from tmnf.bitstream.units import UNITS
from tmnf.bitstream.writing import seal
from tmnf.conformance.manifest import Valid, cloud_hash, read_manifest, records_hash
from tmnf.decoder.stream import Frame, decode_frames
from tmnf.errors import BitstreamError

REFUSAL = re.compile(r"[a-z_0-9]+(\[\d+\])? at bit \d+: [^\n]+ \(clause [\d.]+\)")
"""A refusal is one line that names the element, its offset and the clause."""
_HEADER_BYTES = 48


def mutated(data: bytes, rng: np.random.Generator) -> bytes:
    """Flip, set, insert, delete or cut bytes. Half of the changes fall on the first bytes, which are mostly syntax."""
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at = int(rng.integers(max(1, min(len(changed), _HEADER_BYTES) if rng.integers(2) else len(changed))))
        match rng.integers(10):
            case 0:
                del changed[at:]
            case 1:
                del changed[at : at + int(rng.integers(1, 9))]
            case 2:
                changed[at:at] = rng.bytes(int(rng.integers(1, 9)))
            case 3 | 4:
                changed[at : at + 1] = [int(rng.choice([0, 1, 127, 128, 255, int(rng.integers(256))]))]
            case _:
                changed[at : at + 1] = [sum(changed[at : at + 1]) ^ 1 << int(rng.integers(8))]
    return bytes(changed) if changed != data else mutated(data, rng)


def _with_a_changed_unit(group: RawGroup, rng: np.random.Generator) -> RawGroup:
    """Drop, repeat, move or relabel one unit, or mutate its payload."""
    units = list(group.units)
    at, elsewhere = rng.integers(len(units), size=2)
    match rng.integers(10):
        case 0:
            del units[at]
        case 1:
            units.insert(elsewhere, units[at])
        case 2:
            units.insert(elsewhere, units.pop(at))
        case 3:
            units[at] = RawUnit(int(rng.choice(list(UNITS))), units[at].payload)
        case _:
            units[at] = RawUnit(units[at].unit_type, mutated(units[at].payload, rng))
    return group._replace(units=units)


def mutated_and_repaired(data: bytes, rng: np.random.Generator) -> bytes:
    """Change one group of version 2, and repair its size and its checksum. Mostly, the units' sizes are right too."""
    groups = list(raw_groups(data))
    sealed = [group.sealed() for group in groups]
    at = rng.integers(len(groups))
    content = _with_a_changed_unit(groups[at], rng).content if rng.integers(4) else mutated(groups[at].content, rng)
    sealed[at] = seal(content)
    return b"".join(sealed)


def damaged_streams(folder: Path, numbers: range) -> Iterator[tuple[Valid, bytes]]:
    """Yield one for each number, from the suite's streams of level 1 in turn. Three in four pass their checksums."""
    entries = [entry for entry in read_manifest(folder).valid if entry.level == 1]
    for number in numbers:
        entry = entries[number // 4 % len(entries)]
        data = (folder / entry.file).read_bytes()
        rng = np.random.default_rng(number)
        if number % 4 == 0:
            yield entry, mutated(data, rng)
        else:
            yield entry, resealed(mutated(data, rng)) if entry.version == 1 else mutated_and_repaired(data, rng)


def refusal_of(entry: Valid, data: bytes) -> str | None:
    """Decode what is intact, as tmnf-dec does. Return the first message, or None if all the entry's frames came.

    A wrong frame, or a message of the wrong form, raises an AssertionError.
    """
    losses: list[Loss] = []
    frames: list[Frame] = []
    try:
        stream = salvage_stream(data, max_level=1)
    except BitstreamError as error:
        losses.append(Loss(range(0), error))
    else:
        frames = list(decode_frames(stream, threads=1, on_loss=losses.append))
    for loss in losses:
        if not REFUSAL.fullmatch(str(loss.cause)):
            raise AssertionError(f"the message lacks the element, the offset or the clause: {loss.cause}")
    expected = entry.records or entry.frames
    hashes = tuple(
        records_hash(frame.points, frame.attributes) if entry.records or frame.attributes else cloud_hash(frame.points)
        for frame in frames
    )
    if not (set(hashes) <= set(expected) if losses else hashes == expected):
        raise AssertionError("the points or their attributes are wrong, and the decoder said nothing")
    return str(losses[0].cause) if losses else None
