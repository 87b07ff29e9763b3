"""Train a geometry prior on meshes and point clouds. Run the same command again to resume."""

import argparse
import sys
from pathlib import Path

from tmnf.cli.common import Parser, command, device_name, positive_float, positive_int, print_json
from tmnf.errors import TmnfError
from tmnf.files import atomic_write, check_outputs
from tmnf.parallel import available_cores


def make_parser() -> Parser:
    parser = Parser("tmnf-train", __doc__)
    add = parser.add_argument
    add("data", type=Path, nargs="+", metavar="DATA", help="meshes and point clouds, or folders of them")
    add("-o", "--output", type=Path, required=True, metavar="PRIOR", help="the prior file to write")
    add("--manifest", type=Path, metavar="CSV", help="train on the files that this names below DATA, and check them")
    add("--start", metavar="PRIOR", help="begin with this prior's weights, and keep its other networks")
    add("--reshape", action="store_true", help="give them the taps and widths of recipes.py, not those of --start")
    add("--only", nargs="+", metavar="NAME", help="train only these: n0 to n3, and predicted-n0 to predicted-n3")
    add("--effort", type=positive_float, default=1.0, help="steps, relative to the recipes' (default: 1)")
    add("--batch", type=positive_float, default=1.0, help="the size of a batch, likewise (default: 1)")
    add("--rate", type=positive_float, help="the learning rate, likewise (default: 1, or 0.1 for fine-tuning)")
    add("--clouds", type=positive_int, default=128, help="how many clouds to make from the meshes (default: 128)")
    add("--area", type=positive_float, default=550_000.0, help="their usual area in square voxels (default: 550000)")
    add("--work", type=Path, metavar="DIR", help="for the clouds and the checkpoints (default: PRIOR.work)")
    add("--seed", type=positive_int, default=1)
    add("--device", type=device_name, default="cpu", help="cpu, cuda, cuda:N or auto (default: cpu)")
    add("--jobs", type=positive_int, default=1, help="networks to train at once (default: 1)")
    add("--threads", type=positive_int, help="CPU threads in all (default: all cores)")
    add("--json", action="store_true", help="print the result as JSON")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    from tmnf.fitting.device import find_device
    from tmnf.networks.prior import load_prior, prior_id_of, prior_path
    from tmnf.training.content import files_in, files_of_manifest
    from tmnf.training.recipes import RECIPES
    from tmnf.training.run import Training

    if unknown := set(args.only or ()) - RECIPES.keys():
        raise TmnfError(f"--only: there is no '{min(unknown)}'; the names are {', '.join(RECIPES)}")
    if args.manifest and len(args.data) > 1:
        raise TmnfError("--manifest: give the one folder that its names are relative to")
    files = files_of_manifest(args.manifest, args.data[0]) if args.manifest else files_in(args.data)
    start = prior_path(args.start) if args.start else None
    check_outputs([args.output], [start, args.manifest, *(file.path for file in files)])
    find_device(args.device)
    recipes = [recipe for name, recipe in RECIPES.items() if name in (args.only or RECIPES)]
    if start:
        first = load_prior(start)
        recipes = recipes if args.reshape else [recipe.with_shapes_of(first) for recipe in recipes]
    elif args.reshape:
        raise TmnfError("--reshape has no effect without --start")
    rate = args.rate or (0.1 if start and not args.reshape else 1)
    training = Training(
        tuple(files),
        args.work or Path(f"{args.output}.work"),
        start,
        args.effort,
        args.batch,
        rate,
        args.clouds,
        args.area,
        args.seed,
        args.device,
        args.threads or available_cores(),
    )
    data = training.prior(recipes, args.jobs)
    with atomic_write(args.output) as file:
        file.write(data)
    prior_id = f"{prior_id_of(data):08x}"
    if args.json:
        print_json({"output": args.output, "prior": prior_id, "bytes": len(data)})
    else:
        print(f"{args.output}: prior {prior_id}, {len(data):,} bytes")


if __name__ == "__main__":
    sys.exit(main())
