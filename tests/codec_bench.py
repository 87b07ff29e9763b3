"""These clouds, streams and functions are shared by the codec's tests."""

import functools
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import tmnf
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.writing import write_group
from tmnf.cloud.sample import sample_cloud
from tmnf.files import file_sha256

ROOT = Path(__file__).parent.parent
SUITE = ROOT / "bitstreams"


@functools.cache
def sample(bits=7):
    points = sample_cloud(bits)
    points.flags.writeable = False
    return points


@functools.cache
def coded(config, preset="fast", bits=7):
    return tmnf.encode(sample(bits), config, preset=preset)


@functools.cache
def thick_cloud():
    """Return a surface unlike the training set, for which a weight update pays."""
    jitter = np.random.default_rng(0).integers(-1, 2, sample().shape)
    return np.unique(np.concatenate([sample(), sample() + jitter]), axis=0)


def same_points(a, b):
    return len(a) == len(b) and np.array_equal(np.unique(a, axis=0), np.unique(b, axis=0))


def altered(data, unit, **changes):
    """Return a stream of one slice with some elements of one unit changed, and a checksum that matches.

    The unit "header" is the group's header if that has the elements, and otherwise the slice's.
    """
    (group,) = parse_stream(data).groups
    if unit == "header" and changes.keys() <= vars(group.header).keys():
        return write_group(replace(group, header=replace(group.header, **changes)))
    (frame,) = group.frames
    (only,) = frame.slices
    changed = replace(only, **{unit: replace(getattr(only, unit), **changes)})
    return write_group(replace(group, frames=(replace(frame, slices=(changed,)),)))


def first_slice(data):
    return parse_stream(data).frames[0].slices[0]


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def write_manifest(folder, *names):
    rows = [f"{name},{file_sha256(folder / name)}" for name in names]
    (folder / "manifest.csv").write_text("\n".join(["name,sha256", *rows]))
    return folder / "manifest.csv"
