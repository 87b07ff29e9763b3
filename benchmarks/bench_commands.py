import sys
import tomllib
from pathlib import Path

import pytest

from tmnf.files import shipped

SCRIPTS = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]["scripts"]
PUBLISHED = shipped("ctc") / "anchors" / "published.csv"


@pytest.mark.parametrize("name", SCRIPTS)
def bench_help(timed, name):
    timed(name, "--help")


def bench_imports(timed):
    timed(sys.executable, "-c", "import numpy, constriction, numba")


def bench_dec_of_a_small_stream(timed):
    timed("tmnf-dec", "-b", shipped("bitstreams") / "r03.bin", "-o", "decoded.ply", peer="imports")


def bench_bdrate(timed):
    timed("tmnf-bdrate", "--test", PUBLISHED, "--test-codec", "Unicorn-v1")


def bench_bdrate_with_a_plot(timed):
    timed("tmnf-bdrate", "--test", PUBLISHED, "--test-codec", "Unicorn-v1", "--plot", "rd.svg")


@pytest.mark.long
def bench_conformance(timed):
    timed("tmnf-dec", "--conformance")


@pytest.mark.long
def bench_ctc_demo(timed):
    timed("tmnf-ctc", "demo", "--out", "run", "--codec", "tmnf-fast")
