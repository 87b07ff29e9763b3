#!/usr/bin/env python3
"""Train a prior from a folder of PLY triangle meshes. Run the same command again to resume."""

import argparse
import sys
from pathlib import Path

from tmnf.cli.common import Parser, command, device_name, positive_float, positive_int
from tmnf.files import atomic_write, check_outputs

NETWORKS = (
    *(phase + name for phase in ("first-", "", "predicted-") for name in ("context", "field1", "field2", "field3")),
    "lossless",
)


def make_parser() -> Parser:
    parser = Parser("train_prior.py", __doc__)
    add = parser.add_argument
    add("--meshes", type=Path, required=True, metavar="DIR", help="the folder of meshes")
    add("-o", "--output", type=Path, required=True, metavar="PRIOR", help="the prior file to write")
    add("--work", type=Path, metavar="DIR", help="for training clouds and checkpoints (default: PRIOR.work)")
    add("--effort", type=positive_float, default=1.0, help="steps, relative to the shipped prior's (default: 1)")
    add("--clouds", type=positive_int, default=128, help="how many clouds to make from the meshes (default: 128)")
    add("--area", type=positive_float, default=550_000.0, help="their usual area in square voxels (default: 550000)")
    add("--seed", type=positive_int, default=1)
    add(
        "--only",
        nargs="+",
        choices=NETWORKS,
        default=NETWORKS,
        metavar="NAME",
        help=f"train these networks, while others run alongside: {', '.join(NETWORKS)}",
    )
    add("--device", type=device_name, default="cpu", help="cpu, cuda, cuda:N or auto (default: cpu)")
    add("--threads", type=positive_int, help="CPU threads (default: all cores)")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    check_outputs([args.output])
    from tmnf.fitting.device import torch_device
    from tmnf.networks.prior import prior_id_of
    from tmnf.parallel import available_cores
    from tmnf.training.run import Training

    work = args.work or Path(f"{args.output}.work")
    with torch_device(args.device, args.threads or available_cores()) as device:
        training = Training(args.meshes, work, args.effort, args.clouds, args.area, args.seed, device)
        training.train(args.only)
        if unfinished := training.unfinished():
            print(f"The prior is written once these are trained too: {', '.join(unfinished)}")
            return
        data = training.prior()
    with atomic_write(args.output) as file:
        file.write(data)
    print(f"{args.output}: prior {prior_id_of(data):08x}, {len(data):,} bytes")


if __name__ == "__main__":
    sys.exit(main())
