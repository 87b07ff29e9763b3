"""`tmnf-bdrate`: MPEG's comparison table and rate-distortion plots from results CSVs."""

import argparse
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tmnf.cli.common import Parser, assignment, command, positive_float
from tmnf.errors import TmnfError
from tmnf.files import atomic_write, check_outputs
from tmnf.report.metrics import METRICS, SUMMARY_FIGURES

if TYPE_CHECKING:
    from tmnf.report.bd import Range
    from tmnf.report.selection import Selection

_EACH_SEQUENCE = "{sequence}"
_LARGEST_PLOT_INCHES = 40
_EXAMPLES = """examples:
  tmnf-bdrate --test out/results.csv
  tmnf-bdrate --anchor A.csv --test B.csv --format markdown
  tmnf-bdrate --test out/results.csv --anchor-codec Unicorn-v3 --psnr-range 70.8 inf
  tmnf-bdrate --test out/results.csv --plot rd.svg --plot-codec Unicorn-v1 PCGCv2
  tmnf-bdrate --test out/results.csv --test-codec tmnf Unicorn-v1 --summary D1 --format latex
  tmnf-bdrate --test out/results.csv --plot 'rd_{sequence}.pdf' --plot-font serif --label tmnf=Ours
  tmnf-bdrate --test out/results.csv --test-codec tmnf --export template > tmnf.csv
  tmnf-bdrate --test out/colour/results.csv --anchor-codec gpcc-raht --plot y.svg --plot-metric Y

A results CSV needs the columns codec, sequence, bpp and d1_psnr; for colour alone, y_psnr in place of d1_psnr.
MPEG's sheets are read too: the AI-PCC reporting template, and tmc13's collected CSV and workbook."""


def make_parser() -> Parser:
    parser = Parser("tmnf-bdrate", "Compare codecs: BD-rate, BD-PSNR, lossless and time ratios, RD plots.", _EXAMPLES)

    def several(flag: str, kind: Callable[[str], object], metavar: str, text: str, required: bool = False) -> None:
        parser.add_argument(
            flag, type=kind, nargs="+", action="extend", default=[], required=required, metavar=metavar, help=text
        )

    several("--test", Path, "CSV", "results of the codec under test", required=True)
    several("--anchor", Path, "CSV", "results of the anchor (default: those that come with TMNF)")
    several("--test-codec", str, "NAME", "codecs to test (default: all in --test that are not the anchor)")
    several("--anchor-codec", str, "NAME", "anchors (default: the only codec in --anchor; without --anchor, G-PCC)")
    several(
        "--sequence", str, "PATTERN", "only this class, or sequences whose name contains this; * and ? are wildcards"
    )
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
    parser.add_argument(
        "--summary",
        nargs="*",
        type=_spelled_as(SUMMARY_FIGURES),
        choices=list(SUMMARY_FIGURES),
        metavar="FIGURE",
        help=f"one table with the codecs across and the best in bold; figures are {', '.join(SUMMARY_FIGURES)}",
    )
    several("--label", assignment, "NAME=TEXT", "what tables and plots call a codec or a sequence")
    parser.add_argument(
        "--export", choices=["template", "tmc13", "workbook"], help="print the test's results as this sheet of MPEG's"
    )

    add = parser.add_argument_group("plots").add_argument
    add("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf; with {sequence} in its name, one for each")
    add(
        "--plot-codec",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="further curves, from either CSV or from the results that come with TMNF",
    )
    add(
        "--plot-metric",
        type=_spelled_as(METRICS),
        choices=list(METRICS),
        metavar="METRIC",
        help=f"one of {', '.join(METRICS)} (default: the first of these that the test has)",
    )
    add("--plot-size", type=positive_float, nargs=2, metavar=("WIDTH", "HEIGHT"), help="in inches, with the legend")
    add("--plot-font", default="sans-serif", metavar="FAMILY", help="such as serif (default: sans-serif)")
    add("--plot-font-size", type=positive_float, default=9, metavar="POINTS", help="(default: 9)")
    add("--plot-xlabel", metavar="TEXT", help="the label of the rate axis")
    add("--plot-ylabel", metavar="TEXT", help="the label of the PSNR axis")
    add("--linear-rate", action="store_true", help="plot the rate on a linear axis")
    return parser


def _spelled_as(names: Iterable[str]) -> Callable[[str], str]:
    """An argument type for choices in any letter case."""
    spellings = {name.lower(): name for name in names}
    return lambda text: spellings.get(text.lower(), text)


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    if args.export:
        if args.anchor or args.plot or args.label or args.summary is not None:
            make_parser().error("--export takes only --test, --test-codec and --sequence")
        return _export(args)
    if args.summary is not None and args.format in ("csv", "json"):
        make_parser().error("--summary is for text, markdown and latex; csv and json have all figures without it")
    ranges = {"D1": tuple(args.psnr_range), "D2": tuple(args.d2_psnr_range)}
    if not all(low < high for low, high in ranges.values()):
        raise TmnfError("a PSNR range needs LOW below HIGH")
    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise TmnfError(f"{args.plot}: a plot's name must end in .png, .svg or .pdf")
    if max(args.plot_size or [0]) > _LARGEST_PLOT_INCHES:
        raise TmnfError(f"--plot-size is in inches, up to {_LARGEST_PLOT_INCHES}; a paper's column is 3.5 wide")

    from tmnf.report.comparison import compare_all
    from tmnf.report.selection import relabelled, select
    from tmnf.report.summary import format_summary
    from tmnf.report.tables import format_comparisons

    chosen = select(args.anchor, args.test, args.anchor_codec, args.test_codec, args.plot_codec, args.sequence)
    chosen = relabelled(chosen, dict(args.label))
    comparisons = compare_all(chosen.pairs, args.method, ranges["D1"], ranges["D2"])
    if args.plot:
        _plot(args, chosen, ranges)
    if args.summary is None:
        sys.stdout.write(format_comparisons(comparisons, args.format))
    if not any(comparison.has_values for comparison in comparisons):
        raise TmnfError(
            "these results give no figure: the codecs need a sequence with curves that overlap, or lossless points"
        )
    if args.summary is not None:
        sys.stdout.write(format_summary(comparisons, args.summary, args.format))
    return None


def _plot(args: argparse.Namespace, chosen: Selection, ranges: Mapping[str, Range]) -> None:
    from tmnf.report.bd import EVERYWHERE
    from tmnf.report.names import file_name
    from tmnf.report.plots import PlotStyle, comparable, draw_curves

    metric = args.plot_metric or next((name for name in METRICS if any(p.on_curve(name) for p in chosen.tested)), "D1")
    files = {args.plot: chosen.sequences}
    drawable = [name for name in chosen.sequences if comparable(chosen.curves, name, metric)]
    if is_split := _EACH_SEQUENCE in args.plot.name and bool(drawable):
        names = {args.plot.name.replace(_EACH_SEQUENCE, file_name(name)): name for name in drawable}
        files = {args.plot.with_name(file): [name] for file, name in names.items()}
    check_outputs(files, [*args.anchor, *args.test])
    style = PlotStyle(
        size=args.plot_size and tuple(args.plot_size),
        is_for_column=is_split,
        font=args.plot_font,
        font_size=args.plot_font_size,
        x_label=args.plot_xlabel,
        y_label=args.plot_ylabel,
        log_rate=not args.linear_rate,
    )
    kind = args.plot.suffix[1:].lower()
    for path, sequences in files.items():
        picture = draw_curves(chosen.curves, sequences, kind, metric, ranges.get(metric, EVERYWHERE), style)
        with atomic_write(path) as file:
            file.write(picture)


def _export(args: argparse.Namespace) -> None:
    from tmnf.report.mpeg_sheets import format_collected, format_template, format_workbook
    from tmnf.report.names import listed
    from tmnf.report.results import read_results
    from tmnf.report.selection import narrowed

    points = narrowed(read_results(args.test), args.test_codec, args.sequence)
    writers = {"template": format_template, "tmc13": format_collected, "workbook": format_workbook}
    sys.stdout.write(writers[args.export](points))
    if absent := listed(f"{' '.join(p.key)} ({p.absent})" for p in points if p.absent):
        print(f"tmnf-bdrate: warning: the sheet lacks {absent}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
