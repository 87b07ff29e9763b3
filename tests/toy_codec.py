"""A codec for the harness's tests: it drops low bits and deflates. It needs only the standard library."""

import argparse
import json
import os
import struct
import sys
import time
import zlib
from array import array
from pathlib import Path

HEADER = "ply\nformat binary_little_endian 1.0\nelement vertex {}\n" + "".join(f"property float {a}\n" for a in "xyz")


def read(path):
    values = array("f", Path(path).read_bytes().partition(b"end_header\n")[2])
    return [tuple(map(int, values[i : i + 3])) for i in range(0, len(values), 3)]


def write(path, cells, shift):
    values = array("f", [(c << shift) + ((1 << shift) - 1) / 2 for cell in cells for c in cell])
    Path(path).write_bytes((HEADER.format(len(cells)) + "end_header\n").encode() + values.tobytes())


def name(pattern, args, index):
    return pattern if args.first is None else pattern % (args.first + index)


def encode(args):
    if args.calls:
        with Path(args.calls, "calls.txt").open("a") as file:
            print(json.dumps([os.getpid(), os.environ.get("TOY_WORKER"), args.shift]), file=file)
    while args.gate and not Path(args.gate, "open").exists():
        time.sleep(0.02)
    if args.fault in ("crash", f"crash-at-{args.shift}"):
        sys.exit("the toy broke")
    shift = args.shift + (int(Path(args.config).read_text()) if args.config else 0)
    stream = bytes([shift])
    for index in range(args.frames):
        cells = sorted({tuple(c >> shift for c in point) for point in read(name(args.source, args, index))})
        body = zlib.compress(bytes(c for cell in cells for c in cell))
        stream += struct.pack("<I", len(body)) + body
        cells = {"drift": cells[1:], "reorder": cells[::-1]}.get(args.fault, cells)
        write(name(args.cloud, args, index), cells, shift)
        if args.first is not None:
            print(f"frame of {len(body) + 4} B")
    if args.fault in ("beside", "far"):
        Path(f"{args.stream if args.fault == 'beside' else args.cloud}_F.bin").write_bytes(stream[5:])
        Path(args.stream).write_bytes(stream[:5])
        Path(f"{args.stream}.tmp").write_text("scratch")
    elif args.fault != "silent":
        Path(args.stream).write_bytes(stream)
    if args.first is None:
        parts = {"header": 5, "cells": len(stream) - 5 + (args.fault == "miscount")}
        print(json.dumps({"parts": parts, "note": args.note, "threads": os.environ["OMP_NUM_THREADS"]}))


def decode(args):
    stream = Path(args.stream).read_bytes()
    if len(stream) == 5:
        stream += Path(f"{args.stream}_F.bin").read_bytes()
    at, index = 1, 0
    while at < len(stream):
        (size,) = struct.unpack_from("<I", stream, at)
        flat = zlib.decompress(stream[at + 4 : at + 4 + size])
        write(name(args.cloud, args, index), [flat[i : i + 3] for i in range(0, len(flat), 3)], stream[0])
        at, index = at + 4 + size, index + 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", action="version", version="toy 1.0")
    parser.add_argument("stream")
    parser.add_argument("cloud")
    for flag, default in (("--shift", 0), ("--first", None), ("--frames", 1)):
        parser.add_argument(flag, type=int, default=default)
    for flag in ("--source", "--fault", "--note", "--config", "--calls", "--gate"):
        parser.add_argument(flag)
    arguments = parser.parse_args()
    (encode if arguments.source else decode)(arguments)
