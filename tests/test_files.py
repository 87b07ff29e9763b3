"""Outputs that are descriptors, links or private files, and the failures that every command reports in one line."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tmnf.cli.common import Parser, command, print_json
from tmnf.errors import TmnfError
from tmnf.files import atomic_write, check_outputs, is_standard_output

LATIN_1 = os.fsdecode(b"caf\xe9.ply")
WRITER = """
import pathlib, sys
from tmnf import files
path = pathlib.Path(sys.argv[1])
files.check_outputs([path])
print(files.is_standard_output(path), end=" ")
with files.atomic_write(path) as file:
    file.write(b"new")
"""


def run_command(action):
    return command(lambda: Parser("tool", ""))(lambda _: action())([])


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/dev/stderr", "link"])
def test_an_open_descriptor_is_appended_to(name, tmp_path):
    (tmp_path / "link").symlink_to("/dev/stdout")
    log = tmp_path / "log"
    log.write_bytes(b"old ")
    with log.open("ab") as file:
        streams = {"stdout": subprocess.DEVNULL, "stderr": file} if name == "/dev/stderr" else {"stdout": file}
        subprocess.run([sys.executable, "-c", WRITER, tmp_path / name], check=True, **streams)
    assert log.read_bytes() == (b"old new" if name == "/dev/stderr" else b"old True new")


def test_other_descriptors_are_checked_and_stay_open(tmp_path):
    log = tmp_path / "log"
    with log.open("wb", buffering=0) as file, log.open("rb") as reader:
        path = Path(f"/dev/fd/{file.fileno()}")
        with atomic_write(path) as output:
            output.write(b"first ")
        file.write(b"second")
        assert not any(map(is_standard_output, [path, log, Path("/dev/null"), None]))
        with pytest.raises(TmnfError, match="also an input"):
            check_outputs([path], [log])
        with pytest.raises(TmnfError, match="reading only"):
            check_outputs([Path(f"/dev/fd/{reader.fileno()}")])
    assert log.read_bytes() == b"first second"
    with pytest.raises(TmnfError, match="cannot be written: Bad file descriptor"):
        check_outputs([path])


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_overwriting_keeps_the_mode(mode, tmp_path):
    path = tmp_path / "private"
    path.touch()
    path.chmod(mode)
    with atomic_write(path) as file:
        file.write(b"new")
        assert [stat.S_IMODE(other.stat().st_mode) for other in tmp_path.iterdir()] == [mode, mode]
    assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (mode, b"new")


def test_a_loop_of_links_gets_one_line(tmp_path, capsys):
    loop = tmp_path / "loop"
    loop.symlink_to(loop)

    def write():
        with atomic_write(loop / "inside"):
            pass

    def resolve():
        loop.resolve(strict=True)

    for action in (lambda: check_outputs([loop]), lambda: check_outputs([], [loop]), write, resolve):
        assert run_command(action) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith(f"tool: error: {loop}") and line.endswith("Too many levels of symbolic links")


def test_only_its_own_failures_are_blamed_on_an_output(tmp_path):
    with pytest.raises(FileNotFoundError, match="input"), atomic_write(tmp_path / "output") as file:
        file.write(b"half")
        (tmp_path / "input").read_bytes()
    assert not list(tmp_path.iterdir())
    with pytest.raises(TmnfError, match="/dev/full: cannot be written"), atomic_write(Path("/dev/full")) as file:
        np.save(file, np.zeros(100_000))


def test_names_that_are_not_utf_8_are_printed(capsys):
    assert run_command(lambda: print(LATIN_1)) == 0
    assert capsys.readouterr().out == "caf\\udce9.ply\n"
    print_json({"path": Path(LATIN_1), "name": LATIN_1, "psnr": np.inf}, file=sys.stderr)
    assert json.loads(capsys.readouterr().err) == {"path": LATIN_1, "name": LATIN_1, "psnr": None}


def test_torch_running_out_of_memory_gets_one_line(capsys):
    import torch

    def on_a_gpu():
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    for action in (lambda: torch.empty(1 << 60, dtype=torch.uint8), on_a_gpu):
        assert run_command(action) == 1
        assert capsys.readouterr().err == "tool: error: out of memory\n"
    with pytest.raises(RuntimeError, match="must match"):
        run_command(lambda: torch.zeros(2) + torch.zeros(3))
