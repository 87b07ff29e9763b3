"""A codec with attributes for the harness's tests: it drops low bits, and logs its sizes as tmc3 does."""

import argparse
import struct
import zlib
from pathlib import Path

ROW = struct.Struct("<3f4B")
PROPERTIES = [f"float {axis}" for axis in "xyz"] + [f"uchar {name}" for name in ("red", "green", "blue", "refc")]


def write(path, rows, has_attributes=True):
    properties = PROPERTIES if has_attributes else PROPERTIES[:3]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
    header += [*(f"property {text}" for text in properties), "end_header\n"]
    body = b"".join(ROW.pack(*row)[: ROW.size if has_attributes else 12] for row in rows)
    Path(path).write_bytes("\n".join(header).encode() + body)


def encode(args):
    source = ROW.iter_unpack(Path(args.source).read_bytes().partition(b"end_header\n")[2])
    cells = {tuple(int(c) >> args.shift << args.shift for c in row[:3]): row[3:] for row in source}
    rows = [(*cell, *(value >> args.drop << args.drop for value in values)) for cell, values in sorted(cells.items())]
    parts = [zlib.compress(bytes(v for row in rows for v in row[a:b])) for a, b in ((0, 3), (3, 6), (6, 7))]
    Path(args.stream).write_bytes(bytes([args.fault != "plain"]) + b"".join(parts))
    if args.fault == "tint":
        rows[0] = (*rows[0][:6], rows[0][6] ^ 1)
    write(args.cloud, rows[::-1], args.fault != "plain")
    for name, part in zip(("position", "color", "reflectance"), parts, strict=True):
        print(f"{name}s bitstream size {len(part)} B")


def decode(args):
    stream = Path(args.stream).read_bytes()
    rest, columns = stream[1:], []
    for width in (3, 3, 1):
        inflater = zlib.decompressobj()
        flat = inflater.decompress(rest)
        columns += [flat[start::width] for start in range(width)]
        rest = inflater.unused_data
    write(args.cloud, list(zip(*columns, strict=True)), stream[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("stream")
    parser.add_argument("cloud")
    for flag in ("--shift", "--drop"):
        parser.add_argument(flag, type=int, default=0)
    for flag in ("--source", "--fault"):
        parser.add_argument(flag)
    arguments = parser.parse_args()
    (encode if arguments.source else decode)(arguments)
