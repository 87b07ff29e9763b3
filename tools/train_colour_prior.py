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
    add(
        "--meshes",
        type=Path,
        required=True,
        metavar="DIR",
        help="searched for .npz files of vertices, faces and uv, each beside a picture of the same name",
    )
    add("--photos", type=Path, required=True, metavar="DIR", help="pictures that stand in for the textures")
    add("-o", "--output", type=Path, required=True, metavar="PRIOR", help="the prior file to write")
    add("--checkpoint", type=Path, metavar="FILE", help="where to resume from (default: PRIOR.checkpoint)")
    add("--rounds", type=positive_int, default=150, help="rounds of encoding and learning (default: 150)")
    add("--area", type=positive_float, default=70_000.0, help="of each cloud, in square voxels (default: 70000)")
    add("--seed", type=positive_int, default=1)
    add("--threads", type=positive_int, help="CPU threads (default: all cores)")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    checkpoint = args.checkpoint or Path(f"{args.output}.checkpoint")
    check_outputs([args.output, checkpoint])
    from tmnf.fitting.device import torch_device
    from tmnf.networks.prior import prior_id_of
    from tmnf.training.colour.clouds import Content
    from tmnf.training.colour.run import Training

    with torch_device("cpu", args.threads or available_cores()), progress_line() as progress:
        training = Training(Content.read(args.meshes, args.photos), checkpoint, args.area, args.seed)
        data = training.train(args.rounds, progress)
    with atomic_write(args.output) as file:
        file.write(data)
    print(f"{args.output}: prior {prior_id_of(data):08x}, {len(data):,} bytes")


if __name__ == "__main__":
    sys.exit(main())
