"""tmnf-enc: code a point cloud's geometry."""

import argparse
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from tmnf.cli.common import Parser, assignment, command, device_name, positive_float, positive_int, print_json
from tmnf.errors import CloudError, TmnfError
from tmnf.files import atomic_write, check_outputs, is_stream
from tmnf.progress import progress_line

if TYPE_CHECKING:
    from tmnf.arrays import Array
    from tmnf.cloud.ply import Cloud
    from tmnf.encoder.summary import Summary

EXAMPLES = """examples:
  tmnf-enc -c r03 -i in.ply -b out.bin
  tmnf-enc -c lossless -i scan.ply --voxel-size 0.002 -b out.bin
  tmnf-enc -c r04 --set lagrangian=8 --preset slow -i in.ply -b out.bin -o recon.ply --json
  tmnf-enc --target-psnr 70 -i in.ply -b out.bin
  tmnf-enc -c r03 -i 'loot_vox10_%04d.ply' --first-frame 1000 --frames 16 -b out.bin"""


def make_parser() -> Parser:
    parser = Parser(
        "tmnf-enc", "Code the geometry of a point cloud, and measure what the decoder makes of it.", EXAMPLES
    )
    add = parser.add_argument
    add(
        "-c",
        "--config",
        action="append",
        default=[],
        help="a YAML file, or a name such as r03 or paper/r01; later ones win",
    )
    add("--set", action="append", default=[], type=assignment, metavar="KEY=VALUE", help="a setting; wins over files")
    add("-i", "--input", metavar="PLY", help="the cloud (default: the config's, or else a generated sample)")
    add("-b", "--bitstream", type=Path, metavar="BIN", help="where to write the stream")
    add("-o", "--output", type=Path, metavar="PLY", help="where to write the decoded cloud")
    add("--first-frame", type=int, metavar="N", help="the number that %%04d in -i and -o starts from")
    add("--frames", type=positive_int, metavar="N", help="how many frames to code into the stream")
    add("--gop", type=positive_int, metavar="N", help="frames in a group, which decodes alone (default: 16)")
    add("--target-bpp", type=positive_float, metavar="BPP", help="meet this rate within 3 %%, in place of a rate point")
    add("--target-psnr", type=positive_float, metavar="DB", help="meet this D1 within 0.1 dB, in place of a rate point")
    add("--voxel-size", type=positive_float, metavar="SIZE", help="voxelise on this grid, in the cloud's own units")
    add("--bit-depth", type=positive_int, metavar="BITS", help="voxelise so that the cloud fits this many bits")
    add("--preset", choices=("fast", "medium", "slow"), help="effort (default: medium)")
    add("--prior", metavar="PATH", help="code with this prior in place of the shipped one")
    add("--device", type=device_name, help="where torch works: cpu, cuda, cuda:N or auto")
    add("--threads", type=positive_int, metavar="N", help="CPU threads (default: all cores)")
    add("--json", action="store_true", help="print the summary as JSON")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    started = time.perf_counter()
    import msgspec

    from tmnf.cloud.names import frame_paths
    from tmnf.cloud.ply import write_ply
    from tmnf.cloud.sample import sample_cloud
    from tmnf.encoder.config import Config, load_config
    from tmnf.encoder.rate_control import encode_frames
    from tmnf.encoder.summary import measure_frames, summarise
    from tmnf.encoder.voxelise import Sources
    from tmnf.settings import config_path, overrides_of

    config = load_config(args.config, overrides_of(vars(args), Config))
    if config.profile == "paper" and config.checkpoint is None and args.bitstream and not is_stream(args.bitstream):
        config = msgspec.structs.replace(config, checkpoint=str(args.bitstream))
    inputs = frame_paths(config.input, config.frame_numbers) if config.input else []
    outputs = frame_paths(args.output, config.frame_numbers) if args.output else []
    prior = Path(config.prior) if config.prior else None
    check_outputs([args.bitstream, *outputs], [*inputs, prior, *map(config_path, args.config)])

    if not inputs:
        print("No input was given: coding a generated sample.", file=sys.stderr)
    attributes: dict[str, None] = {}

    def read(index: int) -> "Array":
        if not inputs:
            return sample_cloud(seed=index)
        cloud = _read_cloud(inputs[index])
        attributes.update(dict.fromkeys(cloud.attributes))
        return cloud.points

    with progress_line() as progress:
        try:
            sources = Sources(read, config)
            encoded = encode_frames(sources, config, progress)
        except CloudError as error:
            raise TmnfError(f"{config.input or 'the sample'}: {error}") from error
        if args.bitstream:
            with atomic_write(args.bitstream) as file:
                file.write(encoded.data)
        progress("decoding and measuring")
        frames = []
        for index, (measured, decoded) in enumerate(measure_frames(encoded, sources)):
            frames.append(measured)
            if outputs:
                write_ply(outputs[index], decoded.points)
    name = args.bitstream and str(args.bitstream)
    summary = summarise(encoded, frames, sources.peak, name, tuple(attributes), started)
    for checkpoint in encoded.checkpoints if args.bitstream else ():
        checkpoint.unlink()
    if args.json:
        print_json(summary)
    else:
        print(_as_text(summary))


def _read_cloud(path: Path) -> "Cloud":
    from tmnf.cloud.ply import count_points, read_ply
    from tmnf.encoder.voxelise import check_point_count

    if not is_stream(path):  # a pipe can be read only once
        check_point_count(count_points(path))
    return read_ply(path)


def _as_text(summary: "Summary") -> str:
    from tabulate import tabulate

    voxelised = summary.voxel_size is not None
    lines = [f"input      {summary.input or 'a generated sample'}, {summary.source_points:,} points"]
    if voxelised:
        lines.append(f"voxelised  with voxel size {summary.voxel_size:.12g}")
    if summary.merged_points:
        lines.append(
            f"merged     {summary.merged_points:,} " + ("points that share a voxel" if voxelised else "duplicates")
        )
    if summary.dropped_attributes:
        lines.append(f"dropped    attributes {', '.join(summary.dropped_attributes)} (only geometry is coded)")
    rows = [(name, size, summary.parts_bpp[name]) for name, size in summary.parts.items()]
    table = tabulate(
        [*rows, ("total", summary.bytes, summary.bpp)], ("part", "bytes", "bpp"), floatfmt=".6f", intfmt=","
    )
    quality = "exact" if summary.d1_psnr is None else f"{summary.d1_psnr:.4f} dB"
    lines += [
        f"bitstream  {summary.bitstream or 'not saved (name a file with -b)'}",
        f"\n{table}\n",
        f"decoded    {summary.decoded_points:,} points"
        + f" in {len(summary.frames)} frames" * (len(summary.frames) > 1),
        f"D1         {quality} (peak {summary.peak}{', in voxels' * voxelised})",
        f"time       {summary.seconds:.1f} s",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
