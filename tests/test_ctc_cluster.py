"""`--scheduler`, on a real Dask scheduler and two workers that listen on loopback only."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from ctc_bench import TOY, Bench, wait_for

from tmnf.cli.ctc import main

pytest.importorskip("distributed")

# The HTTP servers start even without a dashboard, and would otherwise listen on every interface.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def test_a_run_outlives_a_killed_worker(tmp_path):
    bench = Bench(tmp_path)
    bench.describe(codecs={"toy": TOY | {"options": "--gate {here}"}}, clips=["ball"])
    contact = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def own(process):
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def dask(role, *options, name=""):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *map(str, options)]
            environment = os.environ | {"TOY_WORKER": name, "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
            return own(subprocess.Popen(command, env=environment, cwd=tmp_path))

        dask("scheduler", "--port", 0, "--scheduler-file", contact)
        wait_for(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        workers = {name: dask("worker", address, "--nthreads", 1, "--no-nanny", name=name) for name in "ab"}
        run = own(bench.start("--no-d2", "--scheduler", address))

        wait_for(lambda: {worker for _, worker, _ in bench.calls()} == {"a", "b"})
        workers["a"].kill()
        workers["a"].wait()
        (tmp_path / "open").touch()
        assert run.wait(timeout=120) == 0

    assert sorted(worker for _, worker, _ in bench.calls()) == ["a", "b", "b", "b"]
    assert bench.rows()[0]["frames"] == "3"
    on_cluster, bench.out = bench.out, tmp_path / "local"
    assert bench.run("--no-d2") == 0
    assert main(["--cross-check", str(on_cluster), str(bench.out)]) == 0
