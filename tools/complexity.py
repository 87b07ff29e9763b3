#!/usr/bin/env python3
"""Count the weights that a main-profile stream's decoder uses, and its multiply-accumulates for each source point."""

import argparse
import sys
from pathlib import Path

from tabulate import tabulate

from tmnf.arrays import Keys
from tmnf.bitstream.container import CodedFrame, parse_stream
from tmnf.bitstream.syntax import Header, Octree
from tmnf.cli.common import Parser, command, positive_int
from tmnf.decoder.stream import decode_frames
from tmnf.errors import TmnfError
from tmnf.geometry import morton
from tmnf.geometry.transform import shrunk
from tmnf.networks.network import CONTEXT, Networks, Tensor, decoder_stages, decoder_weights
from tmnf.networks.prior import find_prior
from tmnf.profiles.main.sparse import new_mixer


def make_parser() -> Parser:
    parser = Parser("complexity.py", __doc__)
    parser.add_argument("bitstreams", type=Path, nargs="+", metavar="BIN")
    parser.add_argument("--points", type=positive_int, required=True, help="of a source frame")
    return parser


def multiply_accumulates(header: Header, frame: CodedFrame, networks: Networks, leaves: Keys) -> int:
    assert isinstance(frame.octree, Octree)
    size_log2, total = header.leaf_size_log2, 0
    if size_log2:
        field = decoder_stages(networks[size_log2])
        total = len(leaves) * sum(stage.size for name, stage in field.items() if frame.z or name != Tensor.SCALES)
    dense = sum(stage.size * (8 if name == Tensor.CHILD else 1) for name, stage in networks[CONTEXT].items())
    for level in reversed(range(header.depth - size_log2)):
        leaves = morton.ancestors(leaves)
        total += len(leaves) * (new_mixer().multiply_accumulates if frame.octree.sparse_levels >> level & 1 else dense)
    return total


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    rows = []
    for path in args.bitstreams:
        stream = parse_stream(path.read_bytes())
        header, last = stream.header, stream.frames[-1]
        if header.prior_id is None or (header.leaf_size_log2 and not header.nonempty_leaves_flag):
            raise TmnfError(f"{path}: it is of the paper profile, or its points do not show all its leaves")
        prior, (frame,) = find_prior(header.prior_id), decode_frames(stream, indices=range(len(stream.frames))[-1:])
        networks = prior.of_a_frame(last.motion is not None, header.leaf_size_log2)
        leaves = morton.nodes_of(shrunk(frame.voxels, header.stretch or 0) >> header.leaf_size_log2)
        macs = multiply_accumulates(header, last, networks, leaves)
        rows.append((str(path), decoder_weights(networks, header.leaf_size_log2), round(macs / args.points)))
    print(tabulate(rows, ("last frame of", "weights", "MACs a point"), intfmt=","))


if __name__ == "__main__":
    sys.exit(main())
