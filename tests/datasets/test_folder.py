import numpy as np
import pytest
from support.files import image_file, write, write_frames, write_ply
from support.scan_files import QUARTERS, SQUARE_OBJ, Gltf, write_las, write_pcd
from support.trees import reader

from pipeline.datasets.readers import open_dataset, recognise_format
from pipeline.datasets.scans.ply import read_ply
from pipeline.errors import InputError
from pipeline.settings.datasets import DatasetSettings

XYZ = np.float32([[0, 0, 0], [1, 0, 0], [1, 0, 0], [0, 1, 0], [5, 5, 5]])  # a repeated and an unused vertex
RGB = np.uint8([[255, 0, 0], [0, 255, 0], [0, 0, 255], [9, 9, 9], [1, 2, 3]])
FACES = np.int32([[0, 2, 3], [0, 1, 3]])


def truth_of(root, classes="floor\nbox\nball\n", **properties):
    write(root / "classes.txt", classes)
    write_ply(root / "train/a b.ply", XYZ, RGB, **properties)
    dataset = reader("folder", root)
    truth = dataset.truth("a b", dataset.label_set("classes"), len(XYZ))
    return truth.label.tolist(), truth.instance.tolist()


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_mesh_keeps_every_vertex_in_order(tmp_path, encoding):
    path = write_ply(tmp_path / "a.ply", XYZ, RGB, FACES, encoding)
    scan = read_ply(path).as_stored()
    assert (scan.xyz == XYZ).all() and (scan.rgb == RGB).all() and (scan.faces == FACES).all()
    for kept in 0.75, 0.97:
        with pytest.raises(InputError, match=r"a\.ply"):
            read_ply(write(tmp_path / "cut/a.ply", path.read_bytes()[: int(kept * path.stat().st_size)]))


@pytest.mark.parametrize("rgb", [RGB.astype(np.uint16) * 257, RGB.astype(np.float32) / 255, RGB.astype(np.float32)])
def test_colours_may_have_any_range(tmp_path, rgb):
    assert (read_ply(write_ply(tmp_path / "a.ply", XYZ, rgb)).as_stored().rgb == RGB).all()


def test_georeferenced_coordinates_lose_nothing(tmp_path):
    far = XYZ * 0.001 + np.array([512_345.678, 5_412_345.678, 300])
    scan = read_ply(write_ply(tmp_path / "a.ply", far)).as_stored()
    assert np.abs(scan.xyz + scan.origin - far).max() < 1e-6


def test_labels_read_alike_from_plain_and_cloudcompare_files(tmp_path):
    wanted = [0, 1, 1, 2, -1], [0, 1, 1, 2, 0]
    assert truth_of(tmp_path, label=np.int32([0, 1, 1, 2, -7]), instance=np.int32([0, 1, 1, 1, 0])) == wanted
    floats = {"scalar_Label": np.float32([0, 1, 1, 2, np.nan]), "scalar_instance": np.float32([np.nan, 4, 4, 9, 0])}
    for encoding in "ascii", "binary_little_endian":
        assert truth_of(tmp_path, "\ufefffloor\r\nbox\r\nball\r\n\r\n", encoding=encoding, **floats) == wanted


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": np.int32([0, 1, 2, 3, 0])}, "label 3, but classes.txt names 3"),
        ({"label": np.float32([0, 0.5, 1, 1, 1])}, "whole numbers"),
        ({"quality": np.int32([0] * 5)}, "no vertex property `label`"),
        ({"classes": "floor\n\nbox\n"}, "Line 2 of"),
        ({"classes": "Box\nbox\n"}, "each class once"),
    ],
)
def test_unclear_labels_are_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        truth_of(tmp_path, **settings)


def test_frames_lie_beside_their_scan_and_names_are_unique(tmp_path, room):
    for name in "train/a.ply", "val/b.PLY":
        write_ply(tmp_path / name, XYZ)
    write_frames(tmp_path / "train/a", room.views)
    dataset = reader("folder", tmp_path)
    assert (len(dataset.frames("a")), dataset.files("b").frames, dataset.split("val").scenes) == (6, None, ["b"])
    write(tmp_path / "val/b/images/0.jpg", room.views[0].image)
    with pytest.raises(InputError, match=r"should hold the frames of b\.PLY"):
        dataset.files("b")
    write_ply(tmp_path / "val/a.ply", XYZ)
    with pytest.raises(InputError, match="same name"):
        reader("folder", tmp_path).split("val")


def test_real_tabletop_scans_load(real_data):
    dataset = reader("folder", real_data / "tabletop")
    assert [len(dataset.split(name).scenes) for name in ("train", "val")] == [45, 33]
    truth = dataset.truth("test00", dataset.label_set("classes"), len(dataset.scan("test00").xyz))
    assert set(truth.label[truth.instance > 0]) == {1}


def test_labels_are_read_from_every_format_that_can_hold_them(tmp_path):
    label = np.int32([0, 1, 1, 2, 0])
    write(tmp_path / "classes.txt", "floor\nbox\nball\n")
    write_ply(tmp_path / "train/a.ply", XYZ, label=label)
    write_pcd(tmp_path / "train/b.PCD", XYZ, label=label)
    write_las(tmp_path / "train/c.laz", XYZ, classification=label)
    write(tmp_path / "train/d.csv", "x,y,z,Label\n" + "".join(f"{x},{y},{z},{n}\n" for x, y, z, n in np.c_[XYZ, label]))
    dataset = reader("folder", tmp_path)
    assert dataset.split("train").scenes == list("abcd")
    for scene in "abcd":
        assert dataset.is_labelled(scene)
        assert (dataset.truth(scene, dataset.label_set("classes"), 5).label == label).all()
    assert len({dataset.parsers(scene, "scan")[0] for scene in "abcd"}) == 4
    write(tmp_path / "train.txt", "c.laz\nb\n")
    assert dataset.split("train").scenes == ["c", "b"]


def test_a_scan_without_labels_is_reported_in_train_and_serves_in_test(tmp_path):
    write(tmp_path / "classes.txt", "floor\n")
    write(tmp_path / "train/a.obj", SQUARE_OBJ)
    write(tmp_path / "test/b.obj", SQUARE_OBJ)
    write_las(tmp_path / "test/never classified.las", XYZ)
    dataset = reader("folder", tmp_path)
    with pytest.raises(InputError, match=r"a\.obj has no labels.*move it to test/"):
        dataset.truth(dataset.split("train").scenes[0], dataset.label_set("classes"), 4)
    assert [dataset.is_labelled(scene) for scene in dataset.split("test").scenes] == [False, False]
    assert len(dataset.scan("b").xyz) == 4


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("train/b.stl", r"holds b\.stl, which cannot be read"),
        ("train/b.ply.gz", r"holds b\.ply\.gz"),
        ("train/floor 2/b.ply", "the folders floor 2, which belong to no scan"),
        ("Train/b.ply", "Train is not read"),
    ],
)
def test_nothing_in_a_split_is_passed_over(tmp_path, name, message):
    write_ply(tmp_path / name, XYZ)
    assert recognise_format(tmp_path) == "folder"
    with pytest.raises(InputError, match=message):
        reader("folder", tmp_path).split("train")


def test_companions_and_notes_are_not_scans(tmp_path):
    for name in "README", "README.txt", "about.txt", "log.md", "a.mtl", "a.bin", "a.JPG", "textures/a.png", ".DS_Store":
        write(tmp_path / "test" / name, "Scanned on the 3rd.\n")
    write(tmp_path / "test/cloud.txt", "1 2 3\n4 5 6\n")
    assert recognise_format(tmp_path) == "folder"
    assert reader("folder", tmp_path).split("test").scenes == ["cloud"]


def test_the_photo_folders_of_a_nerf_scene_are_no_dataset(tmp_path):
    write(tmp_path / "train/r_0.png", image_file(QUARTERS, "PNG"))
    write(tmp_path / "transforms_train.json", {})
    assert recognise_format(tmp_path) is None


def test_a_scene_lists_the_companions_that_exist_and_its_textures_are_not_frames(tmp_path):
    folder = tmp_path / "test"

    def listed(scene):
        files = reader("folder", tmp_path).files(scene)
        assert files.frames is None
        return [path.relative_to(folder).as_posix() for path in files.scan]

    write(folder / "a.obj", f"{SQUARE_OBJ}mtllib a.mtl\n")
    assert listed("a") == ["a.obj"]
    write(folder / "a.mtl", "newmtl out\nmap_Kd ../private.png\nnewmtl wood\nmap_Kd a/wood.png\n")
    assert listed("a") == ["a.obj", "a.mtl"]
    write(folder / "a/wood.png", image_file(QUARTERS, "PNG"))
    write(folder / "a/wood normals.png", image_file(QUARTERS, "PNG"))
    assert listed("a") == ["a.obj", "a.mtl", "a/wood.png"]

    gltf = Gltf()
    gltf.add_square(gltf.textured("a/wood%20normals.png"))
    gltf.write(folder / "b.gltf")
    assert listed("b") == ["b.gltf", "b.bin", "a/wood normals.png"]
    ply = write_ply(folder / "c.ply", XYZ).read_bytes()
    write(folder / "c.ply", ply.replace(b"element vertex", b"comment TextureFile a/wood.png\nelement vertex"))
    assert listed("c") == ["c.ply", "a/wood.png"]
    write(folder / "damaged.ply", "pl")
    assert listed("damaged") == ["damaged.ply"]


def test_stray_points_are_left_out_of_a_scan_and_of_its_truth_alike(tmp_path, room):
    xyz = np.insert(room.scan.xyz, 7, np.random.default_rng(0).normal(0, 1000, (20, 3)), 0)
    write(tmp_path / "classes.txt", "low\nhigh\n")
    write_ply(tmp_path / "train/a.ply", xyz, label=np.int32(xyz[:, 2] > 1))
    dataset = open_dataset(DatasetSettings("folder", str(tmp_path)))
    scan = dataset.scan("a")
    truth = dataset.truth("a", dataset.label_set("classes"), len(scan.xyz))
    assert len(scan.xyz) == len(room.scan.xyz) and (truth.label == (scan.xyz[:, 2] > 1)).all()
