"""Damaging the suite's streams, and judging what the decoder makes of them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tmnf
from suite.invalid import resealed
from tmnf.conformance.manifest import Valid, cloud_hash, read_manifest

REFUSAL = re.compile(r"[a-z_0-9]+(\[\d+\])? at bit \d+: [^\n]+ \(clause [\d.]+\)")
"""One line that names the element, its offset and the clause."""
_HEADER_BYTES = 48


def mutated(data: bytes, rng: np.random.Generator) -> bytes:
    """Half of the changes fall on the first bytes, where most of the syntax elements are."""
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


def damaged_streams(folder: Path, numbers: range) -> Iterator[tuple[Valid, bytes]]:
    """One for each number, from the suite's streams of level 1 in turn. The odd ones have their checksum repaired."""
    entries = [entry for entry in read_manifest(folder).valid if entry.level == 1]
    for number in numbers:
        entry = entries[number // 2 % len(entries)]
        data = mutated((folder / entry.file).read_bytes(), np.random.default_rng(number))
        yield entry, resealed(data) if number % 2 else data


def refusal_of(entry: Valid, data: bytes) -> str | None:
    """The decoder's message, or None if it gave the entry's points. Anything else raises."""
    try:
        frames = tmnf.decode_frames(data, threads=1, max_level=1)
    except tmnf.BitstreamError as error:
        if not REFUSAL.fullmatch(str(error)):
            raise AssertionError(f"the message lacks the element, the offset or the clause: {error}") from error
        return str(error)
    if tuple(map(cloud_hash, frames)) != entry.frames:
        raise AssertionError("the points are wrong, and the decoder said nothing")
    return None
