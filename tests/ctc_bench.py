"""A folder with frames, the toy codec and a condition, for the harness's tests."""

import csv
import html
import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import yaml

from tmnf.cli.ctc import main
from tmnf.cloud.ply import write_ply

ENCODE = "{python} -S {here}/toy.py {bitstream} {reconstruction} --source {input} --calls {here}"
DECODE = "{python} -S {here}/toy.py {bitstream} {decoded}"
TOY = {
    "encode": ENCODE,
    "decode": DECODE,
    "version": "{python} -S {here}/toy.py --version",
    "json": True,
    "rates": {"r01": "--shift 2", "r02": "--shift 1", "lossless": "--shift 0"},
}
GROUP_TOY = {
    "base": "toy",
    "encode": ENCODE + " --first {first_frame} --frames {frames}",
    "decode": DECODE + " --first {first_frame}",
    "json": False,
    "frame_bytes": r"frame of (\d+) B",
}


def ball(radius):
    grid = np.indices((32, 32, 32)).reshape(3, -1).T
    return grid[np.abs(np.linalg.norm(grid - 15.3, axis=1) - radius) < 0.6]


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<style.*</style>|<[^>]*>", " ", markup, flags=re.DOTALL)).split())


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)
    return value


class Bench:
    """Frame `n` of the sequence `ball` is a sphere of radius `n`, for n from 8 to 10."""

    def __init__(self, folder):
        self.folder, self.data, self.out = folder, folder / "data", folder / "out"
        self.condition = folder / "condition.yaml"
        self.data.mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("toy_codec.py"), folder / "toy.py")
        for radius in (8, 9, 10):
            write_ply(self.data / f"ball_{radius:04d}.ply", ball(radius))
        self.describe()

    def describe(self, sequence=None, codecs=None, **keys):
        condition = {
            "sequences": {"ball": {"path": "ball_%04d.ply", "frames": "8-10", "bit_depth": 5} | (sequence or {})},
            "codecs": {"toy": TOY} | (codecs or {}),
            "clips": ["ball_8"],
            "run": {"toy": ["r01"]},
        }
        self.condition.write_text(yaml.safe_dump(condition | keys, sort_keys=False))

    def arguments(self, *options):
        return list(map(str, [self.condition, "--data", self.data, "--out", self.out, *options]))

    def run(self, *options, draws=False):
        """Plots take longer than the toy's jobs, so only the tests that look at them draw them."""
        blank = dict.fromkeys(("draw_curves", "draw_shares"), lambda *_: b"")
        with nullcontext() if draws else mock.patch.multiple("tmnf.report.page", **blank):
            return main(self.arguments(*options))

    def start(self, *options):
        return subprocess.Popen([sys.executable, "-m", "tmnf.cli.ctc", *self.arguments(*options)])

    def rows(self, name="results.csv"):
        return list(csv.DictReader((self.out / name).read_text().splitlines()))

    def page(self):
        return plain((self.out / "report.html").read_text())

    def table(self, title):
        """The text of the report's first table with this title, as it would be copied."""
        tables = re.findall(r"<table.*?</table>", (self.out / "report.html").read_text(), re.DOTALL)
        return next(text for text in map(plain, tables) if text.startswith(title))

    def jobs(self):
        return json.loads((self.out / "run.json").read_text())["jobs"]

    def calls(self):
        """(process id, worker, shift) for each start of the encoder."""
        path = self.folder / "calls.txt"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
