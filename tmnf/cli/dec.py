"""tmnf-dec: decode a stream to a PLY file."""

import argparse
import json
import sys
import time
from pathlib import Path

from tmnf.cli.common import Parser, command, positive_int
from tmnf.errors import BitstreamError
from tmnf.files import check_outputs

_SHOWN_BYTES = 12


def make_parser() -> Parser:
    parser = Parser(
        "tmnf-dec",
        "Decode a TMNF stream, checking its checksum and its reconstruction hash.",
        "example:\n  tmnf-dec -b out.bin -o dec.ply",
    )
    add = parser.add_argument
    add("-b", "--bitstream", type=Path, required=True, metavar="BIN", help="the stream")
    add("-o", "--output", type=Path, metavar="PLY", help="where to write the cloud (without it, only check the stream)")
    add("--prior", type=Path, metavar="PATH", help="the prior, if the stream was coded with a user's own")
    add("--threads", type=positive_int, metavar="N", help="CPU threads (default: all cores)")
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--trace", action="store_true", help="print each syntax element with its bit offset and value")
    shown.add_argument("--json", action="store_true", help="print the summary as JSON")
    return parser


def _print_element(offset: int, name: str, value: object) -> None:
    if isinstance(value, bytes):
        value = f"{len(value)} bytes: {value[:_SHOWN_BYTES].hex(' ')}{' ...' * (len(value) > _SHOWN_BYTES)}"
    elif name in ("magic", "prior_id", "reconstruction_hash", "checksum"):
        value = f"0x{value:08x}"
    print(f"{offset:>9}  {name:<22} {value}")


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    started = time.perf_counter()
    check_outputs([args.output], [args.bitstream, args.prior])
    data = args.bitstream.read_bytes()
    from tmnf.cloud.ply import write_ply
    from tmnf.decoder.frame import decode_frame

    try:
        frame = decode_frame(data, args.prior, args.threads, _print_element if args.trace else None)
    except BitstreamError as error:
        raise BitstreamError(f"{args.bitstream}: {error}") from error
    if args.output:
        write_ply(args.output, frame.points)
    seconds, points, digest = round(time.perf_counter() - started, 3), len(frame.voxels), frame.digest.hex()
    if args.json:
        result = {"bitstream": str(args.bitstream), "output": args.output and str(args.output), "bytes": len(data)}
        print(
            json.dumps(result | {"decoded_points": points, "reconstruction_hash": digest, "seconds": seconds}, indent=2)
        )
    else:
        print(f"decoded {points:,} points in {seconds:.2f} s; the checksum and the hash {digest[:8]} match")


if __name__ == "__main__":
    sys.exit(main())
