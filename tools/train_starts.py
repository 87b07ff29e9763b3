#!/usr/bin/env python3
"""Train the starts of the sweep mode and the sparse mode. They are part of the format: others decode no stream."""

import argparse
import sys
from pathlib import Path

from tmnf.cli.common import Parser, command, positive_float
from tmnf.errors import TmnfError
from tmnf.files import atomic_write, check_outputs

_NAMES = ("rings", "pulses", "sparse")


def make_parser() -> Parser:
    parser = Parser("train_starts.py", __doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the folder that the manifest's names are relative to")
    add(
        "--manifest",
        type=Path,
        required=True,
        metavar="CSV",
        help="names files in sweeps/ and surveys/, in metres and in the sensor's order, and PLY files in meshes/",
    )
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for the files")
    add("--starts", nargs="+", choices=_NAMES, default=_NAMES, help="the ones to train (default: all)")
    add("--effort", type=positive_float, default=1.0, help="a factor on the examples and the steps (default: 1)")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    paths = [args.output / f"{name}.tmnw" for name in args.starts]
    check_outputs(paths)
    from tmnf.cloud.formats import read_cloud
    from tmnf.cloud.ply import read_mesh
    from tmnf.fitting.device import torch_device
    from tmnf.training.content import files_of_manifest
    from tmnf.training.sweep.run import trained_start

    files = files_of_manifest(args.manifest, args.data)

    def below(folder: str) -> list[Path]:
        if not (found := [file.path for file in files if file.path.is_relative_to(args.data / folder)]):
            raise TmnfError(f"{args.manifest}: it names no file in {folder}/")
        return found

    sweeps, surveys = ([read_cloud(path).points for path in below(folder)] for folder in ("sweeps", "surveys"))
    meshes = [vertices[faces] for vertices, faces in map(read_mesh, below("meshes"))]
    with torch_device("cpu", 1):
        for name, path in zip(args.starts, paths, strict=True):
            data = trained_start(name, sweeps, surveys, meshes, args.effort)
            with atomic_write(path) as file:
                file.write(data)
            print(f"{path}: {len(data):,} bytes")


if __name__ == "__main__":
    sys.exit(main())
