#!/usr/bin/env python3
"""Count the weights that a main-profile stream's decoder uses, and its multiply-accumulates for each source point."""

import argparse
import sys
from pathlib import Path

from tabulate import tabulate

from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.stream import Group
from tmnf.bitstream.syntax import MAIN_PROFILE, Octree
from tmnf.cli.common import Parser, command, positive_int
from tmnf.errors import TmnfError
from tmnf.geometry import morton
from tmnf.networks.network import CONTEXT, Tensor, decoder_stages, decoder_weights
from tmnf.parallel import start_workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.decoding.slices import MainDecoder
from tmnf.profiles.main.sparse import START


def make_parser() -> Parser:
    parser = Parser("complexity.py", __doc__)
    parser.add_argument("bitstreams", type=Path, nargs="+", metavar="BIN")
    parser.add_argument("--points", type=positive_int, required=True, help="of a source frame")
    return parser


def multiply_accumulates(decoded: DecodedSlice) -> int:
    coded = decoded.coded
    if not isinstance(coded.octree, Octree):
        raise TmnfError("it has a slice in the sweep mode, which uses no prior")
    networks = decoded.parameters.networks
    size_log2 = coded.header.leaf_size_log2
    nodes = morton.ancestors(decoded.voxels, size_log2)
    total = 0
    if size_log2:
        field = decoder_stages(networks[size_log2])
        total = len(nodes) * sum(stage.size for name, stage in field.items() if coded.z or name != Tensor.SCALES)
    dense = sum(stage.size * (8 if name == Tensor.CHILD else 1) for name, stage in networks[CONTEXT].items())
    for lod in reversed(range(coded.header.depth - size_log2)):
        nodes = morton.ancestors(nodes)
        total += len(nodes) * (START.shapes[0].size if coded.octree.sparse_lods >> lod & 1 else dense)
    return total


def _last_frame(group: Group) -> list[DecodedSlice]:
    decoder = MainDecoder(group, None)
    slices: list[DecodedSlice] = []
    with start_workers() as workers:
        for frame in group.frames:
            slices = [decoder(coded, slices, workers) for coded in frame.slices]
    return slices


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    rows = []
    for path in args.bitstreams:
        group = parse_stream(path.read_bytes()).groups[-1]
        headers = [coded.header for coded in group.frames[-1].slices]
        hides_leaves = any(header.leaf_size_log2 and not header.nonempty_leaves_flag for header in headers)
        if group.header.profile_idc != MAIN_PROFILE or hides_leaves:
            raise TmnfError(f"{path}: it is of the paper profile, or its points do not show all its leaves")
        slices = _last_frame(group)
        weights = max(decoder_weights(each.parameters.networks, each.coded.header.leaf_size_log2) for each in slices)
        rows.append((str(path), weights, round(sum(map(multiply_accumulates, slices)) / args.points)))
    print(tabulate(rows, ("last frame of", "weights", "MACs a point"), intfmt=","))


if __name__ == "__main__":
    sys.exit(main())
