"""What all commands share."""

import importlib
import os
import tomllib

import pytest
from codec_bench import ROOT, run_python

import tmnf

SCRIPTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
HEAVY = {"numpy", "scipy", "numba", "torch", "matplotlib", "PIL"}


@pytest.mark.parametrize("name", SCRIPTS)
def test_version_json_and_usage_errors_are_the_same_everywhere(name, capsys):
    def said(*arguments):
        with pytest.raises(SystemExit) as end:
            importlib.import_module(SCRIPTS[name].partition(":")[0]).main(arguments)
        return end.value.code, *capsys.readouterr()

    assert said("--version") == (0, f"{name} {tmnf.__version__}\n", "")
    assert "--json" in said(*["fit"] * (name == "tmnf-nerf"), "--help")[1]
    status, output, errors = said("--no-such-flag")
    assert (status, output, errors.count("\n")) == (2, "", 1) and errors.startswith(f"{name}: error: ")


@pytest.mark.parametrize("name", SCRIPTS)
def test_help_imports_nothing_heavy(name):
    done = run_python("-X", "importtime", "-m", SCRIPTS[name].partition(":")[0], "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "argparse" in imported and not imported & HEAVY


KERNEL = """
from tmnf.compiled import kernel

def double(x):
    return 2 * x

print(kernel(double)(21))
"""


@pytest.mark.parametrize("can_write", [True, False])
def test_compiling_is_announced_and_kept_where_that_is_possible(tmp_path, can_write):
    (tmp_path / "example.py").write_text(KERNEL)
    (tmp_path / "__pycache__").touch()  # no folder can be made here, even by root
    home = str(tmp_path / ("home" if can_write else "__pycache__"))
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    runs = [run_python(tmp_path / "example.py", env=environment) for _ in range(2)]
    assert [run.stdout for run in runs] == ["42\n"] * 2
    assert ["Compiling" in run.stderr for run in runs] == [True, not can_write]
