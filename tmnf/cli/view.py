"""tmnf-view: show a stream, a cloud or a baked scene."""

import argparse
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path

from tmnf.cli.common import Parser, command, positive_float, positive_int, print_json
from tmnf.progress import progress_line

EXAMPLES = """examples:
  tmnf-view out.bin --reference in.ply -o page.html
  tmnf-view r01.bin r03.bin other_codec.ply --reference in.ply -o page.html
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


def _factor(low: float, high: float) -> Callable[[str], float]:
    def factor(text: str) -> float:
        if not low <= float(text) <= high:
            raise argparse.ArgumentTypeError(f"expected a factor from {low:g} to {high:g}, not '{text}'")
        return float(text)

    return factor


def make_parser() -> Parser:
    parser = Parser("tmnf-view", "Show a stream, a cloud or a baked scene, as a web page or a picture.", EXAMPLES)
    add = parser.add_argument
    add("input", type=Path, help="a stream, a cloud file or a baked scene")
    add("others", type=Path, nargs="*", metavar="input", help="more streams or clouds of that source, to flick between")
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
    add("--point-size", type=_factor(0.5, 8), metavar="FACTOR", help="scales the points of a sparse cloud (default: 1)")
    add("--threads", type=positive_int, metavar="N", help="CPU threads (default: all cores)")
    add("--json", action="store_true", help="print the summary as JSON")
    add = parser.add_argument_group("the camera").add_argument
    add(
        "--up",
        choices=("x", "y", "z", "-x", "-y", "-z"),
        help="a cloud's upright axis, as in --up=-y (default: guessed)",
    )
    add("--azimuth", type=_degrees, metavar="DEGREES", help="around the upright axis (default: 0)")
    add("--elevation", type=_degrees, metavar="DEGREES", help="above the horizon")
    add("--zoom", type=_factor(0.1, 1000), metavar="FACTOR", help="come this many times nearer")
    add("--size", type=_size, metavar="WxH", help="of each pane of the still picture (default: 600x800)")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    if not (args.output or args.png):
        make_parser().error("give -o PAGE.html, --png PICTURE.png or both")
    if args.output and args.output.suffix.lower() == ".png":
        make_parser().error("-o writes a web page; use --png for a picture")
    from tmnf.view.show import Request, show
    from tmnf.view.summary import Summary

    options = {key: value for key, value in vars(args).items() if key != "json" and value is not None}
    with progress_line() as progress:
        summary = show(Request(**options), progress)
    if args.json:
        print_json(summary)
        return
    lines = [summary.caption(0)]
    if isinstance(summary, Summary) and summary.others:
        lines = [f"{each.name}: {each.caption(0) or 'shown'}" for each in (summary, *summary.others)]
    print(*filter(None, [*lines, *(path and f"wrote {path}" for path in (args.output, args.png))]), sep="\n")


if __name__ == "__main__":
    sys.exit(main())
