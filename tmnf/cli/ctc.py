"""`tmnf-ctc`: run a test condition and write its report, or cross-check two runs."""

import argparse
import shlex
import shutil
import sys
from pathlib import Path

from tmnf.cli.common import FAILURE, Parser, command, positive_int, print_json
from tmnf.errors import TmnfError

_EXAMPLES = """examples:
  tmnf-ctc demo --out out/demo
  tmnf-ctc intra --data 8iVFBv2 --out out/intra --tmc3 path/to/tmc3
  tmnf-ctc intra --data 8iVFBv2 --out out/intra --variant 'quick=tmnf --preset fast' --sequence loot
  tmnf-ctc --cross-check out/intra theirs/run.json

The same command again resumes a run, and redoes the jobs whose input, settings or codec changed."""


def make_parser() -> Parser:
    parser = Parser("tmnf-ctc", "Encode, decode and measure under common test conditions.", _EXAMPLES)
    parser.add_argument(
        "conditions",
        nargs="*",
        metavar="CONDITION",
        help="a YAML file, or a shipped one such as demo, intra, lossless or colour; several add up",
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="the frames: the 8iVFB download, or a flat folder")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder for bitstreams, logs, results and report")
    parser.add_argument("--tmc3", metavar="PATH", help="G-PCC's program (default: from PATH, else the shipped results)")
    parser.add_argument("--cross-check", type=Path, nargs=2, metavar="RUN", help="list where two runs differ")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")

    choosing = parser.add_argument_group("choosing jobs (each option may repeat; * and ? are wildcards)")
    for flag, metavar, text in (
        ("--codec", "NAME", "only these codecs"),
        ("--sequence", "TEXT", "only clips of this class, or whose name contains this"),
        ("--rate", "NAME", "only these rate points"),
        ("--variant", "'NAME=CODEC OPTIONS'", "run CODEC with further encoder options under the name NAME"),
    ):
        choosing.add_argument(flag, nargs="+", action="extend", default=[], metavar=metavar, help=text)

    running = parser.add_argument_group("running them")
    running.add_argument("--dry-run", action="store_true", help="print the jobs that are due, and write nothing")
    running.add_argument("--threads", type=positive_int, default=1, metavar="N", help="for each job (default: 1)")
    where = running.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=positive_int, metavar="N", help="jobs at once (default: cores / threads)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, such as tcp://HOST:8786")
    running.add_argument("--timeout", type=positive_int, metavar="SECONDS", help="fail a slower encoder or decoder")
    running.add_argument("--no-d2", action="store_true", help="measure only D1, which needs no normals")
    running.add_argument("--keep-decoded", action="store_true", help="keep the decoded PLY files")
    running.add_argument("--stills", action="store_true", help="put a picture of each decoded clip into the report")
    running.add_argument("--complexity", action="store_true", help="count each decoder's weights and MACs a point")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> int:
    if args.cross_check:
        if args.conditions or args.out:
            make_parser().error("--cross-check takes two runs, and no condition or --out")
        return _cross_check(args.cross_check[0], args.cross_check[1], args.json)
    if not args.conditions or not args.out:
        make_parser().error("give a condition and --out, as in: tmnf-ctc demo --out out/demo")
    if sys.platform == "win32":
        raise TmnfError("running a condition needs Linux or macOS; on Windows, use WSL")
    return _run(args)


def _run(args: argparse.Namespace) -> int:
    from tmnf.harness.condition import load_condition
    from tmnf.harness.jobs import JobSettings
    from tmnf.harness.outputs import REPORT, RESULTS_CSV, describe_failure
    from tmnf.harness.plan import Filters, choose, plan
    from tmnf.harness.runner import run
    from tmnf.report.tables import format_comparisons, point_tables
    from tmnf.report.typeset import format_section

    settings = JobSettings(
        out=args.out.absolute(),
        threads=args.threads,
        d2=not args.no_d2,
        keep_decoded=args.keep_decoded,
        stills=args.stills,
        complexity=args.complexity,
        timeout=args.timeout,
        programs={"tmc3": shutil.which(args.tmc3) or str(Path(args.tmc3).expanduser().absolute())} if args.tmc3 else {},
    )
    filters = Filters(codecs=args.codec, sequences=args.sequence, rates=args.rate, variants=args.variant)
    choice = choose(load_condition(args.conditions), filters, args.data, settings)
    if args.dry_run:
        tasks = plan(choice, settings, dry_run=True)
        due = [(t.result.label, t.reason, t.job.commands(settings.out / t.job.folder)[:2]) for t in tasks if t.reason]
        if args.json:
            print_json({"due": [dict(zip(("job", "reason", "commands"), task, strict=True)) for task in due]})
        for label, reason, commands in () if args.json else due:
            print(f"# {label} ({reason})", *map(shlex.join, commands), sep="\n")
        notices = [*(detail for _, detail in choice.missing), *choice.skipped]
        print(*notices, f"{len(due)} of {len(tasks)} jobs to run", sep="\n", file=sys.stderr)
        return 0

    summary = run(choice, settings, args.jobs, args.scheduler)
    if args.json:
        print_json(summary)
    else:
        for table in point_tables([*summary.points, *summary.absent]):
            print(format_section(table.title, [table], (), "text"))
        if summary.comparisons:
            print(format_comparisons(summary.comparisons, "text"))
        print(f"Results: {args.out / RESULTS_CSV}\nReport:  {args.out / REPORT}", flush=True)
    if summary.failures:
        print(*(describe_failure(result, args.out) for result in summary.failures), sep="\n", file=sys.stderr)
        raise TmnfError(f"{len(summary.failures)} of the jobs failed; the same command tries them again")
    return 0


def _cross_check(a: Path, b: Path, as_json: bool) -> int:
    from tmnf.harness.crosscheck import cross_check

    check = cross_check(a, b)
    if as_json:
        print_json(check)
    else:
        verdict = f"{check.jobs - len(check.differences)} of {check.jobs} jobs match"
        if check.unchecked:
            verdict += f"; {len(check.unchecked)} more, in one run only, not checked"
        print(*check.differences, verdict, sep="\n")
    return FAILURE if check.differences else 0


if __name__ == "__main__":
    sys.exit(main())
