"""The command line: finding the prior, writing PLY files and reporting refusals."""

import argparse
import sys
from pathlib import Path

from independent_decoder.conventions import RefusalError
from independent_decoder.decoder import Points, decode
from independent_decoder.prior import Prior, prior_id, read_prior
from independent_decoder.syntax import read_stream

PRIOR_FOLDER = Path(__file__).resolve().parents[2] / "tmnf" / "priors"
FRAME_NUMBER = "%04d"


def find_prior(wanted: int, given: Path | None) -> Prior:
    """The given prior, or else the repository's, that has the wanted prior_id (clause 4.2)."""
    for path in [given] if given else sorted(PRIOR_FOLDER.glob("*.tmnp")):
        data = path.read_bytes()
        if prior_id(data) == wanted:
            return read_prior(data)
    raise RefusalError("4.2", f"no prior with the prior_id {wanted:08x} in {given or PRIOR_FOLDER}")


def write_ply(path: Path, points: Points) -> None:
    """Write a binary little-endian PLY file with double x, y and z."""
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    lines += [f"property double {axis}" for axis in "xyz"] + ["end_header", ""]
    path.write_bytes("\n".join(lines).encode("ascii") + points.astype("<f8").tobytes())


def main() -> int:
    """Decode one stream, and give the exit status. Nothing is written unless all its frames are valid."""
    parser = argparse.ArgumentParser(prog="independent_decoder", description="Decode a TMNF stream to PLY files.")
    parser.add_argument("bitstream", type=Path, metavar="BITSTREAM")
    parser.add_argument("output", metavar="OUTPUT", help="if frames are numbered, %%04d stands for the number")
    parser.add_argument("--prior", type=Path, metavar="FILE", help="default: the one in tmnf/priors with the prior_id")
    arguments = parser.parse_args()
    try:
        stream = read_stream(arguments.bitstream.read_bytes())
        frames = decode(stream, lambda wanted: find_prior(wanted, arguments.prior))
        if len(frames) > 1 and FRAME_NUMBER not in arguments.output:
            parser.error(f"the stream has {len(frames)} frames, so OUTPUT needs {FRAME_NUMBER}")
        for number, points in enumerate(frames, stream.header.first_frame):
            numbered = arguments.output.replace(FRAME_NUMBER, f"{number:04d}")
            write_ply(Path(numbered if stream.header.group_flag else arguments.output), points)
    except (RefusalError, OSError, MemoryError) as error:
        print(f"independent_decoder: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    return 0
