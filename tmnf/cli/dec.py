"""tmnf-dec: decode a stream to clouds, or run a decoder on the conformance suite."""

import argparse
import functools
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from tmnf.cli.common import FAILURE, Parser, command, positive_float, positive_int, print_json
from tmnf.errors import BitstreamError
from tmnf.files import atomic_write, check_outputs, is_standard_output, shipped
from tmnf.parallel import available_cores

if TYPE_CHECKING:
    from tmnf.bitstream.stream import Loss

EXAMPLES = """examples:
  tmnf-dec -b out.bin -o dec.ply
  tmnf-dec -b sequence.bin -o 'dec_%04d.ply'
  tmnf-dec --conformance bitstreams/ --decoder 'my-decoder {bitstream} {output}' --junit report.xml"""
_SHOWN_BYTES, _TIMEOUT_S = 12, 120
_NEEDS = {
    "bitstream": ("output", "first_frame", "frames", "prior", "trace"),
    "conformance": ("decoder", "timeout", "junit"),
}


def make_parser() -> Parser:
    parser = Parser("tmnf-dec", "Decode a TMNF stream, checking its checksum and its reconstruction hash.", EXAMPLES)
    add, job = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    job.add_argument("-b", "--bitstream", type=Path, metavar="BIN", help="the stream")
    job.add_argument(
        "--conformance",
        type=Path,
        nargs="?",
        const=shipped("bitstreams"),
        metavar="DIR",
        help="decode each stream of this suite, or of the shipped one, and print its verdict",
    )
    add(
        "-o",
        "--output",
        type=Path,
        metavar="CLOUD",
        help="where to write the cloud (without it, only check the stream)",
    )
    add("--first-frame", type=int, metavar="N", help="start at the frame with this number; earlier groups are skipped")
    add("--frames", type=positive_int, metavar="N", help="decode this many frames (default: to the end)")
    add("--geometry-only", action="store_true", help="skip the attributes; in a suite, judge the points alone")
    add("--prior", type=Path, metavar="PATH", help="the prior, if the stream was coded with a user's own")
    add("--max-level", type=int, choices=range(1, 5), default=4, help="refuse higher levels; in a suite, skip them")
    add("--threads", type=positive_int, metavar="N", help="CPU threads (default: all cores)")
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument(
        "--trace", action="store_true", default=None, help="print each syntax element and its bit offset"
    )
    shown.add_argument("--json", action="store_true", help="print the summary as JSON")
    add = parser.add_argument_group("with --conformance").add_argument
    add("--decoder", metavar="COMMAND", help="test this decoder; it gets {bitstream} and {output}")
    add("--timeout", type=positive_float, metavar="SECONDS", help=f"for each stream (default: {_TIMEOUT_S})")
    add("--junit", type=Path, metavar="XML", help="where to write a JUnit report")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> int:
    for job, options in _NEEDS.items():
        for option in options if getattr(args, job) is None else ():
            if getattr(args, option) is not None:
                make_parser().error(f"--{option.replace('_', '-')} goes with --{job}")
    # The decoder's threads are its own. Those that OpenBLAS starts on import would spin on the same cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    return _run_suite(args) if args.conformance else _decode(args)


def _decode(args: argparse.Namespace) -> int:
    started = time.perf_counter()
    from tmnf.bitstream.parsing import salvage_stream
    from tmnf.cloud.formats import check_writable_format, write_cloud
    from tmnf.cloud.names import frame_path
    from tmnf.decoder.stream import decode_frames

    data = args.bitstream.read_bytes()
    report = sys.stderr if is_standard_output(args.output) else sys.stdout
    try:
        stream = salvage_stream(data, functools.partial(_print_element, report) if args.trace else None, args.max_level)
        wanted = stream.select(args.first_frame, args.frames)
    except BitstreamError as error:
        raise BitstreamError(f"{args.bitstream}: {error}") from error
    outputs = {}
    if args.output:
        held = (number for group in stream.groups for number in group.numbers if number in wanted)
        outputs = {number: frame_path(args.output, number, wanted if stream.is_numbered else None) for number in held}
        check_writable_format(args.output)
    check_outputs(outputs.values(), [args.bitstream, args.prior])
    frames: list[dict[str, Any]] = []
    losses = []

    def report_loss(loss: Loss) -> None:
        losses.append({"first_frame": loss.numbers.start, "frames": len(loss.numbers), "cause": str(loss.cause)})
        lost = _lost_frames(loss.numbers) if stream.is_numbered else ""
        print(f"tmnf-dec: error: {args.bitstream}: {lost}{loss.cause}", file=sys.stderr)

    for frame in decode_frames(stream, args.prior, args.threads, wanted, report_loss, args.geometry_only):
        notes = write_cloud(outputs[frame.number], frame.points, frame.attributes, frame.las_header) if outputs else ()
        digest = frame.digest.hex()
        frames.append(
            {"number": frame.number, "decoded_points": len(frame.points), "reconstruction_hash": digest, "notes": notes}
        )
        if not args.json:
            checks = f"the checksum and the hash {digest[:8]} match"
            print("; ".join([f"decoded {len(frame.points):,} points", checks, *notes]), file=report)
    if args.json and frames:
        written = [outputs[frame["number"]] for frame in frames if outputs]
        result = {"bitstream": args.bitstream, "bytes": len(data), "level": stream.level, "outputs": written}
        print_json(
            result | {"frames": frames, "lost": losses, "seconds": round(time.perf_counter() - started, 3)}, report
        )
    return FAILURE if losses else 0


def _lost_frames(numbers: range) -> str:
    if len(numbers) > 1:
        return f"frames {numbers[0]} to {numbers[-1]} are lost: "
    return f"frame {numbers[0]} is lost: " if numbers else "no frame is lost, but: "


def _print_element(file: TextIO, offset: int, name: str, value: object) -> None:
    if isinstance(value, bytes):
        value = f"{len(value)} bytes: {value[:_SHOWN_BYTES].hex(' ')}{' ...' * (len(value) > _SHOWN_BYTES)}"
    elif name in ("magic", "prior_id", "attribute_prior_id", "reconstruction_hash", "attribute_hash", "checksum"):
        value = f"0x{value:08x}"
    print(f"{offset:>9}  {name:<22} {value}", file=file)


def _run_suite(args: argparse.Namespace) -> int:
    from tmnf.conformance.manifest import MANIFEST
    from tmnf.conformance.reports import as_json, as_junit, failure_count
    from tmnf.conformance.verdicts import OWN_DECODER, decoder_command, run_suite

    own_decoder = [*OWN_DECODER, "--geometry-only"] if args.geometry_only else OWN_DECODER
    decoder = own_decoder if args.decoder is None else decoder_command(args.decoder)
    results = []
    check_outputs([args.junit], [args.conformance / MANIFEST, *args.conformance.glob("*.bin")])
    jobs = args.threads or available_cores()
    timeout = args.timeout or _TIMEOUT_S
    for result in run_suite(args.conformance, decoder, args.max_level, timeout, jobs, args.geometry_only):
        results.append(result)
        if not args.json:
            print(f"{result.verdict:<17}{result.stream:<44}{result.detail}".rstrip(), flush=True)
    if args.junit:
        with atomic_write(args.junit) as file:
            file.write(as_junit(results))
    failed = failure_count(results)
    print(as_json(results) if args.json else f"{len(results) - failed} of {len(results)} streams passed")
    return FAILURE if failed else 0


if __name__ == "__main__":
    sys.exit(main())
