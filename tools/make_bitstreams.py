#!/usr/bin/env python3
"""Make the streams that the conformance suite lacks, and write its manifest. Existing streams stay as they are."""

import argparse
import hashlib
import sys
from pathlib import Path

import msgspec

import tmnf
from suite.invalid import INVALID
from suite.states import State
from suite.valid import STORED_STATES, VALID
from tmnf.bitstream.container import parse_stream
from tmnf.cli.common import Parser, command
from tmnf.conformance.manifest import MANIFEST, Invalid, Manifest, Valid, cloud_hash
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


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    files = {f"{name}.bin" for name in VALID} | {f"invalid_{name}.bin" for name in INVALID}
    if unknown := set(args.replace) - files - {"all"}:
        raise TmnfError(f"--replace: the suite has no {min(unknown)}")
    recorded = {}
    if (args.folder / MANIFEST).exists():
        recorded = {
            entry.file: entry
            for entry in msgspec.json.decode((args.folder / MANIFEST).read_bytes(), type=Manifest).valid
        }

    def is_kept(file: str) -> bool:
        return (args.folder / file).exists() and not {file, "all"} & set(args.replace)

    def write(file: str, data: bytes) -> None:
        _write(args.folder / file, data)
        print(f"wrote {file}")

    valid, invalid = [], []
    for name, make in VALID.items():
        file = f"{name}.bin"
        if not (kept := is_kept(file)):
            made = make()
            write(file, made.write() if isinstance(made, State) else made)
            if isinstance(made, State) and name in STORED_STATES:
                _write(args.folder / "states" / f"{name}.json", made.to_json())
        data = (args.folder / file).read_bytes()
        header = parse_stream(data).header
        entry = Valid(
            file=file,
            purpose=make.__doc__ or "",
            sha256=hashlib.sha256(data).hexdigest(),
            level=header.level_minus1 + 1,
            first_frame=header.first_frame,
            frames=tuple(map(cloud_hash, tmnf.decode_frames(data))),
        )
        if kept and (recorded.get(file, entry).sha256, recorded.get(file, entry).frames) != (
            entry.sha256,
            entry.frames,
        ):
            raise TmnfError(f"{file}: it or its points are not what the manifest records")
        valid.append(entry)
    for name, fault in INVALID.items():
        file, base = f"invalid_{name}.bin", (args.folder / f"{fault.base}.bin").read_bytes()
        if not is_kept(file):
            write(file, fault.change(base))
        data = (args.folder / file).read_bytes()
        invalid.append(
            Invalid(
                file=file,
                purpose=fault.purpose,
                sha256=hashlib.sha256(data).hexdigest(),
                first_frame=parse_stream(base).header.first_frame,
                element=fault.element,
                clause=fault.clause,
            )
        )
    manifest = msgspec.json.encode(Manifest(tuple(valid), tuple(invalid)))
    _write(args.folder / MANIFEST, msgspec.json.format(manifest) + b"\n")


if __name__ == "__main__":
    sys.exit(main())
