import numpy as np
import pytest
import torch
from conftest import run

from tmnf.baked.reading import read_baked
from tmnf.cloud.cloud import COLOURS
from tmnf.cloud.ply import write_ply
from tmnf.nerf.field import load_field
from tmnf.parallel import start_workers


@pytest.mark.long
@pytest.mark.parametrize("output", [("-o", "page.html"), ("--png", "still.png")], ids=["page", "png"])
def bench_view(timed, cloud, output):
    timed("tmnf-view", cloud.coded("r03")[0], "--reference", cloud.ply, *output)


@pytest.mark.long
def bench_view_in_colour(timed, cloud, tmp_path):
    decoded = cloud.points + np.random.default_rng(0).integers(0, 2, cloud.points.shape)
    for name, points in (("in.ply", cloud.points), ("dec.ply", decoded)):
        colours = (128 + 127 * np.sin(points / 9)).astype(np.uint8)
        write_ply(tmp_path / name, points, dict(zip(COLOURS, colours.T, strict=True)))
    timed("tmnf-view", "dec.ply", "--reference", "in.ply", "-o", "page.html")


@pytest.mark.long
def bench_view_of_several_sparse_clouds(timed, cloud, tmp_path):
    for name, step in (("in.ply", 3), ("a.ply", 6), ("b.ply", 12)):
        write_ply(tmp_path / name, cloud.points[::step] * 5)
    timed("tmnf-view", "a.ply", "b.ply", "--reference", "in.ply", "-o", "page.html")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    for job in ("demo -o photos", "fit photos -c demo -o balls.field", "bake balls.field -o balls.tmns"):
        run(folder, "tmnf-nerf", *job.split())
    return folder


@pytest.mark.long
@pytest.mark.parametrize(
    "job",
    [
        "demo -o photos",
        "fit {}/photos -c demo -o out",
        "render {}/balls.field",
        "bake {}/balls.field -o out",
        "export {}/balls.field -o out",
    ],
    ids=lambda job: job.split()[0],
)
def bench_nerf(timed, scene, job):
    timed("tmnf-nerf", *(word.format(scene) for word in job.split()))


def bench_view_of_a_baked_scene(timed, scene):
    timed("tmnf-view", scene / "balls.tmns", "-o", "page.html")


def bench_field_picture(timed, scene):
    field, threads = load_field(scene / "balls.field", torch.device("cpu")), torch.get_num_threads()
    torch.set_num_threads(1)
    with start_workers() as workers:
        timed(field.render, field.cameras[20].scaled(4), workers)
    torch.set_num_threads(threads)


def bench_baked_picture(timed, scene):
    camera = load_field(scene / "balls.field", torch.device("cpu")).cameras[20].scaled(4)
    with start_workers() as workers:
        timed(read_baked(scene / "balls.tmns").render, camera, workers, peer="field_picture")
