#!/usr/bin/env python3
"""Train the prior for lossy attributes from textured meshes and photographs. Run the same command again to resume."""

import argparse
import sys
from pathlib import Path

from tmnf.cli.common import Parser, command, positive_float, positive_int
from tmnf.files import atomic_write, check_outputs
from tmnf.parallel import available_cores
from tmnf.progress import progress_line


def make_parser() -> Parser:
    parser = Parser("train_colour_prior.py", __doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the folder that the manifest's names are relative to")
    add(
        "--manifest",
        type=Path,
        required=True,
        metavar="CSV",
        help="names .npz files of vertices, faces and uv, a texture of the same name for each, and other photographs",
    )
    add("-o", "--output", type=Path, required=True, metavar="PRIOR", help="the prior file to write")
    add("--rounds", type=positive_int, default=150, help="rounds of encoding and learning (default: 150)")
    add("--area", type=positive_float, default=70_000.0, help="of each cloud, in square voxels (default: 70000)")
    add("--seed", type=positive_int, default=1)
    add("--threads", type=positive_int, help="CPU threads (default: all cores)")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    from tmnf.fitting.device import torch_device
    from tmnf.networks.prior import prior_id_of
    from tmnf.training.colour.clouds import Content
    from tmnf.training.colour.run import Training
    from tmnf.training.content import files_of_manifest
    from tmnf.training.fingerprint import fingerprint

    files = files_of_manifest(args.manifest, args.data)
    paths = [file.path for file in files]
    checkpoint = Path(f"{args.output}.{fingerprint('attributes/lossy', files, args.area, args.seed)}.checkpoint")
    check_outputs([args.output, checkpoint], [args.manifest, *paths])
    with torch_device("cpu", args.threads or available_cores()), progress_line() as progress:
        training = Training(Content.read(paths), checkpoint, args.area, args.seed)
        data = training.train(args.rounds, progress)
    with atomic_write(args.output) as file:
        file.write(data)
    print(f"{args.output}: prior {prior_id_of(data):08x}, {len(data):,} bytes")


if __name__ == "__main__":
    sys.exit(main())
