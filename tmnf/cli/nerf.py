"""tmnf-nerf: fit a radiance field to photographs, and render, bake or export it."""

import argparse
import sys
from pathlib import Path
from typing import Any

from tmnf.cli.common import (
    Parser,
    assignment,
    command,
    device_name,
    positive_float,
    positive_int,
    print_json,
    whole_number,
)
from tmnf.progress import Progress, progress_line

EXAMPLES = """examples:
  tmnf-nerf demo -o balls
  tmnf-nerf fit balls -c demo -o balls.field
  tmnf-nerf fit lego --downscale 4 -o lego.field
  tmnf-nerf render lego.field -o 'view_%03d.png'
  tmnf-nerf bake lego.field -o lego.tmns
  tmnf-nerf export lego.field -o lego.ply"""
TUNING_STEPS = 600


def make_parser() -> Parser:
    parser = Parser("tmnf-nerf", "Fit a radiance field to posed photographs; render, bake or export it.", EXAMPLES)
    jobs = parser.add_subparsers(dest="job", required=True, metavar="JOB")

    def job(name: str, text: str, source: tuple[str, str] | None, output: tuple[str, str]) -> Any:
        add = jobs.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.").add_argument
        add("-o", "--output", type=Path, required=name != "render", metavar=output[0], help=output[1])
        if source:
            add("input", type=Path, metavar=source[0], help=source[1])
            add("--device", type=device_name, help="where torch works: cpu, cuda, cuda:N or auto (default: cpu)")
            add("--threads", type=positive_int, metavar="N", help="CPU threads (default: all cores)")
        add("--json", action="store_true", help="print the summary as JSON")
        return add

    field = ("FIELD", "a field from tmnf-nerf fit")
    moved = "the photographs' folder (default: where the fit found it)"
    add = job("demo", "write a generated scene", None, ("DIR", "a new or empty folder"))
    add("--size", type=whole_number(16, 1024), default=96, metavar="PIXELS", help="of a photograph (default: 96)")

    scene = "SCENE", "a folder with transforms_train.json, transforms.json or a COLMAP model"
    add = job("fit", "fit a field to a scene's photographs", scene, ("FIELD", "where to write the field"))
    add("-c", "--config", action="append", default=[], help="a YAML file, or demo or published; later ones win")
    add("--set", action="append", default=[], type=assignment, metavar="KEY=VALUE", help="a setting; wins over files")
    add("--downscale", type=positive_int, metavar="N", help="average squares of N x N pixels")
    add("--steps", type=positive_int, metavar="N", help="the most steps to take")
    add("--minutes", type=positive_float, help="the most minutes to take")

    model = ("MODEL", "a field or a baked scene")
    pictures = ("PNG", "where to write them, such as 'view_%%03d.png'")
    add = job("render", "draw the held-out views, and measure them", model, pictures)
    add("--scene", type=Path, metavar="DIR", help=moved)
    add("--downscale", type=positive_int, metavar="N", help="average squares of N x N pixels (default: as the fit)")
    add("--views", type=positive_int, metavar="N", help="the most views to draw")

    add = job("bake", "bake a field into a block-sparse grid", field, ("TMNS", "where to write the baked scene"))
    add("--scene", type=Path, metavar="DIR", help=moved)
    add("--resolution", type=whole_number(8, 512), metavar="N", help="voxels a side (default: from the pixels' size)")
    add(
        "--steps",
        type=whole_number(0, 10**6),
        default=TUNING_STEPS,
        metavar="N",
        help="of tuning (default: %(default)s)",
    )

    add = job("export", "write a field's surface as coloured voxels", field, ("CLOUD", "where to write the cloud"))
    add(
        "--bit-depth", type=whole_number(4, 10), metavar="BITS", help="of a coordinate (default: from the pixels' size)"
    )
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    with progress_line() as progress:
        summary = _run(args, progress)
    if args.json:
        print_json({"output": args.output} | summary)
        return
    for key, value in summary.items():
        if key in ("field", "baked"):
            quality = f"{value.psnr:.2f} dB" if value.psnr is not None else "exact" if value.views else "no PSNR"
            print(f"{key:<12}{quality} on {value.views} held-out views, {1000 * value.seconds_per_view:,.1f} ms each")
        elif key == "notes":
            print("".join(f"note        {note}\n" for note in value), end="")
        elif key != "config":
            print(f"{key.replace('_', ' '):<12}{value:{',' * isinstance(value, int)}}")
    if args.output:
        print(f"wrote       {args.output}")


def _run(args: argparse.Namespace, progress: Progress) -> dict[str, Any]:
    if args.job == "demo":
        from tmnf.nerf.demo import write_demo

        write_demo(args.output, args.size)
        return {}
    common = args.device or "cpu", args.threads, progress
    if args.job == "render":
        from tmnf.nerf.render import render_views

        return render_views(args.input, args.output, args.scene, args.downscale, args.views, *common)
    from tmnf.nerf import jobs

    if args.job == "bake":
        return jobs.bake_field(args.input, args.output, args.scene, args.resolution, args.steps, *common)
    if args.job == "export":
        return jobs.export_field(args.input, args.output, args.bit_depth, *common)
    from tmnf.files import check_outputs
    from tmnf.nerf.config import FOLDER, NerfConfig, load_config
    from tmnf.settings import config_path, overrides_of

    config = load_config(args.config, overrides_of(vars(args), NerfConfig))
    check_outputs([args.output], [config_path(name, FOLDER) for name in args.config])
    return jobs.fit_scene(args.input, args.output, config, progress)


if __name__ == "__main__":
    sys.exit(main())
