#!/usr/bin/env python3
"""Install TMNF into a clean environment outside the checkout, and use it there: without torch, and then with it."""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WITH_TORCH = """
tmnf-enc -c r03 -i in.ply -b out.bin
tmnf-nerf fit photos -c demo --steps 40 -o balls.field
tmnf-nerf bake balls.field --steps 2 -o balls.tmns
tmnf-nerf export balls.field -o balls.ply
tmnf-nerf render balls.tmns --scene photos
"""
WITHOUT_TORCH = """
tmnf-enc -c lossless -o in.ply
tmnf-enc -c r03 --preset fast -i in.ply -b out.bin
tmnf-dec -b out.bin -o dec.ply
tmnf-pcerror -a in.ply -b dec.ply -r 255
tmnf-ctc demo --out demo
tmnf-bdrate --test demo/results.csv
tmnf-view out.bin --reference in.ply -o page.html --png still.png
tmnf-nerf demo --size 32 -o photos
"""
DECODE_THE_SUITE = """
import tmnf
from tmnf.conformance.manifest import cloud_hash, read_manifest
from tmnf.files import shipped
suite = shipped("bitstreams")
manifest = read_manifest(suite)
assert all((suite / entry.file).is_file() for entry in manifest.invalid)
for entry in manifest.valid:
    clouds = tmnf.decode_clouds((suite / entry.file).read_bytes())
    assert [cloud_hash(cloud.points) for cloud in clouds] == list(entry.frames), entry.file
"""
"""One process decodes the shipped suite much faster than `tmnf-dec --conformance`."""


def check(folder: Path, from_git: bool, with_torch: bool) -> None:
    venv.create(folder / "venv", with_pip=True)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}

    def run(program: str, *arguments: str | Path, refusal: str | None = None) -> None:
        print(program, *arguments, flush=True)
        command = [folder / "venv" / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if (refusal not in done.stderr) if refusal else done.returncode:
            sys.exit(f"{done.stdout}{done.stderr}{program} exited with {done.returncode}")

    if not from_git:
        run("pip", "wheel", "--no-deps", ROOT)
    package = f"git+{ROOT.as_uri()}" if from_git else next(folder.glob("tmnf-*.whl"))
    install = ("pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt")
    run(*install, "--group", f"{ROOT / 'pyproject.toml'}:without-torch")
    run(*install, "--no-deps", package)
    for line in WITHOUT_TORCH.strip().splitlines():
        run(*line.split())
    run("tmnf-nerf", "render", ROOT / "tests" / "data" / "v1.tmns", "--scene", "photos")
    run("python", "-c", DECODE_THE_SUITE)
    run("tmnf-enc", "-i", "in.ply", refusal="error: this needs the Python package torch")
    if with_torch:
        run(*install, package)
        for line in WITH_TORCH.strip().splitlines():
            run(*line.split())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--git", action="store_true", help="install the last commit by its git URL, not a wheel")
    parser.add_argument("--without-torch", action="store_true", help="stop before torch, which is slow to install")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        check(Path(name), args.git, not args.without_torch)
