"""tmnf-enc: code a point cloud's geometry."""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tmnf.cli.common import Parser, command, device_name, positive_float, positive_int
from tmnf.errors import CloudError, TmnfError
from tmnf.files import atomic_write, check_outputs
from tmnf.progress import Progress

if TYPE_CHECKING:
    from tmnf.cloud.ply import Cloud
    from tmnf.encoder.summary import Summary

EXAMPLES = """examples:
  tmnf-enc -c cfg/r03.yaml -i in.ply -b out.bin
  tmnf-enc -c lossless -i scan.ply --voxel-size 0.002 -b out.bin
  tmnf-enc -c r04 --set lagrangian=8 --preset slow -i in.ply -b out.bin -o recon.ply --json"""
_SETTING_FLAGS = ("input", "voxel_size", "bit_depth", "preset", "prior", "device", "threads")


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected key=value, not '{text}'")
    return key.strip(), value


def make_parser() -> Parser:
    parser = Parser(
        "tmnf-enc", "Code the geometry of a point cloud, and measure what the decoder makes of it.", EXAMPLES
    )
    add = parser.add_argument
    add("-c", "--config", action="append", default=[], help="a YAML file, or r01 to r06 or lossless; later ones win")
    add("--set", action="append", default=[], type=_assignment, metavar="KEY=VALUE", help="a setting; wins over files")
    add("-i", "--input", metavar="PLY", help="the cloud (default: the config's, or else a generated sample)")
    add("-b", "--bitstream", type=Path, metavar="BIN", help="where to write the stream")
    add("-o", "--output", type=Path, metavar="PLY", help="where to write the decoded cloud")
    add("--voxel-size", type=positive_float, metavar="SIZE", help="voxelise on this grid, in the cloud's own units")
    add("--bit-depth", type=positive_int, metavar="BITS", help="voxelise so that the cloud fits this many bits")
    add("--preset", choices=("fast", "medium", "slow"), help="effort (default: medium)")
    add("--prior", metavar="PATH", help="code with this prior in place of the shipped one")
    add("--device", type=device_name, help="where latents are refined: cpu (default), cuda, cuda:N or auto")
    add("--threads", type=positive_int, metavar="N", help="CPU threads (default: all cores)")
    add("--json", action="store_true", help="print the summary as JSON")
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> None:
    started = time.perf_counter()
    import msgspec

    from tmnf.cloud.ply import write_ply
    from tmnf.encoder.config import config_path, load_config
    from tmnf.encoder.frame import encode_frame
    from tmnf.encoder.summary import summarise
    from tmnf.settings import parse_yaml

    overrides: dict[str, Any] = {key: parse_yaml(value, f"--set {key}") for key, value in args.set}
    overrides |= {key: value for key in _SETTING_FLAGS if (value := getattr(args, key)) is not None}
    config = load_config(args.config, overrides)
    inputs = [Path(name) for name in (config.input, config.prior) if name] + [config_path(name) for name in args.config]
    check_outputs([args.bitstream, args.output], inputs)

    if config.input is None:
        print("No input was given: coding a generated sample.", file=sys.stderr)
    with _progress_line() as progress:
        try:
            cloud = _read_cloud(config.input)
            encoded = encode_frame(cloud.points, config, progress)
        except CloudError as error:
            raise TmnfError(f"{config.input or 'the sample'}: {error}") from error
        if args.bitstream:
            with atomic_write(args.bitstream) as file:
                file.write(encoded.data)
        if args.output:
            write_ply(args.output, encoded.decoded.points)
        progress("measuring")
        summary = summarise(encoded, config, args.bitstream and str(args.bitstream), tuple(cloud.attributes), started)
    print(msgspec.json.format(msgspec.json.encode(summary)).decode() if args.json else _as_text(summary))


def _read_cloud(name: str | None) -> "Cloud":
    from tmnf.cloud.ply import Cloud, count_points, read_ply
    from tmnf.cloud.sample import sample_cloud
    from tmnf.encoder.voxelise import check_point_count

    if name is None:
        return Cloud(sample_cloud().astype(float), {})
    if Path(name).is_file():  # a pipe can be read only once
        check_point_count(count_points(Path(name)))
    return read_ply(Path(name))


@contextmanager
def _progress_line() -> Iterator[Progress]:
    """One line that rewrites itself on a terminal. In a log, a line for each step."""
    from tqdm import tqdm

    with tqdm(bar_format="[{elapsed}] {desc}", leave=False, disable=None) as line:
        current = None

        def show(step: str, done: float | None = None) -> None:
            nonlocal current
            if not line.disable:
                line.set_description_str(step if done is None else f"{step}: {done:.0%}")
            elif step != current:
                print(f"{step}...", file=sys.stderr)
            current = step

        yield show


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
        f"decoded    {summary.decoded_points:,} points, hash {summary.reconstruction_hash[:8]}, prior {summary.prior}",
        f"D1         {quality} (mse {summary.d1_mse:.6g}, peak {summary.peak}{', in voxels' * voxelised})",
        f"time       {summary.seconds:.1f} s",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
