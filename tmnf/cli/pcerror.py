"""`tmnf-pcerror`: pc_error's flags and output lines over TMNF's metrics."""

import argparse
import sys
import time
from enum import IntEnum

from tmnf.cli.common import Parser, command, positive_int
from tmnf.metrics.options import ColourSpace, ColourTies, Duplicates, Options

_EPILOG = """\
A switch is on when given bare, or takes 0 or 1: --color, --color=1, -c 1.
A cloud is PLY, LAS, LAZ, PCD, .npy, XYZ, PTS or KITTI's .bin, as its extension says.

example:
  tmnf-pcerror -a source.ply -b decoded.ply -n source_n.ply -r 1023
"""


def make_parser() -> Parser:
    parser = Parser("tmnf-pcerror", "Measure the distortion between two clouds, as MPEG's pc_error does.", _EPILOG)
    add = parser.add_argument
    defaults = Options()

    def switch(*flags: str, text: str, default: bool = False) -> None:
        add(*flags, nargs="?", type=int, choices=(0, 1), const=1, default=int(default), metavar="0|1", help=text)

    def choice(flag: str, default: IntEnum, text: str) -> None:
        choices = [member.value for member in type(default)]
        add(flag, type=int, choices=choices, default=default.value, metavar="N", help=f"{text} (default: %(default)s)")

    add("-a", "--fileA", required=True, metavar="FILE", help="the source cloud")
    add("-b", "--fileB", required=True, metavar="FILE", help="the decoded cloud")
    add("-n", "--inputNorm", metavar="FILE", help="the source's points with normals, for D2 (default: its own)")
    add("-r", "--resolution", type=float, default=0, metavar="PEAK", help="PSNR peak, such as 1023 (default: derived)")
    switch("-s", "--singlePass", text="report only source to decoded")
    switch("-d", "--hausdorff", text="also report the largest errors")
    switch("-c", "--color", text="also measure colour")
    switch("-l", "--lidar", text="also measure reflectance")
    choice("--dropdups", defaults.duplicates, "duplicate points: 0 keep, 1 drop, 2 drop and average attributes")
    choice("--neighborsProc", defaults.colour_ties, "tied colours: 0 first, 1 mean, 2 weighted, 3 closest, 4 farthest")
    choice("--mseSpace", defaults.colour_space, "colour space: 0 RGB, 1 BT.709, 8 YCoCg-R")
    switch("--averageNormals", text="average D2 over tied neighbours (default: 1)", default=defaults.average_normals)
    switch("--estimateNormals", text="estimate normals for D2 if there are none")
    switch("--seeThrough", text="also report the share of the surface that has holes; --json always does")
    switch("--float32", text="round positions as pc_error does, even where that distorts the result")
    add("--nbThreads", "--threads", type=_thread_count, default=0, metavar="N", help="threads (default: 0, all cores)")
    add("--json", action="store_true", help="print every value as JSON")
    return parser


def _thread_count(text: str) -> int:
    return 0 if text == "0" else positive_int(text)


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    # Imported late, so that --help does not wait for numpy.
    from tmnf.metrics.compare import compare
    from tmnf.metrics.printing import as_json, as_text

    options = Options(
        peak=args.resolution or None,
        colour=bool(args.color),
        reflectance=bool(args.lidar),
        duplicates=Duplicates(args.dropdups),
        colour_ties=ColourTies(args.neighborsProc),
        colour_space=ColourSpace(args.mseSpace),
        average_normals=bool(args.averageNormals),
        estimate_normals=bool(args.estimateNormals),
        see_through=bool(args.seeThrough or args.json),
        force_float32=bool(args.float32),
        threads=args.nbThreads or None,
    )
    started = time.perf_counter()
    result = compare(args.fileA, args.fileB, options, args.inputNorm or None)
    seconds = time.perf_counter() - started
    for note in result.notes:
        print(f"tmnf-pcerror: warning: {note}", file=sys.stderr)
    print(as_json(result, args.singlePass) if args.json else as_text(result, seconds, args.singlePass, args.hausdorff))
