#!/usr/bin/env python3
"""Compare the paper profile's integer decoder with the float network in torch, in D1 and time, on a first frame."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from tmnf.arrays import Array
from tmnf.bitstream.container import parse_stream
from tmnf.bitstream.syntax import GaussianValues
from tmnf.cli.common import Parser, command, positive_int
from tmnf.cloud.ply import read_ply
from tmnf.decoder.stream import Frame, decode_frames
from tmnf.errors import TmnfError
from tmnf.fitting.device import floats, torch_device
from tmnf.geometry import morton
from tmnf.geometry.neighbours import raster_order
from tmnf.metrics.distortion import d1, peak_for_bit_depth
from tmnf.parallel import available_cores
from tmnf.profiles.paper.architecture import UNIT, Architecture
from tmnf.profiles.paper.decoding.group import cubes_and_latents, generator_of
from tmnf.profiles.paper.encoding.generator import Weights, generate

_BATCH_CUBES = 16


def as_published(shape: Architecture, w: Weights, z: torch.Tensor) -> torch.Tensor:
    """The logits from torch's own layers in their usual layout: the reference for the fast layouts."""
    x = z.movedim(4, 1).contiguous()
    for stage in range(len(shape.widths)):
        kernel, trims = w[f"up{stage}"].permute(3, 4, 0, 1, 2).contiguous(), shape.is_fine(stage)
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
    source, stream = read_ply(args.input).points, parse_stream(args.bitstream.read_bytes())
    header, first = stream.header, stream.frames[0]
    if not header.generator or not first.threshold or not first.q or not isinstance(first.y, GaussianValues):
        raise TmnfError(f"{args.bitstream}: not a stream of the paper profile")
    threshold = first.threshold.threshold

    def report(name: str, frame: Frame, seconds: float) -> None:
        result = d1(frame.transform.to_voxel_units(source), frame.voxels, peak_for_bit_depth(header.depth))
        print(f"{name:<44} D1 {result.psnr:.4f} dB  {seconds:6.2f} s")

    started = time.perf_counter()
    (decoded,) = decode_frames(replace(stream, frames=(first,)), threads=args.threads)
    report("integer decoder, from units to points", decoded, time.perf_counter() - started)

    generator = generator_of(header, first.q, first.y)
    cubes, z = cubes_and_latents(header, first.q, first, generator.shape)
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
            kept = (logits > threshold).take(raster_order(header.leaf_size_log2), axis=1)
            report(name, Frame.of(morton.descendants(cubes, kept), header), seconds)


if __name__ == "__main__":
    sys.exit(main())
