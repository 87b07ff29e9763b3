"""The command line: finding the priors, naming the outputs and reporting refusals."""

import argparse
import sys
from functools import cache
from pathlib import Path

from independent_decoder.conventions import RefusalError
from independent_decoder.decoder import decode_group
from independent_decoder.lossy.prior import read_attribute_prior
from independent_decoder.ply import write_ply
from independent_decoder.prior import prior_id, read_prior
from independent_decoder.starts import PRIOR_FOLDER
from independent_decoder.stream import read_stream

FRAME_NUMBER = "%04d"


def find_file(wanted: int, given: list[Path], suffix: str, clause: str) -> bytes:
    """The prior file that has the wanted identifier, among the given ones and those that TMNF ships."""
    for path in given + sorted(PRIOR_FOLDER.glob(f"*{suffix}")):
        data = path.read_bytes()
        if prior_id(data) == wanted:
            return data
    raise RefusalError(clause, f"no prior that is given or in {PRIOR_FOLDER} has the identifier {wanted:08x}")


def main() -> int:
    """Decode one stream, and give the exit status. Nothing is written unless all its frames are valid."""
    parser = argparse.ArgumentParser(prog="independent_decoder", description="Decode a TMNF stream to PLY files.")
    parser.add_argument("bitstream", type=Path, metavar="BITSTREAM")
    parser.add_argument("output", metavar="OUTPUT", help="if frames are numbered, %%04d stands for the number")
    parser.add_argument(
        "--prior", type=Path, action="append", default=[], metavar="FILE", help="one besides those in tmnf/priors"
    )
    arguments = parser.parse_args()
    try:
        groups = read_stream(arguments.bitstream.read_bytes())
        priors = cache(lambda wanted: read_prior(find_file(wanted, arguments.prior, ".tmnp", "4.2")))
        lossy_priors = cache(lambda wanted: read_attribute_prior(find_file(wanted, arguments.prior, ".tmna", "13.1")))
        frames = [frame for group in groups for frame in decode_group(group, priors, lossy_priors)]
        header = groups[0].header
        if len(frames) > 1 and FRAME_NUMBER not in arguments.output:
            parser.error(f"the stream has {len(frames)} frames, so OUTPUT needs {FRAME_NUMBER}")
        for number, frame in enumerate(frames, header.first_frame):
            numbered = arguments.output.replace(FRAME_NUMBER, f"{number:04d}")
            write_ply(Path(numbered if header.numbered_flag else arguments.output), frame)
    except (RefusalError, OSError, MemoryError) as error:
        print(f"independent_decoder: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    return 0
