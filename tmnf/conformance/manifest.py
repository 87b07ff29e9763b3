"""A manifest says what each of a suite's streams is for, and what a decoder must make of it."""

import hashlib
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from tmnf.arrays import Array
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


class Invalid(Entry, frozen=True, kw_only=True):
    element: str
    clause: str


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    valid: Annotated[tuple[Valid, ...], msgspec.Meta(min_length=1)]
    invalid: tuple[Invalid, ...]


def cloud_hash(points: Array) -> str:
    """Hash the points with SHA-256, as little-endian binary64 sorted by x, then y, then z. Zero has no sign."""
    ordered = points[np.lexsort(points.T[::-1])] + 0.0
    return hashlib.sha256(ordered.astype("<f8").tobytes()).hexdigest()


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
