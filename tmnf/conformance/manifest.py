"""A manifest says what each of a suite's streams is for, and what a decoder must make of it."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.records import portable
from tmnf.errors import TmnfError

MANIFEST = "manifest.json"


class Entry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    file: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+\.bin$")]
    purpose: str
    sha256: str
    first_frame: int | None
    """This is None where the stream does not number its frames."""
    version: int = 1
    """This is the stream's format version. An invalid stream has that of the stream that it was made from."""


class Valid(Entry, frozen=True, kw_only=True):
    level: int
    frames: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    """This has the `cloud_hash` of each frame."""
    records: tuple[str, ...] = ()
    """This has the `records_hash` of each frame, if any frame has an attribute."""

    def __post_init__(self) -> None:
        if len(self.records) not in (0, len(self.frames)):
            raise ValueError("records and frames differ in length")


class Invalid(Entry, frozen=True, kw_only=True):
    element: str
    clause: str
    in_attributes: bool = False
    """The fault lies in units that a decoder of geometry alone skips."""


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    valid: Annotated[tuple[Valid, ...], msgspec.Meta(min_length=1)]
    invalid: tuple[Invalid, ...]


def cloud_hash(points: Array) -> str:
    """Hash the points with SHA-256, as little-endian binary64 sorted by x, then y, then z. Zero has no sign."""
    ordered = points[np.lexsort(points.T[::-1])] + 0.0
    return hashlib.sha256(ordered.astype("<f8").tobytes()).hexdigest()


def records_hash(points: Array, attributes: Mapping[str, Array]) -> str:
    """Hash the points with their attributes, whatever the order of the rows and columns and whatever their types.

    The names are those of a PLY file. Each value is a binary64, with one zero and one NaN.
    """
    columns = dict(sorted(portable(attributes)[0].items()))
    with np.errstate(invalid="ignore"):  # a signalling NaN
        values = np.stack([*points.T, *columns.values()], axis=1, dtype=np.float64) + 0.0
    values[np.isnan(values)] = np.nan
    records = sorted(map(bytes, values.astype("<f8", order="C")))
    return hashlib.sha256(" ".join(columns).encode() + b"\n" + b"".join(records)).hexdigest()


def parse_manifest(folder: Path) -> Manifest:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise TmnfError(f"{folder / MANIFEST}: {error}") from error


def read_manifest(folder: Path) -> Manifest:
    """Read the manifest, and check that every stream is intact."""
    manifest = parse_manifest(folder)
    for entry in (*manifest.valid, *manifest.invalid):
        if hashlib.sha256((folder / entry.file).read_bytes()).hexdigest() != entry.sha256:
            raise TmnfError(f"{folder / entry.file}: its SHA-256 is not the manifest's, so the suite is damaged")
    return manifest
