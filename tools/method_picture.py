#!/usr/bin/env python3
"""Draw the picture of docs/method.md that follows one section of the sample cloud through real encodes."""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.special import expit

import tmnf
from tmnf.arrays import Floats, Ints
from tmnf.bitstream.entropy import RangeDecoder
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.syntax import Latents, Octree
from tmnf.cli.common import Parser, command
from tmnf.cloud.sample import sample_cloud
from tmnf.files import atomic_write, check_outputs
from tmnf.geometry import morton
from tmnf.networks.network import CONTEXT, FIELD_LOGIT_UNIT, Tensor
from tmnf.networks.prior import DEFAULT_PRIOR, load_prior
from tmnf.parallel import Workers
from tmnf.profiles.main.decoding.octree import decode_octree
from tmnf.profiles.main.decoding.parameters import own_parameters, starting_parameters
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.field import evaluate_field, latent_scales, with_latents
from tmnf.profiles.shared.output import transform_of

_RATE_POINTS = ("r02", "r04")
_CORNER = (72, 144, 130)
_SIDE = 56
"""The section is a square of this many voxels in x and y, which starts at `_CORNER`."""
_OUTCOMES = ListedColormap(["white", "#e69f00", "#0072b2", "#333333"])
"""A voxel is in neither cloud, only in the source, only in the decoded cloud, or in both."""


class Field(NamedTuple):
    """This is a decoded field, in the source's coordinates."""

    leaf_size: int
    corners: Ints
    """These are the leaves' lowest voxels."""
    voxels: Ints
    """These are all the voxels that the field gives a probability."""
    probabilities: Floats


def field_of(data: bytes) -> Field:
    """Decode a stream of one intra slice with latents, up to the threshold."""
    (coded,) = parse_stream(data).frames[0].slices
    assert isinstance(coded.octree, Octree) and isinstance(coded.z, Latents)
    size_log2 = coded.header.leaf_size_log2
    networks, q = own_parameters(starting_parameters(load_prior(DEFAULT_PRIOR), None, size_log2, True), coded)
    leaves = decode_octree(
        coded.header.depth, coded.octree, Context(networks[CONTEXT], size_log2, {}, coded.z.latent_quality), Workers()
    )
    field = evaluate_field(networks[size_log2], size_log2, leaves, coded.z.latent_quality, {}, Workers())
    latents = RangeDecoder(coded.z.latent_data, "latent_data").gaussians(latent_scales(field, q), coded.z.latent_limit)
    logits = with_latents(field, latents).tensor(Tensor.LOGITS)
    voxels = morton.to_points(morton.descendants(field.grid.keys, np.ones(logits.shape, bool)))
    placed = transform_of(coded).to_points
    return Field(
        1 << size_log2,
        placed(morton.to_points(leaves) << size_log2),
        placed(voxels),
        expit(logits.ravel() / FIELD_LOGIT_UNIT),
    )


def section(points: Ints, values: Floats | float = 1.0) -> Floats:
    """Return the section as an image, with the points' values where they lie in it and 0 elsewhere."""
    x, y, z = (points - _CORNER).T
    inside = (z == 0) & (np.minimum(x, y) >= 0) & (np.maximum(x, y) < _SIDE)
    image = np.zeros((_SIDE, _SIDE))
    image[y[inside], x[inside]] = np.broadcast_to(values, len(points))[inside]
    return image


def draw_panel(axes: Axes, image: Floats, colours: str | ListedColormap, field: Field) -> None:
    """Draw an image with values from 0 to 1, and the outline of each leaf that the section cuts."""
    axes.imshow(image, colours, vmin=0, vmax=1, origin="lower", extent=(0, _SIDE, 0, _SIDE), interpolation="nearest")
    for x, y, z in field.corners - _CORNER:
        if -field.leaf_size < z <= 0:
            axes.add_patch(Rectangle((x, y), field.leaf_size, field.leaf_size, fill=False, ec="#009e73", lw=0.7))
    axes.set(xticks=[], yticks=[], xlim=(0, _SIDE), ylim=(0, _SIDE))


def make_parser() -> Parser:
    parser = Parser("method_picture.py", __doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="PNG", help="the picture to write")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    check_outputs([args.output])
    source = sample_cloud()
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    rows = figure.subplots(len(_RATE_POINTS), 3)
    for (left, middle, right), rate_point in zip(rows, _RATE_POINTS, strict=True):
        data = tmnf.encode(source, rate_point)
        field = field_of(data)
        draw_panel(left, section(source), "Greys", field)
        draw_panel(middle, section(field.voxels, field.probabilities), "Purples", field)
        draw_panel(right, (section(source) + 2 * section(tmnf.decode(data))) / 3, _OUTCOMES, field)
        left.set_ylabel(f"{rate_point}: leaves of {field.leaf_size}³ voxels")
    for axes, title in zip(rows[0], ("source and coded leaves", "the field", "after the threshold"), strict=True):
        axes.set_title(title)
    labels = ("source only", "decoded only", "both")
    swatches = [Rectangle((0, 0), 1, 1, color=_OUTCOMES(index)) for index in (1, 2, 3)]
    rows[-1][-1].legend(swatches, labels, loc="lower right", frameon=False)
    with atomic_write(args.output) as file:
        figure.savefig(file, format="png", dpi=100)


if __name__ == "__main__":
    sys.exit(main())
