"""`tmnf-bdrate`: MPEG's comparison table and rate-distortion plots from results CSVs."""

import argparse
import math
import sys
from pathlib import Path

from tmnf.cli.common import Parser, command
from tmnf.errors import TmnfError
from tmnf.files import atomic_write, check_outputs
from tmnf.report.metrics import METRICS

_EXAMPLES = """examples:
  tmnf-bdrate --test out/results.csv
  tmnf-bdrate --anchor A.csv --test B.csv --format markdown
  tmnf-bdrate --test out/results.csv --anchor-codec Unicorn-v3 --psnr-range 70.8 inf
  tmnf-bdrate --test out/results.csv --plot rd.svg --plot-codec Unicorn-v1 PCGCv2
  tmnf-bdrate --test out/colour/results.csv --anchor-codec gpcc-raht --plot y.svg --plot-metric Y

A results CSV needs the columns codec, sequence, bpp and d1_psnr; for colour alone, y_psnr in place of d1_psnr."""


def make_parser() -> Parser:
    parser = Parser("tmnf-bdrate", "Compare codecs: BD-rate, BD-PSNR, lossless and time ratios, RD plots.", _EXAMPLES)

    def several(flag: str, kind: type, metavar: str, text: str, required: bool = False) -> None:
        parser.add_argument(
            flag, type=kind, nargs="+", action="extend", default=[], required=required, metavar=metavar, help=text
        )

    several("--test", Path, "CSV", "results of the codec under test", required=True)
    several("--anchor", Path, "CSV", "results of the anchor (default: those that come with TMNF)")
    several("--test-codec", str, "NAME", "codecs to test (default: all in --test that are not the anchor)")
    several("--anchor-codec", str, "NAME", "anchors (default: the only codec in --anchor; without --anchor, G-PCC)")
    several("--sequence", str, "PATTERN", "only sequences whose name contains this; * and ? are wildcards")
    parser.add_argument("--method", choices=["pchip", "cubic"], default="pchip", help="interpolation (default: pchip)")
    for flag, metric in (("--psnr-range", "D1"), ("--d2-psnr-range", "D2")):
        parser.add_argument(
            flag,
            type=float,
            nargs=2,
            default=(-math.inf, math.inf),
            metavar=("LOW", "HIGH"),
            help=f"cut the {metric} curves to this range in dB; HIGH may be inf",
        )
    parser.add_argument(
        "--format", choices=["text", "markdown", "latex", "csv", "json"], default="text", help="(default: text)"
    )
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the RD curves into a .png, .svg or .pdf file")
    several("--plot-codec", str, "NAME", "further curves, from either CSV or from the results that come with TMNF")
    spellings = {name.lower(): name for name in METRICS}
    parser.add_argument(
        "--plot-metric",
        type=lambda text: spellings.get(text.lower(), text),
        choices=list(METRICS),
        metavar="METRIC",
        help=f"one of {', '.join(METRICS)} (default: the first of these that the test has)",
    )
    parser.add_argument("--linear-rate", action="store_true", help="plot the rate on a linear axis")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    ranges = {"D1": tuple(args.psnr_range), "D2": tuple(args.d2_psnr_range)}
    if not all(low < high for low, high in ranges.values()):
        raise TmnfError("a PSNR range needs LOW below HIGH")
    kind = args.plot.suffix[1:].lower() if args.plot else None
    if kind not in (None, "png", "svg", "pdf"):
        raise TmnfError(f"{args.plot}: a plot's name must end in .png, .svg or .pdf")
    check_outputs([args.plot], [*args.anchor, *args.test])

    from tmnf.report.comparison import compare_all
    from tmnf.report.selection import select
    from tmnf.report.tables import format_comparisons

    chosen = select(args.anchor, args.test, args.anchor_codec, args.test_codec, args.plot_codec, args.sequence)
    comparisons = compare_all(chosen.pairs, args.method, ranges["D1"], ranges["D2"])
    if kind:
        from tmnf.report.plots import draw_curves

        tested = [point for _, test in chosen.pairs for point in test]
        metric = args.plot_metric or next((name for name in METRICS if any(p.on_curve(name) for p in tested)), "D1")
        psnr_range = ranges.get(metric, (-math.inf, math.inf))
        picture = draw_curves(chosen.curves, chosen.sequences, kind, metric, psnr_range, not args.linear_rate)
        with atomic_write(args.plot) as file:
            file.write(picture)
    sys.stdout.write(format_comparisons(comparisons, args.format))
    if not any(comparison.has_values for comparison in comparisons):
        raise TmnfError("these results give no figure: the codecs need curves that overlap, or lossless points")


if __name__ == "__main__":
    sys.exit(main())
