#!/usr/bin/env python3
"""Train the starts of the sweep mode and the sparse mode. They are part of the format: others decode no stream."""

import argparse
import sys
from pathlib import Path

from tmnf.cli.common import Parser, command, positive_float
from tmnf.files import atomic_write, check_outputs

_NAMES = ("rings", "pulses", "sparse")


def make_parser() -> Parser:
    parser = Parser("train_starts.py", __doc__)
    add = parser.add_argument
    add("--sweeps", type=Path, nargs="+", required=True, metavar="FILE", help="of spinning sensors, in metres")
    add("--surveys", type=Path, nargs="+", required=True, metavar="FILE", help="in metres, in the order of the pulses")
    add("--meshes", type=Path, nargs="+", required=True, metavar="PLY", help="triangle meshes")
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
    from tmnf.training.sweep.run import trained_start

    sweeps, surveys = ([read_cloud(path).points for path in files] for files in (args.sweeps, args.surveys))
    meshes = [vertices[faces] for vertices, faces in map(read_mesh, args.meshes)]
    with torch_device("cpu", 1):
        for name, path in zip(args.starts, paths, strict=True):
            data = trained_start(name, sweeps, surveys, meshes, args.effort)
            with atomic_write(path) as file:
                file.write(data)
            print(f"{path}: {len(data):,} bytes")


if __name__ == "__main__":
    sys.exit(main())
