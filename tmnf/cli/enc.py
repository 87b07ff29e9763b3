"""tmnf-enc: code a point cloud."""

import argparse
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from tmnf.cli.common import Parser, assignment, command, device_name, positive_float, positive_int, print_json
from tmnf.errors import CloudError, TmnfError
from tmnf.files import atomic_write, check_outputs, is_standard_output, is_stream
from tmnf.progress import progress_line

if TYPE_CHECKING:
    from tmnf.cloud.cloud import Cloud
    from tmnf.encoder.summary import Summary

EXAMPLES = """examples:
  tmnf-enc -c r03 -i in.ply -b out.bin
  tmnf-enc -c r03 -c colour/r03 -i in.ply -b out.bin
  tmnf-enc -c lossless -i scan.laz -b out.bin
  tmnf-enc --max-error 0.005 -i room.pcd -b out.bin
  tmnf-enc -c r04 --set lagrangian=8 --preset slow -i in.ply -b out.bin -o recon.ply --json
  tmnf-enc --target-psnr 70 -i in.ply -b out.bin
  tmnf-enc -c r03 -i 'loot_vox10_%04d.ply' --first-frame 1000 --frames 16 -b out.bin"""


def make_parser() -> Parser:
    parser = Parser("tmnf-enc", "Code a point cloud, and measure what the decoder makes of it.", EXAMPLES)
    add = parser.add_argument
    add(
        "-c",
        "--config",
        action="append",
        default=[],
        help="a YAML file, or a name such as r03 or paper/r01; later ones win",
    )
    add("--set", action="append", default=[], type=assignment, metavar="KEY=VALUE", help="a setting; wins over files")
    add("-i", "--input", metavar="CLOUD", help="the cloud (default: the config's, or else a generated sample)")
    add("-b", "--bitstream", type=Path, metavar="BIN", help="where to write the stream")
    add("-o", "--output", type=Path, metavar="CLOUD", help="where to write the decoded cloud")
    add("--first-frame", type=int, metavar="N", help="the number that %%04d in -i and -o starts from")
    add("--frames", type=positive_int, metavar="N", help="how many frames to code into the stream")
    add("--gop", type=positive_int, metavar="N", help="frames in a group, which decodes alone (default: 16)")
    add("--target-bpp", type=positive_float, metavar="BPP", help="meet this rate within 3 %%, in place of a rate point")
    add("--target-psnr", type=positive_float, metavar="DB", help="meet this D1 within 0.1 dB, in place of a rate point")
    add("--max-error", type=positive_float, metavar="E", help="move no point further than this, in the cloud's units")
    add("--geometry-only", action="store_true", default=None, help="merge duplicate points and drop attributes")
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

    from tmnf.cloud.formats import check_writable_format, write_cloud
    from tmnf.cloud.names import frame_paths
    from tmnf.encoder.checks import checked_frames
    from tmnf.encoder.config import AnySettings, load_config
    from tmnf.encoder.rate_control import encode_frames
    from tmnf.encoder.sources import Sources
    from tmnf.encoder.summary import Tally
    from tmnf.settings import config_path, overrides_of

    settings = load_config(args.config, overrides_of(vars(args), AnySettings))
    if getattr(settings, "checkpoint", "") is None and args.bitstream and not is_stream(args.bitstream):
        settings = msgspec.structs.replace(settings, checkpoint=str(args.bitstream))
    inputs = frame_paths(settings.input, settings.frame_numbers) if settings.input else []
    outputs = frame_paths(args.output, settings.frame_numbers) if args.output else []
    prior = getattr(settings, "prior", None)
    check_outputs([args.bitstream, *outputs], [*inputs, prior and Path(prior), *map(config_path, args.config)])
    for path in outputs[:1]:
        check_writable_format(path)
    for path in inputs:
        _check_input(path)
    if not inputs:
        print("No input was given: coding a generated sample.", file=sys.stderr)

    sources = Sources(lambda index: _read_frame(inputs, index))
    checkpoints = []
    notes: list[str] = []
    with progress_line() as progress, atomic_write(args.bitstream) if args.bitstream else nullcontext() as file:
        try:
            settings, groups = encode_frames(sources, settings, progress)
            tally = Tally(sources, settings)
            for group in groups:
                progress("decoding and measuring")
                for index, frame in zip(
                    group.indices, tally.measure(group, checked_frames(group, settings)), strict=True
                ):
                    notes += (
                        write_cloud(outputs[index], frame.points, frame.attributes, frame.las_header) if outputs else ()
                    )
                if file:
                    file.write(group.data)
                    checkpoints += group.checkpoints
        except CloudError as error:
            raise TmnfError(f"{settings.input or 'the sample'}: {error}") from error
    for checkpoint in checkpoints:
        checkpoint.unlink(missing_ok=True)
    summary = tally.summary(args.bitstream and str(args.bitstream), started, notes)
    report = sys.stderr if any(map(is_standard_output, [args.bitstream, *outputs])) else sys.stdout
    if args.json:
        print_json(summary, report)
    else:
        print(_as_text(summary), file=report)


def _check_input(path: Path) -> None:
    """Refuse a missing or oversized frame before any frame is coded."""
    from tmnf.cloud.formats import count_points
    from tmnf.geometry.voxelise import check_point_count

    try:
        check_point_count(count_points(path) or 0)
    except CloudError as error:
        raise TmnfError(f"{path}: {error}") from error


def _read_frame(inputs: list[Path], index: int) -> Cloud:
    from tmnf.cloud.formats import Cloud, read_cloud
    from tmnf.cloud.sample import sample_cloud

    return read_cloud(inputs[index]) if inputs else Cloud(sample_cloud(seed=index).astype(float))


def _as_text(summary: Summary) -> str:
    from tabulate import tabulate

    sizes = {frame.voxel_sizes for frame in summary.frames if frame.voxel_sizes}
    lines = [f"input      {summary.input or 'a generated sample'}, {summary.source_points:,} points"]
    lines += [f"note       {note}" for note in summary.notes]
    if len(sizes) > 1:
        lines.append(f"voxelised  with voxel sizes from {min(map(min, sizes)):.6g} to {summary.voxel_size:.6g}")
    elif sizes:
        sides = next(iter(sizes))
        lines.append(
            "voxelised  with voxel size "
            + " x ".join(f"{side:.12g}" for side in sides[: 1 if len(set(sides)) == 1 else 3])
        )
    if summary.far_points:
        lines.append(f"far        {summary.far_points:,} of the points lie far from the rest, and are coded apart")
    if summary.merged_points:
        merged = "points that share a voxel" if sizes else "duplicates"
        lines.append(f"merged     {summary.merged_points:,} {merged}")
    if summary.dropped_attributes:
        lines.append(f"dropped    attributes {', '.join(summary.dropped_attributes)} ({_how_to_keep(summary)})")
    rows = [
        (name, size, summary.parts_bpp[name])
        for name, size in sorted(summary.parts.items(), key=lambda part: part[0] == "attributes")
    ]
    rows += [(f"- {name}", size, 8 * size / summary.source_points) for name, size in summary.attribute_bytes.items()]
    rows.append(("total", summary.bytes, summary.bpp))
    table = tabulate(rows, ("part", "bytes", "bpp"), floatfmt=".6f", intfmt=",")
    error = f"{summary.rms_error:.4g} RMS and {summary.largest_error:.4g} at most, in the cloud's own units"
    lines += [
        f"bitstream  {summary.bitstream or 'not saved (name a file with -b)'}",
        f"\n{table}\n",
        f"decoded    {summary.decoded_points:,} points"
        + f" in {len(summary.frames)} frames" * (len(summary.frames) > 1),
        f"error      {error if summary.largest_error else 'none'}",
        f"D1         {_decibels(summary.d1_psnr)} (peak {summary.peak}{', in voxels' * bool(sizes)})",
    ]
    if "colour" in summary.attribute_bytes:
        y, u, v = map(_decibels, (summary.y_psnr, summary.u_psnr, summary.v_psnr))
        lines.append(f"colour     Y {y}, U {u}, V {v}")
    if summary.reflectance_psnr is not None:
        lines.append(f"reflectance {_decibels(summary.reflectance_psnr)} (peak 65535)")
    return "\n".join([*lines, f"time       {summary.seconds:.1f} s"])


def _decibels(psnr: float | None) -> str:
    return "exact" if psnr is None else f"{psnr:.4f} dB"


def _how_to_keep(summary: Summary) -> str:
    if summary.config["geometry_only"]:
        return "as --geometry-only asks"
    if summary.config["attribute_coding"] == "none":
        return "add -c colour/r03 to keep colour and reflectance"
    return "-c lossless keeps them all"


if __name__ == "__main__":
    sys.exit(main())
