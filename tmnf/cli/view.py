"""tmnf-view: show a stream, a cloud or a baked scene."""

import argparse
import math
import re
import sys
from pathlib import Path

from tmnf.cli.common import Parser, command, positive_float, positive_int, print_json
from tmnf.progress import progress_line

EXAMPLES = """examples:
  tmnf-view out.bin --reference in.ply -o page.html
  tmnf-view dec.ply --reference in.ply --png still.png --azimuth 30 --zoom 2
  tmnf-view out.bin --reference in.ply --png still.png --view colour-error
  tmnf-view loot.bin --reference 'loot_vox10_%04d.ply' -o page.html
  tmnf-view scene.tmns -o page.html"""
_LARGEST_PANE = 8192


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})[xX](\d{1,9})", text)
    if not match or not all(0 < int(side) <= _LARGEST_PANE for side in match.groups()):
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, each from 1 to {_LARGEST_PANE}, not '{text}'")
    return int(match[1]), int(match[2])


def _degrees(text: str) -> float:
    if not math.isfinite(float(text)):
        raise argparse.ArgumentTypeError(f"expected an angle in degrees, not '{text}'")
    return float(text)


def _zoom(text: str) -> float:
    if not 0.1 <= float(text) <= 1000:
        raise argparse.ArgumentTypeError(f"expected a factor from 0.1 to 1000, not '{text}'")
    return float(text)


def make_parser() -> Parser:
    parser = Parser("tmnf-view", "Show a stream, a cloud or a baked scene, as a web page or a picture.", EXAMPLES)
    add = parser.add_argument
    add("input", type=Path, help="a stream, a cloud file or a baked scene")
    add("--reference", type=Path, metavar="CLOUD", help="the source, to show beside it and to measure against")
    add("-o", "--output", type=Path, metavar="HTML", help="where to write the page")
    add("--png", type=Path, metavar="PNG", help="where to write a still picture of the first frame")
    add("--first-frame", type=int, metavar="N", help="the first frame's number, which %%04d in file names stands for")
    add("--frames", type=positive_int, metavar="N", help="how many frames (default: all of a stream, one cloud file)")
    add("--prior", type=Path, metavar="PATH", help="the prior, if the stream was coded with a user's own")
    add("-r", "--peak", type=positive_float, help="of D1, in voxels (default: 2^bits - 1 for the reference's bits)")
    add("--max-error", type=positive_float, metavar="VOXELS", help="the top of the geometry error's legend")
    first_view = parser.add_mutually_exclusive_group().add_argument
    first_view(
        "--view",
        choices=("colour", "geometry-error", "colour-error", "plain"),
        help="what the still shows and the page starts with (default: the first of these that can be drawn)",
    )
    first_view("--no-errors", action="store_const", const="plain", dest="view", help="the same as --view plain")
    add("--threads", type=positive_int, metavar="N", help="CPU threads (default: all cores)")
    add("--json", action="store_true", help="print the summary as JSON")
    add = parser.add_argument_group("the camera").add_argument
    add("--up", choices=("x", "y", "z"), help="a cloud's upright axis (default: y, or across a flat cloud)")
    add("--azimuth", type=_degrees, metavar="DEGREES", help="around the upright axis (default: 0)")
    add("--elevation", type=_degrees, metavar="DEGREES", help="above the horizon")
    add("--zoom", type=_zoom, metavar="FACTOR", help="come this many times nearer")
    add("--size", type=_size, metavar="WxH", help="of each pane of the still picture (default: 600x800)")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    if not (args.output or args.png):
        make_parser().error("give -o PAGE.html, --png PICTURE.png or both")
    if args.output and args.output.suffix.lower() == ".png":
        make_parser().error("-o writes a web page; use --png for a picture")
    from tmnf.view.show import Request, show

    options = {key: value for key, value in vars(args).items() if key != "json" and value is not None}
    with progress_line() as progress:
        summary = show(Request(**options), progress)
    if args.json:
        print_json(summary)
    else:
        print(
            *filter(None, [summary.caption(0), *(path and f"wrote {path}" for path in (args.output, args.png))]),
            sep="\n",
        )


if __name__ == "__main__":
    sys.exit(main())
