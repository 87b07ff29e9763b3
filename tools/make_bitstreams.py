#!/usr/bin/env python3
"""Make the streams that the conformance suite lacks, and write its manifest. Existing streams stay as they are.

The encoder cannot make streams of an earlier format version, so their entries in the manifest are kept.
"""

import argparse
import hashlib
import sys
from pathlib import Path

import msgspec

import tmnf
from suite.invalid import INVALID, Fault
from suite.invalid_attributes import INVALID_ATTRIBUTES
from suite.invalid_scans import INVALID_SCANS
from suite.raw import raw_groups
from suite.recipes import Recipe
from suite.valid import VALID
from tmnf.bitstream.elements import Reader
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.syntax import STREAM_VERSION, GroupHeader
from tmnf.cli.common import Parser, command
from tmnf.conformance.manifest import (
    MANIFEST,
    Entry,
    Invalid,
    Manifest,
    Valid,
    cloud_hash,
    parse_manifest,
    records_hash,
)
from tmnf.errors import TmnfError
from tmnf.files import atomic_write, shipped


def make_parser() -> Parser:
    parser = Parser("make_bitstreams.py", __doc__)
    parser.add_argument("--folder", type=Path, default=shipped("bitstreams"), help="the suite (default: bitstreams/)")
    parser.add_argument("--replace", nargs="+", default=(), metavar="FILE", help="make these streams afresh, or 'all'")
    return parser


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(data)


def _hashes(data: bytes) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return a valid entry's `frames` and `records`."""
    clouds = tmnf.decode_clouds(data)
    recorded = clouds if any(cloud.attributes for cloud in clouds) else []
    return tuple(cloud_hash(cloud.points) for cloud in clouds), tuple(
        records_hash(cloud.points, cloud.attributes) for cloud in recorded
    )


def _valid_entry(file: str, purpose: str, data: bytes) -> Valid:
    stream = parse_stream(data)
    frames, records = _hashes(data)
    return Valid(
        file=file,
        purpose=purpose,
        sha256=hashlib.sha256(data).hexdigest(),
        first_frame=stream.groups[0].header.first_frame,
        version=STREAM_VERSION,
        level=stream.level,
        frames=frames,
        records=records,
    )


def _invalid_entry(file: str, fault: Fault, data: bytes) -> Invalid:
    return Invalid(
        file=file,
        purpose=fault.purpose,
        sha256=hashlib.sha256(data).hexdigest(),
        first_frame=Reader(next(raw_groups(fault.base())).header).structure(GroupHeader).first_frame,
        version=STREAM_VERSION,
        element=fault.element,
        clause=fault.clause,
        in_attributes=fault in INVALID_ATTRIBUTES.values(),
    )


def _check_unchanged(entry: Entry, path: Path) -> None:
    data = path.read_bytes()
    same = hashlib.sha256(data).hexdigest() == entry.sha256
    if not same or (isinstance(entry, Valid) and _hashes(data) != (entry.frames, entry.records)):
        raise TmnfError(f"{entry.file}: it or its points are not what the manifest records")


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    recipes = {f"v{STREAM_VERSION}_{name}.bin": make for name, make in VALID.items()}
    named = INVALID | INVALID_SCANS | INVALID_ATTRIBUTES
    faults = {f"v{STREAM_VERSION}_invalid_{name}.bin": fault for name, fault in named.items()}
    files = recipes.keys() | faults.keys()
    if unknown := set(args.replace) - files - {"all"}:
        raise TmnfError(f"--replace: the suite has no recipe for {min(unknown)}")
    to_make = {file for file in files if {file, "all"} & set(args.replace) or not (args.folder / file).exists()}
    recorded = parse_manifest(args.folder) if (args.folder / MANIFEST).exists() else Manifest((), ())
    valid = [entry for entry in recorded.valid if entry.version < STREAM_VERSION]
    invalid = [entry for entry in recorded.invalid if entry.version < STREAM_VERSION]
    for entry in (*recorded.valid, *recorded.invalid):
        if entry.version < STREAM_VERSION or entry.file in files - to_make:
            _check_unchanged(entry, args.folder / entry.file)

    def stream(file: str, make: Recipe) -> bytes:
        path: Path = args.folder / file
        if file in to_make:
            _write(path, make())
            print(f"wrote {file}")
        return path.read_bytes()

    valid += [_valid_entry(file, make.__doc__ or "", stream(file, make)) for file, make in recipes.items()]
    invalid += [_invalid_entry(file, fault, stream(file, fault.stream)) for file, fault in faults.items()]
    manifest = msgspec.json.encode(Manifest(tuple(valid), tuple(invalid)))
    _write(args.folder / MANIFEST, msgspec.json.format(manifest) + b"\n")


if __name__ == "__main__":
    sys.exit(main())
