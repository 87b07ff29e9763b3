"""The clouds, the timing of commands, and the table of ratios. docs/benchmarks.md says how to run them."""

import functools
import itertools
import shutil
import statistics
import sysconfig
from pathlib import Path

import pytest
from clouds import KINDS, SIZES, make_cloud
from tabulate import tabulate

from tmnf.cloud.ply import write_ply
from tmnf.parallel import available_cores
from tmnf.process.run import run_command

_REPEATED_UP_TO = 10**6
"""Up to this many points, what is not marked `long` runs three times, and the median counts."""
_timed = {}
"""Seconds, peak megabytes and the peer's name, by a benchmark's name and its cloud's kind and size."""


def pytest_addoption(parser):
    parser.addoption("--sizes", default="10k,1M", help=f"of the clouds, from {', '.join(SIZES)} (default: %(default)s)")
    parser.addoption("--tmc3", help="G-PCC's program, to time beside the codec")
    parser.addoption("--pc-error", help="MPEG's metric program, to time beside tmnf-pcerror")


def pytest_generate_tests(metafunc):
    if "cloud" in metafunc.fixturenames:
        clouds = list(itertools.product(KINDS, metafunc.config.getoption("sizes").split(",")))
        metafunc.parametrize("cloud", clouds, indirect=True, scope="session", ids="-".join)


def pytest_collection_modifyitems(items):
    """Ten million points are only for what is marked `large`."""
    items[:] = [item for item in items if "10M" not in item.name or item.get_closest_marker("large")]


class Cloud:
    def __init__(self, kind, size, folder):
        self.kind, self.size, self.folder = kind, size, folder
        self.points = make_cloud(kind, SIZES[size])
        self.bits = int(self.points.max()).bit_length()
        self.peak, self.ply = 2**self.bits - 1, folder / "source.ply"
        write_ply(self.ply, self.points)

    def coded(self, rate):
        """The stream and the decoded cloud that an encoder's benchmark left, or else those of the fast preset."""
        stream, decoded = self.folder / f"{rate}.bin", self.folder / f"{rate}.ply"
        if not stream.exists():
            run(self.folder, "tmnf-enc", "-c", rate, "--preset=fast", "-i", self.ply, "-b", stream, "-o", decoded)
        return stream, decoded


@pytest.fixture(scope="session")
def cloud(request, tmp_path_factory):
    return Cloud(*request.param, tmp_path_factory.mktemp("-".join(request.param)))


@pytest.fixture
def program(request):
    """The path of a peer program, without which its benchmark is skipped."""

    def find(name):
        given = request.config.getoption(name)
        return Path(shutil.which(given) or given).absolute() if given else pytest.skip(f"needs {name}")

    return find


def run(folder, name, *arguments):
    path = shutil.which(name, path=sysconfig.get_path("scripts")) or name
    return run_command(list(map(str, [path, *arguments])), folder / "command", folder, available_cores())


@pytest.fixture
def timed(benchmark, request, tmp_path):
    """Time a function, or a command given as words. `peer` names the benchmark that it is to be compared with."""
    cloud = request.getfixturevalue("cloud") if "cloud" in request.fixturenames else None
    name, where = request.node.name.removeprefix("bench_"), (cloud.kind, cloud.size) if cloud else ("", "")
    name = name.replace("-".join(where) if cloud else "\0", "").replace("[-", "[").replace("-]", "]").replace("[]", "")

    def measure(first, *arguments, peer=None):
        job = (
            functools.partial(first, *arguments)
            if callable(first)
            else functools.partial(run, tmp_path, first, *arguments)
        )
        short = not request.node.get_closest_marker("long") and not (cloud and SIZES[cloud.size] > _REPEATED_UP_TO)
        result = benchmark.pedantic(job, rounds=3 if short else 1)
        megabytes = benchmark.extra_info["peak_mb"] = getattr(result, "peak_mb", None)
        _timed[name, *where] = statistics.median(benchmark.stats.stats.data), megabytes, peer
        return result

    return measure


def pytest_terminal_summary(terminalreporter):
    rows = []
    for (name, kind, size), (seconds, megabytes, peer) in sorted(_timed.items()):
        tenth = next((other for other, count in SIZES.items() if 10 * count == SIZES.get(size)), None)
        others = (_timed.get(key) for key in ((peer, kind, size), (name, kind, tenth)))
        against_peer, growth = (other and seconds / other[0] for other in others)
        rows.append([name, f"{kind} {size}", seconds, megabytes, against_peer, against_peer and peer, growth])
    header = "benchmark", "cloud", "seconds", "peak MB", "/ peer", "peer", "/ a tenth of the points"
    terminalreporter.write_line(tabulate(rows, header, floatfmt=("", "", ".3f", ".0f", ".2f", "", ".1f")))
