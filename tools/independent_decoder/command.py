"""The command line: finding the prior, writing PLY files and reporting refusals."""

import argparse
import sys
from functools import cache, partial
from pathlib import Path

from independent_decoder.conventions import RefusalError
from independent_decoder.decoder import decode_group
from independent_decoder.points import Points
from independent_decoder.prior import Prior, prior_id, read_prior
from independent_decoder.stream import read_stream

PRIOR_FOLDER = Path(__file__).resolve().parents[2] / "tmnf" / "priors"
FRAME_NUMBER = "%04d"


def find_prior(wanted: int, given: Path | None) -> Prior:
    """The prior that has the wanted prior_id (clause 4.2), among the given one and those that TMNF ships."""
    for path in ([given] if given else []) + sorted(PRIOR_FOLDER.glob("*.tmnp")):
        data = path.read_bytes()
        if prior_id(data) == wanted:
            return read_prior(data)
    raise RefusalError("4.2", f"no prior that is given or in {PRIOR_FOLDER} has the prior_id {wanted:08x}")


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
    parser.add_argument("--prior", type=Path, metavar="FILE", help="a prior besides those in tmnf/priors")
    arguments = parser.parse_args()
    try:
        groups = read_stream(arguments.bitstream.read_bytes())
        priors = cache(partial(find_prior, given=arguments.prior))
        frames = [points for group in groups for points in decode_group(group, priors)]
        header = groups[0].header
        if len(frames) > 1 and FRAME_NUMBER not in arguments.output:
            parser.error(f"the stream has {len(frames)} frames, so OUTPUT needs {FRAME_NUMBER}")
        for number, points in enumerate(frames, header.first_frame):
            numbered = arguments.output.replace(FRAME_NUMBER, f"{number:04d}")
            write_ply(Path(numbered if header.numbered_flag else arguments.output), points)
    except (RefusalError, OSError, MemoryError) as error:
        print(f"independent_decoder: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    return 0
