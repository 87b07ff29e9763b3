"""tmnf-dec: decode a stream to a PLY file."""

import argparse
import json
import os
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
        "examples:\n  tmnf-dec -b out.bin -o dec.ply\n  tmnf-dec -b group.bin -o 'dec_%04d.ply'",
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
    # The decoder's threads are its own. Those that OpenBLAS starts on import would spin on the same cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from tmnf.bitstream.container import parse_stream
    from tmnf.cloud.names import frame_paths
    from tmnf.cloud.ply import write_ply
    from tmnf.decoder.stream import decode_frames

    data, frames = args.bitstream.read_bytes(), []
    try:
        stream = parse_stream(data, _print_element if args.trace else None)
        first, count = stream.header.first_frame, len(stream.frames)
        numbers = None if first is None else range(first, first + count)
        outputs = frame_paths(args.output, numbers) if args.output else []
        check_outputs(outputs, [args.bitstream, args.prior])
        for index, frame in enumerate(decode_frames(stream, args.prior, args.threads)):
            if outputs:
                write_ply(outputs[index], frame.points)
            frames.append({"decoded_points": len(frame.voxels), "reconstruction_hash": frame.digest.hex()})
            if not args.json:
                print(f"decoded {len(frame.voxels):,} points; the checksum and the hash {frame.digest[:4].hex()} match")
    except BitstreamError as error:
        raise BitstreamError(f"{args.bitstream}: {error}") from error
    if args.json:
        result = {"bitstream": str(args.bitstream), "bytes": len(data), "outputs": list(map(str, outputs))}
        print(json.dumps(result | {"frames": frames, "seconds": round(time.perf_counter() - started, 3)}, indent=2))


if __name__ == "__main__":
    sys.exit(main())
