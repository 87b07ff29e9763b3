"""`tmnf-complexity`: the weights, the MACs a point and the device of a stream's decoder."""

import argparse
import sys
from pathlib import Path

from tmnf.cli.common import Parser, command, positive_int, print_json
from tmnf.errors import BitstreamError
from tmnf.process.processor import processor_name

_EXAMPLES = """example:
  tmnf-complexity r01.bin r06.bin --points 857966"""


def make_parser() -> Parser:
    text = "Count the weights and the multiply-accumulates (MACs) that decoding a stream's geometry takes."
    parser = Parser("tmnf-complexity", text, _EXAMPLES)
    add = parser.add_argument
    add("bitstreams", type=Path, nargs="+", metavar="BIN")
    add("--points", type=positive_int, metavar="N", help="of a source frame (default: divide by the decoded voxels)")
    add("--prior", type=Path, metavar="PATH", help="the prior, if the stream was coded with a user's own")
    add("--threads", type=positive_int, metavar="N", help="CPU threads (default: all cores)")
    add("--json", action="store_true", help="print a JSON object for each stream")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    from tabulate import tabulate

    from tmnf.decoder.complexity import complexity

    device = f"cpu ({processor_name()})"
    rows = []
    for path in args.bitstreams:
        try:
            found = complexity(path.read_bytes(), args.prior, args.threads)
        except BitstreamError as error:
            raise BitstreamError(f"{path}: {error}") from error
        per_point = round(found.macs / (args.points * found.frames if args.points else max(found.voxels, 1)))
        rows.append((str(path), device, found.weights, per_point))
        if args.json:
            counts = {"weights": found.weights, "macs": found.macs, "macs_per_point": per_point}
            print_json({"bitstream": path, "device": device, "frames": found.frames} | counts)
    if not args.json:
        header = "stream", "device", "weights", f"MACs a {'source point' if args.points else 'decoded voxel'}"
        print(tabulate(rows, header, intfmt=",", disable_numparse=[0]))


if __name__ == "__main__":
    sys.exit(main())
