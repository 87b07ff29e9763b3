"""Shared by the codec's tests."""

import functools
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import tmnf
from tmnf.bitstream.container import Stream, parse_stream, write_stream
from tmnf.cloud.sample import sample_cloud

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
    """A surface unlike the training set, for which a weight update pays."""
    jitter = np.random.default_rng(0).integers(-1, 2, sample().shape)
    return np.unique(np.concatenate([sample(), sample() + jitter]), axis=0)


def same_points(a, b):
    return len(a) == len(b) and np.array_equal(np.unique(a, axis=0), np.unique(b, axis=0))


def altered(data, unit, **changes):
    """The stream with some syntax elements of one unit changed, and a checksum that matches."""
    header, (frame,), _ = vars(parse_stream(data)).values()
    if unit == "header":
        return write_stream(Stream(replace(header, **changes), (frame,)))
    return write_stream(Stream(header, (replace(frame, **{unit: replace(getattr(frame, unit), **changes)}),)))


def first_frame(data):
    return parse_stream(data).frames[0]


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
