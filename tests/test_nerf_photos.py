import json
import shutil

import numpy as np
import pycolmap
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from tmnf.cli import nerf
from tmnf.errors import TmnfError
from tmnf.nerf.colmap import read_model
from tmnf.nerf.photos import find_photos
from tmnf.nerf.views import find_background, load_views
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


def keys(**values):
    return lambda scene: edit(scene, lambda document: document.update(values))


def mask_of(image):
    def apply(scene):
        image.save(scene / "mask.png")
        keys(mask_path="mask.png")(scene)

    return apply


def opencv_axes(document):
    for frame in document["frames"]:
        frame["transform_matrix"] = (np.array(frame["transform_matrix"]) * (1, -1, -1, 1)).tolist()


FAULTS = {
    "missing images: ./train/r_1; ./train/r_2; ./train/r_10 and 19 more": lambda scene: [
        path.unlink() for path in scene.glob("train/r_[12]*.png")
    ],
    "another aspect ratio than their cameras: ./train/r_0 is 48 x 48, not 48 x 40": keys(w=48, h=40),
    "the camera_model EQUIRECTANGULAR is not supported": keys(camera_model="EQUIRECTANGULAR"),
    "a camera with latlong is not supported": keys(latlong=True),
    "a camera with ftheta_p0 is not supported": keys(ftheta_p0=0),
    "a fisheye with p1": keys(is_fisheye=True, p1=0.1),
    "k4 without is_fisheye": keys(k4=0.1),
    "a lens with 2 distortion_params": keys(distortion_params=[0.1, 0]),
    "leaves most pixels without a ray": keys(k1=-50),
    "missing masks": keys(mask_path="gone.png"),
    "the mask is 48 x 20, and its photograph 48 x 48": mask_of(Image.new("L", (48, 20), 255)),
    "the masks hide nearly every pixel": mask_of(Image.new("L", (48, 48))),
    "r_5.png: cannot be read as an image": lambda scene: (scene / "test" / "r_5.png").write_bytes(
        (scene / "test" / "r_5.png").read_bytes()[:200]
    ),
    "save it with 8 bits": lambda scene: Image.new("I;16", (48, 48)).save(scene / "train" / "r_0.png"),
    "r_3 needs a transform_matrix of 4 x 4": pose(lambda matrix: matrix[:3, :3].tolist()),
    "r_3 needs a transform_matrix of 4 x 4 finite": pose(lambda matrix: (matrix * np.nan).tolist()),
    "r_3 has a transform_matrix whose last row": pose(lambda matrix: matrix.T.tolist()),
    "r_3 has a transform_matrix that is not a rotation": pose(lambda matrix: (matrix * (-1, 1, 1, 1)).tolist()),
    "neither camera_angle_x nor fl_x": lambda scene: edit(scene, lambda document: document.pop("camera_angle_x")),
    "frames[0].camera_angle_x": lambda scene: edit(scene, lambda document: document.update(camera_angle_x=40)),
    "do not look at a common point": lambda scene: edit(scene, opencv_axes),
    "lists no frames": lambda scene: edit(scene, dict.clear),
    "line 1 column 2": lambda scene: (scene / "transforms_train.json").write_text("{"),
    "expected a folder with transforms_train.json": lambda scene: (scene / "transforms_train.json").unlink(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_before_the_fit_starts(scene, tmp_path, capsys, message):
    FAULTS[message](scene)
    assert nerf.main(["fit", str(scene), "--steps", "1", "-o", str(tmp_path / "s.field")]) == 1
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
    training, held_out, *_ = find_photos(scene, 1, 25)
    assert [photo.path.stem for photo in held_out] == [f"r_{n}" for n in range(0, 40, 8)]
    assert len(training) == 35 and not {photo.path for photo in training} & {photo.path for photo in held_out}


def test_photographs_go_on_the_background_before_they_are_averaged(scene):
    pixels = np.zeros((48, 48, 4), np.uint8)
    pixels[:, ::2] = 200, 0, 0, 255
    Image.fromarray(pixels).save(scene / "train" / "r_0.png")
    images = load_views(find_photos(scene, 2, 1).training[:1], 2, (0, 0, 1), Workers()).images
    assert images.shape == (1, 24, 24, 3) and (images == (100, 0, 128)).all()


def loaded(scene, downscale=1):
    return load_views(find_photos(scene, downscale, 25).training, downscale, (1, 1, 1), Workers())


def test_absent_photographs_and_test_poses_without_pictures_are_reported_and_do_not_stop_the_fit(scene, capsys):
    shutil.rmtree(scene / "test")
    (scene / "transforms_val.json").write_text(
        json.dumps({"fl_x": 9, "frames": [{"transform_matrix": np.eye(4).tolist()}]})
    )
    for number in (3, 4):
        (scene / "train" / f"r_{number}.png").unlink()
    assert nerf.main(["fit", str(scene), "-c", "demo", "--steps", "1", "--downscale", "6", "-o", str(scene / "s")]) == 0
    output = capsys.readouterr().out
    assert "lists 2 absent photographs: ./train/r_3; ./train/r_4" in output and "on 5 held-out views" in output
    assert "transforms_test.json has poses without pictures" in output


def opencv(x, y, k1, k2, k3, p1, p2):
    square = x * x + y * y
    radial = 1 + square * (k1 + square * (k2 + square * k3))
    across = x * radial + 2 * p1 * x * y + p2 * (square + 2 * x * x)
    return across, y * radial + p1 * (square + 2 * y * y) + 2 * p2 * x * y


def fisheye(x, y, k1, k2, k3, k4):
    angle = np.arctan(np.hypot(x, y))
    radial = angle * np.polyval([k4, k3, k2, k1, 1], angle**2) / np.hypot(x, y)
    return x * radial, y * radial


def with_pixels_that_name_their_places(scene):
    rows, columns = np.indices((48, 48), np.uint8)
    for number in range(40):
        Image.fromarray(np.dstack([columns, rows, 0 * rows + number])).save(scene / "train" / f"r_{number}.png")


@pytest.mark.parametrize(
    ("model", "terms", "names"),
    [
        (opencv, {"k1": 0.2, "k2": -0.1, "k3": 0.05, "p1": 0.01, "p2": -0.02}, {}),
        (fisheye, {"k1": 0.1, "k2": -0.05, "k3": 0.2, "k4": 0.1}, {"is_fisheye": True}),
        (fisheye, {"k1": 0, "k2": 0, "k3": 0, "k4": 0}, {"camera_model": "OPENCV_FISHEYE"}),
    ],
)
def test_a_ray_goes_through_its_pixel_by_the_lens_models_formula(scene, model, terms, names):
    with_pixels_that_name_their_places(scene)
    keys(fl_x=60, fl_y=64, cx=50, cy=45, w=96, h=96, **terms, **names)(scene)
    views = loaded(scene)
    origins, directions, colours = views.rays(300, np.random.default_rng(0))
    for origin, direction, (column, row, view) in zip(
        origins, directions, np.rint(255 * colours).astype(int), strict=True
    ):
        camera = views.cameras[view]
        right, up, back = direction @ camera.axes
        x, y = model(right / -back, up / back, **terms)
        assert (60 * x + 50, 64 * y + 45) == pytest.approx((2 * column + 1, 2 * row + 1), abs=0.02)
        assert np.array_equal(origin, camera.position)
    assert camera.directions()[48 * row + column] == pytest.approx(direction, abs=1e-6)


def test_pixels_outside_a_fisheyes_circle_are_not_used(scene):
    keys(fl_x=16, is_fisheye=True)(scene)
    views = loaded(scene)
    assert views.usable[0, 24].all() and not views.usable[0, 0, 0]
    assert np.isfinite(views.rays(2000, np.random.default_rng(0))[1]).all()
    assert np.isfinite(views.cameras[0].directions()).all()


@pytest.mark.parametrize("kind", ["L", "1", "RGB", "ones", "half size", "dynamic"])
def test_no_ray_is_drawn_from_a_masked_pixel(scene, kind):
    with_pixels_that_name_their_places(scene)
    mask = np.full((48, 48), 255, np.uint8)
    mask[:10] = 0
    if kind == "dynamic":
        for number in range(40):
            Image.fromarray(~mask).save(scene / "train" / f"dynamic_mask_r_{number}.png")
    else:
        image = Image.fromarray({"ones": mask // 255, "half size": mask[::2, ::2]}.get(kind, mask))
        mask_of(image.convert(kind) if kind in ("1", "RGB") else image)(scene)
    rows = np.rint(255 * loaded(scene).rays(2000, np.random.default_rng(0))[2][:, 1])
    assert len(rows) == 2000 and set(rows) == set(range(10, 48))
    assert loaded(scene, 4).usable[0, :, 0].tolist() == [False] * 3 + [True] * 9


def test_photographs_may_have_several_cameras_and_sizes(scene):
    before = loaded(scene)
    path = scene / "train" / "r_1.png"
    Image.open(path).crop((4, 10, 48, 40)).save(path)
    focal = 1 / before.cameras[1].pixel_angle
    edit(scene, lambda document: document["frames"][1].update(fl_x=focal, cx=20, cy=14, w=44, h=30))
    after = loaded(scene)
    assert after.usable.sum() == 39 * 48 * 48 + 44 * 30
    assert np.array_equal(after.picture(1)[0], before.images[1, 10:40, 4:])
    whole = before.cameras[1].directions().reshape(48, 48, 3)
    assert after.cameras[1].directions() == pytest.approx(whole[10:40, 4:].reshape(-1, 3), abs=1e-6)


@pytest.mark.parametrize(
    ("orientation", "turn", "listing", "is_turned"),
    [
        (6, Image.Transpose.ROTATE_90, {"w": 36, "h": 48}, True),
        (8, Image.Transpose.ROTATE_270, {"w": 36, "h": 48, "sharpness": 1}, True),
        (6, Image.Transpose.ROTATE_90, {}, True),
        (3, Image.Transpose.ROTATE_180, {"w": 36, "h": 48}, True),
        (6, Image.Transpose.ROTATE_90, {"w": 48, "h": 36}, False),
        (3, Image.Transpose.ROTATE_180, {"sharpness": 1}, False),
    ],
)
def test_exif_rotation_is_honoured_unless_the_poses_ignore_it(scene, orientation, turn, listing, is_turned):
    upright = Image.open(scene / "train" / "r_0.png").convert("RGB").crop((6, 0, 42, 48))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for path in scene.glob("train/*.png"):
        upright.transpose(turn).save(path, exif=exif)
    keys(**listing)(scene)
    assert np.array_equal(loaded(scene).images[0], upright if is_turned else upright.transpose(turn))
    assert any("EXIF" in note for note in find_photos(scene, 1, 1).notes) != is_turned


@pytest.mark.parametrize("form", ["JPEG", "TIFF", "WEBP"])
def test_a_rotation_is_applied_once_in_every_format(scene, form):
    upright = Image.linear_gradient("L").resize((36, 48)).convert("RGB")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(scene / "train" / "r_0.png", form, exif=exif)
    assert np.abs(loaded(scene).picture(0)[0] - np.asarray(upright, int)).mean() < 3


def colmap_project(scene, model="SIMPLE_RADIAL 48 48 70 23 25 0.1"):
    """Write the training photographs' poses as COLMAP's text model, in which cameras look along z with y down."""
    folder = scene / "sparse" / "0"
    folder.mkdir(parents=True)
    lines = []
    for number, frame in enumerate(json.loads((scene / "transforms_train.json").read_text())["frames"]):
        inverse = np.linalg.inv(np.array(frame["transform_matrix"]) * (1, -1, -1, 1))
        numbers = [*Rotation.from_matrix(inverse[:3, :3]).as_quat(scalar_first=True), *inverse[:3, 3]]
        lines.append(f"{number + 1} {' '.join(map(str, numbers))} 1 r_{number}.png\n\n")
    (folder / "images.txt").write_text("".join(lines))
    (folder / "cameras.txt").write_text(f"1 {model}\n")
    (folder / "points3D.txt").write_text("")
    (scene / "train").rename(scene / "images")
    for path in scene.glob("*.json"):
        path.unlink()
    return folder


@pytest.mark.parametrize("form", ["text", "binary"])
def test_a_colmap_model_gives_the_cameras_of_the_same_transforms(scene, form):
    keys(fl_x=70, cx=23, cy=25, k1=0.1)(scene)
    expected = {photo.path.name: photo.camera for photo in find_photos(scene, 2, 25).training}
    folder = colmap_project(scene)
    if form == "binary":
        pycolmap.Reconstruction(folder).write_binary(folder)
        for path in folder.glob("*.txt"):
            path.unlink()
    training, held_out, *_ = find_photos(scene if form == "text" else folder, 2, 25)
    assert (len(training), len(held_out)) == (35, 5)
    for photo in (*training, *held_out):
        camera = expected[photo.path.name]
        assert photo.camera.position == pytest.approx(camera.position)
        assert np.abs(photo.camera.directions() - camera.directions()).max() < 1e-5


@pytest.mark.parametrize(
    ("model", "removed", "message"),
    [
        ("PINHOLE 48 48 70 70 24 24", "sparse/0/images.txt", "not a whole COLMAP model"),
        ("NEW_MODEL 48 48 70", "", "not a whole COLMAP model"),
        ("EQUIRECTANGULAR 48 48 48 48", "", "unsupported camera models: EQUIRECTANGULAR"),
        ("PINHOLE 48 48 0 70 24 24", "", "malformed cameras"),
        ("PINHOLE 64 48 70 70 24 24", "", "is 48 x 48, not 64 x 48"),
        ("PINHOLE 48 48 70 70 24 24", "images", "in a folder named images"),
    ],
)
def test_a_fault_of_a_colmap_model_gets_one_line(scene, capfd, model, removed, message):
    colmap_project(scene, model)
    if removed:
        (scene / removed).rename(scene / "elsewhere")
    assert nerf.main(["fit", str(scene), "--steps", "1", "-o", str(scene / "s.field")]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin"])
def test_a_binary_colmap_file_that_is_cut_short_is_refused(tmp_path, name):
    options = pycolmap.SyntheticDatasetOptions(num_rigs=2, num_frames_per_rig=3, num_points3D=9)
    pycolmap.synthesize_dataset(options).write_binary(tmp_path)
    (tmp_path / "images").mkdir()
    assert len(read_model(tmp_path)) == 6
    data = (tmp_path / name).read_bytes()
    for length in (0, len(data) // 2, len(data) - 1):
        (tmp_path / name).write_bytes(data[:length])
        with pytest.raises(TmnfError, match=f"cut short or damaged: {name}"):
            read_model(tmp_path)


def test_a_background_is_plain_if_the_edges_are_transparent_or_of_one_colour(scene):
    photos = find_photos(scene, 1, 1).training[:2]
    noise = np.random.default_rng(0).integers(0, 256, (48, 48, 4), np.uint8)
    kinds = [(noise, True), (noise[..., :3], False), (noise[..., :3] // 64 + 100, True)]
    for pixels, is_plain in kinds:
        for photo in photos:
            Image.fromarray(pixels).save(photo.path)
        assert find_background(photos, 1, Workers())[1] == is_plain
