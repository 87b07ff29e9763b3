"""Several runs into one folder, and what is missing from them: each cell says what it lacks."""

import json
import shutil

import pytest
from ctc_bench import TOY, Bench, ball, wait_for

from tmnf.cli import bdrate
from tmnf.cloud.ply import write_ply

THREE_RATES = TOY | {"rates": {"r01": "--shift 3", "r02": "--shift 2", "r03": "--shift 1"}}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """`toy` against its twin, with frame 9 missing, and a variant of it that fails at r03."""
    bench = Bench(tmp_path_factory.mktemp("first"))
    (bench.data / "ball_0009.ply").rename(bench.folder / "ball_0009.ply.kept")
    codecs = {"toy": THREE_RATES, "twin": THREE_RATES}
    bench.describe(codecs=codecs, clips=["ball_8", "ball_9"], run={"toy": "all", "twin": "all"}, anchors=["twin"])
    assert bench.run("--no-d2", "--codec", "toy", "twin", "--variant", "idea=toy --fault crash-at-1") == 1
    shutil.copytree(bench.folder, bench.folder.with_name(f"{bench.folder.name}-kept"))
    return bench


@pytest.fixture
def bench(first_run):
    """The folder as the first run left it. Commands hold its path, so it is restored in place."""
    shutil.rmtree(first_run.folder)
    shutil.copytree(first_run.folder.with_name(f"{first_run.folder.name}-kept"), first_run.folder)
    return first_run


def test_a_mean_counts_the_sequence_that_is_missing(bench, capsys):
    table = bench.table("toy against twin")
    assert "ball_0009 test: no frames" in table and "Mean +0.00 % (1 of 2)" in table
    assert "ball_0009 is missing: ball_0009.ply not found" in bench.page()
    assert bdrate.main(["--test", str(bench.out / "results.csv"), "--anchor-codec", "twin", "--test-codec", "toy"]) == 0
    assert "+0.00 % (1 of 2)" in capsys.readouterr().out


def test_a_variant_is_compared_with_its_base_and_its_failure_outlasts_other_runs(bench):
    for _ in range(2):
        table = bench.table("idea against toy")
        assert "ball_0008 test r03 failed" in table and "%" not in table
        assert "idea is toy with the options --fault crash-at-1." in table
        assert "the toy broke" in bench.page()
        assert bench.run("--no-d2") == 0
    shutil.rmtree(bench.out / "jobs/idea/ball_0008/r03")
    assert bench.run("--no-d2") == 0
    assert "% (test r03 not run)" in bench.table("idea against toy")
    shutil.rmtree(bench.out / "jobs/idea")
    assert bench.run("--no-d2") == 0
    assert "idea" not in bench.page()


def test_a_curve_does_not_keep_the_points_of_a_replaced_frame(bench, capsys):
    write_ply(bench.data / "ball_0008.ply", ball(10))
    assert bench.run("--no-d2", "--codec", "toy", "--rate", "r01") == 0
    assert [(row["codec"], row["rate_point"]) for row in bench.rows()] == [("toy", "r01")]
    assert "the frames of ball_0008 have changed" in capsys.readouterr().err
    assert "ball_0008 anchor: outdated" in bench.table("toy against twin")


def test_a_point_whose_own_settings_changed_leaves_the_curve_with_a_mark(bench):
    changed = THREE_RATES | {"rates": THREE_RATES["rates"] | {"r01": "--shift 4"}}
    bench.describe(codecs={"toy": changed, "twin": THREE_RATES}, run={"toy": "all", "twin": "all"}, anchors=["twin"])
    assert bench.run("--no-d2", "--rate", "r02") == 0
    assert "% (test r01 outdated)" in bench.table("toy against twin")


def test_a_sequence_with_figures_is_not_called_missing(bench, capsys):
    (bench.folder / "ball_0009.ply.kept").rename(bench.data / "ball_0009.ply")
    (bench.data / "ball_0008.ply").unlink()
    assert bench.run("--no-d2", "--codec", "toy", "--rate", "r01") == 0
    assert "is missing" not in bench.page() + capsys.readouterr().err
    assert "ball_0008 +0.00 %" in bench.table("toy against twin")
    assert "ball_0009 r02, r03 not run" in bench.table("Rate points of toy")


def test_a_variant_says_when_its_base_is_of_another_version(bench):
    with (bench.folder / "toy.py").open("a") as file:
        file.write("# changed\n")
    assert bench.run("--no-d2", "--variant", "new=toy", "--rate", "r01") == 0
    assert "from another program or version" in bench.table("new against toy")
    assert "from another program or version" not in bench.table("idea against toy")


def test_records_of_the_first_release_stay_in_the_tables(bench):
    run = json.loads((bench.out / "run.json").read_text())
    del run["absent"]
    for job in run["jobs"]:
        del job["definition"], job["sequence_class"]
        if outcome := job["outcome"]:
            del outcome["files"], outcome["device"], outcome["complexity"]
            del outcome["frames"][0]["score"]["see_through"], outcome["frames"][0]["score"]["positions_hash"]
    (bench.out / "run.json").write_text(json.dumps(run))
    assert bench.run("--no-d2", "--codec", "twin") == 0
    assert "ball_0008 +0.00 %" in bench.table("toy against twin")


def test_shipped_results_do_not_stand_in_for_an_anchor_that_failed(tmp_path, capsys):
    bench = Bench(tmp_path)
    bench.describe(
        sequences={"sample_vox8": {"sample_seed": 0, "bit_depth": 8}},
        codecs={"gpcc-octree": TOY | {"options": "--fault crash"}},
        clips=["sample_vox8"],
        run={"toy": ["lossless"], "gpcc-octree": ["lossless"]},
        anchors=["gpcc-octree"],
    )
    assert bench.run("--no-d2", "--codec", "toy") == 0
    table = bench.table("toy against gpcc-octree")
    assert "%" in table and "those shipped with TMNF" in table
    assert bench.run("--no-d2") == 1
    table = bench.table("toy against gpcc-octree")
    assert "%" not in table and "sample_vox8 anchor: failed" in table
    capsys.readouterr()
    assert bdrate.main(["--test", str(bench.out / "results.csv")]) == 1
    assert "anchor: failed" in capsys.readouterr().out


def test_a_second_run_on_the_folder_is_refused(tmp_path, capsys):
    bench = Bench(tmp_path)
    bench.describe(codecs={"toy": TOY | {"options": "--gate {here}"}})
    first = bench.start("--no-d2")
    try:
        wait_for(bench.calls)
        assert bench.run("--no-d2", "--timeout", "1") == 1
        assert "another run is using this folder" in capsys.readouterr().err
        assert len(bench.calls()) == 1
    finally:
        first.terminate()
        first.wait()


def test_a_point_is_left_out_if_its_codec_changed_during_the_run(tmp_path):
    bench = Bench(tmp_path)
    (tmp_path / "calls.txt").touch()
    bench.describe(codecs={"toy": TOY | {"watch": ["{here}/calls.txt"]}}, run={"toy": ["r01", "r02"]})
    assert bench.run("--no-d2", "--jobs", "1") == 0
    assert [row["rate_point"] for row in bench.rows()] == ["r01"]
    assert "a file of toy changed during the run" in bench.page()
