"""The `rgbd` format, on synthetic frames and, where they are at hand, on real ones."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image
from support.files import matrix_text, write
from support.rgbd import BOX, CAMERA, CLASSES, COLOURS, FLOOR, held, shoot, write_image, write_rgbd

from pipeline.api import check
from pipeline.datasets.readers import open_dataset, recognise_format
from pipeline.datasets.rgbd.levelling import find_up
from pipeline.errors import InputError
from pipeline.lifting.alignment import Aligner
from pipeline.lifting.visibility import seen_by
from pipeline.records.views import Camera
from pipeline.settings.datasets import DatasetSettings, FrameSettings, ScanSettings, SceneSettings

POSE = held(roll=4)
SHOT = shoot(POSE)
Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


@pytest.fixture
def root(tmp_path):
    write_rgbd(tmp_path / "frames", {"a": POSE, "b.1": held(yaw=-15)}, train=["a"], val=["b.1.png"])
    return tmp_path / "frames"


def read(root, scene="a", **settings):
    """The scan and its truth, once it is known that the frame lines up with the scan and sees all of it."""
    dataset = open_dataset(DatasetSettings("rgbd", str(root), **settings))
    scan = dataset.scan(scene)
    (frame,) = Aligner(scan, dataset.frames(scene), dataset.settings.of_scene(scene).frames).placed()
    assert len(seen_by(scan.xyz, frame.load(), 0.002)) == len(scan.xyz)
    return scan, dataset.truth(scene, dataset.label_set("classes"), len(scan.xyz))


def test_a_frame_with_hardly_any_depth_is_not_refused(root):
    depth = np.array(Image.open(root / "depth/a.png"))
    depth[: -len(depth) // 40] = 0
    write_image(root / "depth/a.png", depth)
    assert len(read(root)[0].xyz) == np.count_nonzero(depth)


def floor_unevenness(scan, truth):
    """Metres; infinite if the room is upside down."""
    floor = scan.xyz[truth.label == FLOOR - 1, 2]
    return np.ptp(floor) if floor.mean() < scan.xyz[:, 2].mean() else np.inf


def degrees_between(first, second):
    return np.degrees(np.arccos(min(1, first @ second)))


def test_the_scan_is_the_pixels_with_a_depth_row_by_row(root):
    scan, truth = read(root)
    has_depth = scan.finite.reshape(SHOT.depth.shape)
    assert has_depth[:, 3:].all() and not has_depth[:, :3].any()
    np.testing.assert_allclose(scan.xyz, SHOT.xyz[has_depth], atol=1e-3)
    np.testing.assert_array_equal(scan.rgb, COLOURS[SHOT.label[has_depth]])
    np.testing.assert_array_equal(truth.label + 1, SHOT.label[has_depth])
    assert not truth.instance.any()


@pytest.mark.parametrize("label_width", [96, 192, 384])
def test_colour_depth_and_label_may_differ_in_size(tmp_path, label_width):
    photo_camera = Camera(125, 125, 98, 70, 192, 144)
    write_rgbd(tmp_path, {"a": POSE}, photo_camera)
    label_camera = CAMERA if label_width == CAMERA.width else photo_camera.resized(label_width, label_width * 3 // 4)
    write_image(tmp_path / "label/a.png", shoot(POSE, label_camera).label)
    scan, truth = read(tmp_path)
    label = SHOT.label.ravel()[scan.finite]
    assert (truth.label + 1 == label).mean() > 0.99
    assert (scan.rgb == COLOURS[label]).mean() > 0.99


def test_a_pixel_that_the_photo_misses_has_no_label(tmp_path):
    write_rgbd(tmp_path, {"a": POSE}, Camera(140, 140, 47.5, 35.5, 96, 72))
    dataset = open_dataset(DatasetSettings("rgbd", str(tmp_path)))
    scan = dataset.scan("a")
    truth = dataset.truth("a", dataset.label_set("classes"), len(scan.xyz))
    row, column = np.divmod(np.flatnonzero(scan.finite)[truth.label >= 0], CAMERA.width)
    assert (row.min(), row.max(), column.min(), column.max()) == (18, 53, 24, 71)


def test_palette_and_16_bit_labels_give_their_numbers(root):
    palette = Image.fromarray(SHOT.label)
    palette.putpalette(COLOURS.ravel().tolist())
    palette.save(root / "label/a.png")
    np.testing.assert_array_equal(read(root)[1].label + 1, SHOT.label[:, 3:].ravel())

    write(root / "classes.txt", "\n".join(f"class {number}" for number in range(900)))
    write_image(root / "label/a.png", (SHOT.label - 1).astype(np.uint16) * 450)
    assert set(read(root)[1].label) == {-1, 449, 899}


def test_each_class_may_number_its_own_objects(root):
    number = np.where(SHOT.label == BOX, 1 + 300 * (SHOT.xyz[..., 0] > 0), SHOT.label == FLOOR)
    write_image(root / "instance/a.png", number.astype(np.uint16))
    truth = read(root)[1]
    assert set(zip(truth.label, truth.instance, strict=True)) == {(0, 0), (1, 1), (2, 2), (2, 3)}
    with pytest.raises(InputError, match=r"instance/b\.1\.png is missing"):
        read(root, "b.1")


@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("label/a.png", SHOT.label + 1, r"label/a\.png has the label 4, but classes\.txt names 3"),
        ("label/a.png", COLOURS[SHOT.label], r"label/a\.png has RGB colours"),
        ("label/a.png", SHOT.label.T, r"label/a\.png is 72x96"),
        ("label/a.png", None, r"label/a\.png is missing"),
        ("color/a.png", None, r"color/a\.jpg is missing"),
        ("color/a.jpg", COLOURS[SHOT.label], "have the same name"),
        ("depth/a.png", None, r"depth/a\.png is missing"),
        ("depth/a.png", SHOT.label, "not a 16-bit depth image"),
        ("depth/a.png", SHOT.millimetres * 0, "No pixel of the frame a"),
        ("intrinsics_depth.txt", None, "no intrinsics"),
    ],
)
def test_a_bad_file_is_named(root, name, pixels, message):
    if pixels is None:
        (root / name).unlink()
    else:
        write_image(root / name, pixels)
    with pytest.raises(InputError, match=message):
        read(root)


def test_a_linked_photo_must_lie_in_the_dataset_of_its_depth(root, tmp_path):
    subset = shutil.copytree(root, tmp_path / "subset", copy_function=os.symlink)
    np.testing.assert_array_equal(read(subset)[0].rgb, read(root)[0].rgb)
    (root / "color/a.png").rename(tmp_path / "private.png")
    (root / "color/a.png").symlink_to(tmp_path / "private.png")
    with pytest.raises(InputError, match="leads out of"):
        read(root)


def test_a_scenes_own_settings_say_how_its_pose_and_depth_are_stored(root):
    stored = Y_UP @ POSE * (1, -1, -1, 1)
    stored[:3, 3] *= 100
    write(root / "pose/a.txt", matrix_text(np.linalg.inv(stored)))
    write_image(root / "depth/a.png", SHOT.millimetres * 5)
    own = SceneSettings(ScanSettings("cm", "y"), FrameSettings("opengl-inverted", depth_scale=5000))
    scan, _ = read(root, scenes={"a": own})
    xyz = SHOT.xyz.reshape(-1, 3)
    np.testing.assert_allclose(scan.xyz, xyz, atol=1e-3)
    np.testing.assert_allclose(scan.xyz @ scan.axes.T + scan.origin, 100 * xyz @ Y_UP[:3, :3].T, atol=0.1)
    assert floor_unevenness(*read(root, "b.1", scenes={"a": own})) < 0.002


@pytest.mark.parametrize("poses", ["opencv", "opengl-inverted"])
def test_a_dataset_without_poses_is_set_upright(root, poses):
    shutil.rmtree(root / "pose")
    assert floor_unevenness(*read(root, frames=FrameSettings(poses))) < 0.03


@pytest.mark.parametrize("up", ["auto", "z"])
def test_a_lost_or_missing_pose_stops_nothing(root, up):
    write(root / "pose/a.txt", matrix_text(np.full((4, 4), -np.inf)))
    assert floor_unevenness(*read(root, scan=ScanSettings(up=up))) < 0.03
    (root / "pose/a.txt").unlink()
    assert floor_unevenness(*read(root, scan=ScanSettings(up=up))) < 0.03


@pytest.mark.parametrize("world", [Y_UP, np.linalg.inv(held(pitch=15, yaw=40))], ids=["y-up", "first camera"])
def test_poses_in_a_world_that_is_not_z_up_are_overruled(root, world, caplog):
    write(root / "pose/a.txt", matrix_text(world @ POSE))
    assert floor_unevenness(*read(root)) < 0.03
    assert "The pose of a is not z-up" in caplog.text


def test_a_camera_that_looks_straight_down_keeps_its_pose_or_its_named_axis(tmp_path):
    write_rgbd(tmp_path, {"a": held(pitch=90, eye=(0, 1.2, 1.5))})
    assert floor_unevenness(*read(tmp_path)) < 0.002
    shutil.rmtree(tmp_path / "pose")
    assert floor_unevenness(*read(tmp_path, scan=ScanSettings(up="-z"))) < 0.002


def test_up_is_found_in_noisy_depth_with_holes():
    rng = np.random.default_rng(0)
    camera = CAMERA.resized(256, 192)
    for _ in range(20):
        pose = held(pitch=rng.uniform(-10, 55), roll=rng.uniform(-20, 20), yaw=rng.uniform(-40, 40))
        depth = shoot(pose, camera).depth
        depth *= rng.normal(1, 0.002, depth.shape) * (rng.random(depth.shape) > 0.3)
        assert degrees_between(find_up(depth, camera), pose[2, :3]) < 2


@pytest.mark.parametrize("share", [0, 0.02, 1])
def test_a_frame_without_surfaces_is_taken_to_be_roughly_upright(share):
    rng = np.random.default_rng(0)
    depth = rng.uniform(1, 5, SHOT.depth.shape) * (rng.random(SHOT.depth.shape) < share)
    assert degrees_between(find_up(depth, CAMERA), [0, -1, 0]) < 45


def test_up_agrees_with_the_poses_of_real_frames(real_data):
    dataset = open_dataset(DatasetSettings("nyuv2", str(real_data / "nyu")))
    angles = []
    for scene in dataset.split("train").scenes[1::20]:
        view = dataset.view(scene)
        angles.append(degrees_between(find_up(view.depth, view.depth_camera), dataset.stored_pose(scene)[2, :3]))
    assert np.median(angles) < 1.5 and np.quantile(angles, 0.9) < 5


def test_check_knows_the_layout_and_tells_it_from_one_scans_frames(root, tmp_path):
    checked = check(root, out=tmp_path / "out")
    assert (checked.kind, checked.problems) == ("rgbd", [])
    assert [(scene.name, scene.agreement) for scene in checked.scenes] == [("a", {"a": 1}), ("b.1", {"b.1": 1})]
    assert list(checked.class_counts) == [*CLASSES, "(no label)"]

    for name in "classes.txt", "train.txt", "val.txt":
        (root / name).unlink()
    assert recognise_format(root) is None
