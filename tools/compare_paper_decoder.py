#!/usr/bin/env python3
"""Compare the paper profile's integer decoder with the float network in torch, in D1 and time, on a first frame."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from tmnf.arrays import Array
from tmnf.bitstream.parsing import parse_stream
from tmnf.cli.common import Parser, command, positive_int
from tmnf.cloud.ply import read_ply
from tmnf.decoder.stream import decode_frames
from tmnf.errors import TmnfError
from tmnf.fitting.device import floats, torch_device
from tmnf.geometry import morton
from tmnf.geometry.neighbours import raster_order
from tmnf.metrics.distortion import d1, peak_for_bit_depth
from tmnf.parallel import available_cores
from tmnf.profiles.paper.architecture import UNIT, Architecture
from tmnf.profiles.paper.decoding.slices import PaperDecoder
from tmnf.profiles.paper.encoding.generator import Weights, generate
from tmnf.profiles.shared.output import slice_output, transform_of

_BATCH_CUBES = 16


def as_published(shape: Architecture, w: Weights, z: torch.Tensor) -> torch.Tensor:
    """Return the logits from torch's own layers in their usual layout, as a reference for the fast layouts."""
    x = z.movedim(4, 1).contiguous()
    for stage in range(len(shape.widths)):
        kernel = w[f"up{stage}"].permute(3, 4, 0, 1, 2).contiguous()
        trims = shape.is_fine(stage)
        x = functional.conv_transpose3d(x, kernel, w[f"up{stage}_bias"], 2, 0 if trims else 2, 0 if trims else 1)
        if stage == 0:
            x = x * functional.conv3d(x**2, (w["gamma"].T ** 2)[..., None, None, None], w["beta"] ** 2).sqrt()
        else:
            x = x.relu()
        if trims:
            kernel = w[f"trim{stage}"].permute(4, 3, 0, 1, 2).contiguous()
            x = functional.conv3d(x, kernel, w[f"trim{stage}_bias"]).relu()
    return functional.conv3d(x, w["head"].permute(4, 3, 0, 1, 2).contiguous(), w["head_bias"], padding=1)[:, 0]


def as_fitted(shape: Architecture, w: Weights, z: torch.Tensor) -> torch.Tensor:
    last = len(shape.widths) - 1
    return generate(shape, w, z, {last: "head"})[last]


def make_parser() -> Parser:
    parser = Parser("compare_paper_decoder.py", __doc__)
    parser.add_argument("-b", "--bitstream", type=Path, required=True)
    parser.add_argument("-i", "--input", type=Path, required=True, help="the source of its first frame")
    parser.add_argument("--threads", type=positive_int, default=available_cores())
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    source = read_ply(args.input).points
    stream = parse_stream(args.bitstream.read_bytes())
    group = stream.groups[0]
    first, *others = group.frames[0].slices
    if not group.header.generator or not first.threshold or others:
        raise TmnfError(f"{args.bitstream}: its first frame is not one slice with a field of the paper profile")
    threshold = first.threshold.threshold
    grid = transform_of(first)

    def report(name: str, points: Array, seconds: float) -> None:
        result = d1(grid.in_voxels(source), grid.in_voxels(points), peak_for_bit_depth(first.header.depth))
        print(f"{name:<44} D1 {result.psnr:.4f} dB  {seconds:6.2f} s")

    started = time.perf_counter()
    (decoded,) = decode_frames(stream, threads=args.threads, numbers=stream.numbers[:1])
    report("integer decoder, from units to points", decoded.points, time.perf_counter() - started)

    decoder = PaperDecoder(group)
    generator = decoder.generator
    cubes = decoder.leaves(first)
    z = decoder.latents(first, len(cubes))
    layouts: dict[str, Callable[[Architecture, Weights, torch.Tensor], torch.Tensor]] = {
        "float forward pass, torch's usual layout": as_published,
        "float forward pass, the encoder's layout": as_fitted,
    }
    with torch_device("cpu", args.threads) as device, torch.no_grad():
        w = {name: floats(values / UNIT, device) for name, values in generator.weights.items()}
        for name, forward in layouts.items():
            started = time.perf_counter()
            batches = [forward(generator.shape, w, part) for part in floats(z, device).split(_BATCH_CUBES)]
            seconds = time.perf_counter() - started
            logits: Array = np.concatenate([batch.flatten(1).numpy() for batch in batches])
            kept = (logits > threshold).take(raster_order(first.header.leaf_size_log2), axis=1)
            report(name, slice_output(first, morton.descendants(cubes, kept)).points, seconds)


if __name__ == "__main__":
    sys.exit(main())
