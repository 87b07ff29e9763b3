"""`tmnf-pcerror` against values recorded from pc_error 0.14.2, on generated clouds.

To record them again: RECORD_PC_ERROR=path/to/pc_error pytest tests/test_pcerror_recorded.py
"""

import json
import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tmnf.cli.pcerror import main
from tmnf.cloud.ply import write_ply

RECORDED = Path(__file__).parent / "data" / "pc_error_0.14.2.json"
EVERYTHING = "-r 63 --hausdorff --color --lidar"
CASES = [
    *(
        f"{pair} {EVERYTHING}"
        for pair in ("voxels", "coarse", "fractional", "floats", "tiny", "duplicated", "hollow", "millimetres")
    ),
    *(f"{pair} {EVERYTHING} --averageNormals=0 --neighborsProc=0" for pair in ("voxels", "fractional", "hollow")),
    *(f"duplicated {EVERYTHING} --dropdups={mode}" for mode in (0, 1)),
    *(f"duplicated -r 63 -c 1 --neighborsProc={rule}" for rule in (2, 3, 4)),
    *(f"coarse -r 63 -c 1 --mseSpace={space}" for space in (0, 8)),
    "hollow -r 63 -c 1 --averageNormals=0",
    "duplicated -r 63 -n normals.ply",
    "floats -d 1",
    "voxels -r 63 -s 1",
    *(f"{pair}-bare -r 63 -d 1" for pair in ("voxels", "coarse", "fractional", "floats", "duplicated")),
    "duplicated-bare --dropdups=0",
]


def uniform(rng, *shape):
    """From Python's generator, whose sequence for a seed never changes."""
    return np.array([rng.random() for _ in range(np.prod(shape))]).reshape(shape)


def shell(radius):
    nodes = np.indices((2 * radius + 3,) * 3).reshape(3, -1).T - radius - 1
    return nodes[np.abs(np.sqrt((nodes**2).sum(axis=1)) - radius) < 0.6] + 20.0


def positions(pair, rng):
    a = shell(12)
    jitter = uniform(rng, len(a), 3) - 0.5
    moved = a + np.rint(2.4 * jitter)
    match pair:
        case "voxels":
            return a, np.unique(moved, axis=0)
        case "coarse":
            return a, np.unique(np.floor(a / 4 + 0.5), axis=0) * 4
        case "fractional":
            return a - 8, np.unique(np.floor((a - 8) * 0.75 + 0.5), axis=0) / 0.75
        case "floats":
            return a + jitter, (a + uniform(rng, len(a), 3))[::2]
        case "tiny":
            return a[:40], moved[:33]
        case "millimetres":
            # So small that unequal distances fall within pc_error's tolerance for ties.
            return (a + jitter) / 4096, moved / 4096
        case "duplicated":
            return np.concatenate([a, a[::3], a[::7]]), np.concatenate([moved, moved[::5]])
        case "hollow":
            # The centre has 72 nearest neighbours, more than pc_error examines.
            ring = shell(5)[((shell(5) - 20) ** 2).sum(axis=1) == 26]
            return np.concatenate([ring, a]), np.concatenate([[[20, 20, 20]], moved[::2]])


def write_case(case, folder):
    """Write a.ply, b.ply and normals.ply, and give the command line."""
    name, *flags = case.split()
    rng = random.Random(1)
    a, b = positions(name.removesuffix("-bare"), rng)
    normals = a - a.mean(axis=0).round(3) + uniform(rng, len(a), 3) * np.ptp(a) / 8
    normals = (normals / np.sqrt((normals**2).sum(axis=1, keepdims=True))).astype(np.float32)
    for file, points in (("a.ply", a), ("b.ply", b)):
        attributes = {name: (256 * uniform(rng, len(points))).astype(np.uint8) for name in ("red", "green", "blue")}
        attributes["reflectance"] = (4096 * uniform(rng, len(points))).astype(np.uint16)
        if file == "a.ply":
            attributes |= {"nx": normals[:, 0], "ny": normals[:, 1], "nz": normals[:, 2]}
        write_ply(folder / file, points, None if name.endswith("-bare") else attributes)
    order = np.argsort(uniform(rng, len(a)))
    write_ply(folder / "normals.ply", a[order], dict(zip(("ny", "nz", "nx"), normals[order].T, strict=True)))
    return ["-a", "a.ply", "-b", "b.ply", *flags]


def parse(output):
    """Block titles, and every other line that scripts read as its label and its last number."""
    found = []
    for line in output.splitlines():
        if line.startswith(("1. ", "2. ", "3. ")):
            found.append((line, 0.0))
        elif line.startswith((" ", "Peak distance", "Minimum and maximum", "Point cloud sizes")):
            found.append((line.rpartition(" ")[0].partition(": ")[0], float(line.rpartition(" ")[2])))
    return dict(found)


def record(case, arguments):
    output = subprocess.run([os.environ["RECORD_PC_ERROR"], *arguments], capture_output=True, text=True, check=True)
    cases = json.loads(RECORDED.read_text()) | {case: parse(output.stdout)}
    lines = [f"{json.dumps(name)}: {json.dumps(cases[name])}" for name in CASES if name in cases]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@pytest.mark.parametrize("case", CASES)
def test_prints_what_pc_error_prints(case, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    arguments = write_case(case, tmp_path)
    if "RECORD_PC_ERROR" in os.environ:
        record(case, arguments)
    expected = json.loads(RECORDED.read_text())[case]

    assert main(arguments) == 0
    printed = parse(capsys.readouterr().out)
    assert list(printed) == list(expected)
    for label, value in expected.items():
        tolerance = {"abs": 1e-4} if ",PSNR" in label else {"rel": 2e-5, "abs": 0}
        assert printed[label] == pytest.approx(value, **tolerance), label
