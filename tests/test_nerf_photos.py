import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tmnf.cli import nerf
from tmnf.nerf.views import find_photos, load_views
from tmnf.parallel import Workers


@pytest.fixture
def scene(balls, tmp_path):
    return shutil.copytree(balls / "photos", tmp_path / "scene")


def edit(scene, change, encoding="utf-8"):
    document = json.loads((scene / "transforms_train.json").read_text())
    change(document)
    (scene / "transforms_train.json").write_text(json.dumps(document), encoding)


def pose(change):
    def apply(document):
        frame = document["frames"][3]
        frame["transform_matrix"] = change(np.array(frame["transform_matrix"]))

    return lambda scene: edit(scene, apply)


def opencv_axes(document):
    for frame in document["frames"]:
        frame["transform_matrix"] = (np.array(frame["transform_matrix"]) * (1, -1, -1, 1)).tolist()


FAULTS = {
    "missing images: ./train/r_1; ./train/r_10; ./train/r_11 and 8 more": lambda scene: [
        path.unlink() for path in scene.glob("train/r_1*.png")
    ],
    "missing images: ./test/r_2": lambda scene: (scene / "test" / "r_2.png").unlink(),
    "most images are 48 x 48: ./train/r_0 is 48 x 40": lambda scene: Image.new("RGB", (48, 40)).save(
        scene / "train" / "r_0.png"
    ),
    "r_5.png: cannot be read as an image": lambda scene: (scene / "test" / "r_5.png").write_bytes(
        (scene / "test" / "r_5.png").read_bytes()[:200]
    ),
    "save it with 8 bits": lambda scene: Image.new("I;16", (48, 48)).save(scene / "train" / "r_0.png"),
    "r_3 needs a transform_matrix of 4 x 4": pose(lambda matrix: matrix[:3, :3].tolist()),
    "r_3 needs a transform_matrix of 4 x 4 finite": pose(lambda matrix: (matrix * np.nan).tolist()),
    "r_3 has a transform_matrix whose last row": pose(lambda matrix: matrix.T.tolist()),
    "r_3 has a transform_matrix that is not a rotation": pose(lambda matrix: (matrix * (-1, 1, 1, 1)).tolist()),
    "neither camera_angle_x nor fl_x": lambda scene: edit(scene, lambda document: document.pop("camera_angle_x")),
    "lens distortion": lambda scene: edit(scene, lambda document: document.update(k1=0.1)),
    "frames[0].camera_angle_x": lambda scene: edit(scene, lambda document: document.update(camera_angle_x=40)),
    "do not look at a common point": lambda scene: edit(scene, opencv_axes),
    "lists no frames": lambda scene: edit(scene, dict.clear),
    "line 1 column 2": lambda scene: (scene / "transforms_train.json").write_text("{"),
    "expected a folder with transforms_train.json": lambda scene: (scene / "transforms_train.json").unlink(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_before_the_fit_starts(scene, tmp_path, capsys, message):
    FAULTS[message](scene)
    assert nerf.main(["fit", str(scene), "-o", str(tmp_path / "s.field")]) == 1
    errors = capsys.readouterr().err
    assert message in errors.splitlines()[-1] and "fitting" not in errors and not list(tmp_path.glob("s.field*"))


def test_other_spellings_of_a_scene_give_the_same_cameras(scene):
    def respell(document):
        focal = 48 / np.tan(document.pop("camera_angle_x") / 2)
        document.update(fl_x=focal, fl_y=focal, cx=48, cy=48, w=96, h=96, aabb_scale=1)
        for frame in document["frames"]:
            frame["file_path"] = frame["file_path"].replace("/", "\\") + ".png"
            frame["transform_matrix"] = (np.array(frame["transform_matrix"]) * (2, 2, 2, 1))[:3].tolist()

    before = find_photos(scene, 2, 3)
    edit(scene, respell, "utf-8-sig")
    after = find_photos(scene / "transforms_train.json", 2, 3)
    assert [photo.path.name for photo in after.held_out] == ["r_0.png", "r_2.png", "r_4.png"]
    for ours, theirs in zip(before.training, after.training, strict=True):
        assert ours.camera.directions() == pytest.approx(theirs.camera.directions(), abs=1e-6)


def test_one_list_has_every_eighth_photograph_held_out(scene):
    (scene / "transforms_train.json").rename(scene / "transforms.json")
    training, held_out, _ = find_photos(scene, 1, 25)
    assert [photo.path.stem for photo in held_out] == [f"r_{n}" for n in range(0, 40, 8)]
    assert len(training) == 35 and not {photo.path for photo in training} & {photo.path for photo in held_out}


def test_photographs_go_on_the_background_before_they_are_averaged(scene):
    pixels = np.zeros((48, 48, 4), np.uint8)
    pixels[:, ::2] = 200, 0, 0, 255
    Image.fromarray(pixels).save(scene / "train" / "r_0.png")
    images = load_views(find_photos(scene, 2, 1).training[:1], 2, (0, 0, 1), Workers()).images
    assert images.shape == (1, 24, 24, 3) and (images == (100, 0, 128)).all()
