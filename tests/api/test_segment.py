"""Labelling by words with real weights. One command on one's own scan, as JonasSchult/Mask3D#47 asks."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from support.files import write, write_frames, write_ply
from support.rooms import Y_UP
from typer.testing import CliRunner

from benchmarks.words import mean_iou
from pipeline.api import InputError, query, segment
from pipeline.cli import app
from pipeline.datasets.scans.ply import read_ply
from pipeline.datasets.synthetic.furniture import CLASSES
from pipeline.datasets.synthetic.rooms import generate_room, walk_through
from pipeline.geometry.neighbours import tree_of
from pipeline.lifting.encoders import Encoder
from pipeline.lifting.images import open_image, to_jpeg
from pipeline.records.views import Camera


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def kitchen(real_data, tmp_path_factory):
    folder, out = real_data / "kitchen-capture", tmp_path_factory.mktemp("kitchen")
    result = segment(folder / "mesh.ply", frames=folder / "frames", labels=str(folder / "classes.txt"), out=out)
    return result, np.loadtxt(folder / "labels.txt", int), read_ply(folder / "mesh.ply").xyz


@pytest.fixture(scope="module")
def furnished():
    scan, truth = generate_room(7, spacing=0.05)
    return scan, truth, [frame.load() for frame in walk_through(scan, 8)]


@pytest.fixture
def few_views(monkeypatch):
    """For the tests of everything but accuracy."""
    monkeypatch.setattr("pipeline.stages.select_views.MAX_VIEWS", 6)


def test_the_kitchen_is_labelled_and_every_object_lies_in_its_box(kitchen):
    result, truth, xyz = kitchen
    assert mean_iou(result.label, truth) >= 0.6
    assert result.summary.counts["table"] == result.summary.counts["tv"] == 1
    rows = list(csv.DictReader((result.folder / "objects.csv").read_text().splitlines()))
    assert {"chair", "table", "tv"} <= {row["class"] for row in rows} and "wall" not in {row["class"] for row in rows}
    for row in rows:
        centre, size, turn = (
            [float(row[key]) for key in keys.split()] for keys in ("x y z", "length width height", "qx qy qz qw")
        )
        members = result.instance == int(row["instance"])
        inside = Rotation.from_quat(turn).inv().apply(xyz[members] - centre)
        assert np.allclose([-inside.min(0), inside.max(0)], np.divide(size, 2), atol=1e-3)
        assert set(result.label[members]) == {result.classes.index(row["class"])}


def test_queries_find_the_kitchens_things_without_encoding_images(kitchen, monkeypatch):
    result, truth, xyz = kitchen
    monkeypatch.delattr(Encoder, "maps")
    assert query(result.folder, "a wooden chair")[0].object.name == "chair"
    assert np.linalg.norm(query(result.folder, "a television")[0].box.centre - xyz[truth == 7].mean(0)) < 0.3
    red = [each.object for each in query(result.folder, "a red cabinet")]  # the truth labels only the largest
    assert red[0].name == "kitchen cabinet"
    assert np.isin(result.instance[truth == 4], [each.number for each in red if each]).mean() > 0.8
    assert not query(result.folder, "a blue cabinet")
    chairs = [each.number for each in result.objects if each.name == "chair"]
    assert [each.object.number for each in query(result.folder, "Chairs")] == chairs
    assert command("query", result.folder, "a bathtub").stdout == 'Nothing matches "a bathtub".\n'
    assert json.loads(command("query", result.folder, "table", "--json").stdout)[0]["object"]["name"] == "table"


def test_new_words_encode_nothing_and_find_the_same_chairs_and_no_bathtub(real_data, kitchen, tmp_path, monkeypatch):
    folder, (first, truth, _) = real_data / "kitchen-capture", kitchen
    out = shutil.copytree(first.folder, tmp_path / "out")
    monkeypatch.delattr(Encoder, "maps")
    result = segment(folder / "mesh.ply", frames=folder / "frames", labels="chair,bathtub", out=out)
    label = result.label
    assert (label[truth == 2] == 0).mean() > 0.7 and not (label == 1).any() and (label[truth == 0] == -1).mean() > 0.98
    assert {each.points for each in first.objects if each.name == "chair"} <= {each.points for each in result.objects}


def test_a_bare_cloud_gets_the_same_labels_in_any_unit_frame_and_place(tmp_path, furnished, few_views):
    scan, truth, _ = furnished
    clean = segment(write_ply(tmp_path / "a.ply", scan.xyz, scan.rgb), labels=CLASSES, out=tmp_path / "a")
    assert (clean.label == truth.label).mean() > 0.5 and not clean.warnings
    assert read_ply(tmp_path / "a/labelled.ply").xyz.dtype == np.float32

    xyz = np.insert((scan.xyz.astype(float) @ Y_UP.T + (512_345.678, 300, -5_412_345.678)) * 1000, [0, 9, 9], np.nan, 0)
    odd = write_ply(tmp_path / "b.ply", xyz, np.insert(scan.rgb, [0, 9, 9], 0, 0))
    before = odd.read_bytes()
    run = command("segment", odd, "--labels", " , ".join(CLASSES), "--out", tmp_path / "b")
    assert run.exit_code == 0 and all(cause in run.stderr for cause in ("millimetres", "not z-up", "3 points"))
    written, finite = read_ply(tmp_path / "b/labelled.ply"), np.isfinite(xyz[:, 0])
    assert np.array_equal(written.xyz, xyz, equal_nan=True) and odd.read_bytes() == before
    assert (written.properties["label"][finite] == clean.label).mean() > 0.97
    assert [written.properties[name][~finite].tolist() for name in ("label", "instance")] == [[-1] * 3, [0] * 3]
    assert len(trimesh.load(tmp_path / "a/labelled.ply").vertices) == len(scan.xyz)


def test_a_scan_without_colour_is_labelled_by_shape_with_a_warning(tmp_path, furnished, few_views):
    scan, truth, _ = furnished
    result = segment(write_ply(tmp_path / "a.ply", scan.xyz), labels=["wall", "floor"], out=tmp_path / "out")
    assert "no colour" in result.warnings[0] and (result.label == truth.label)[truth.label < 2].mean() > 0.5


def test_frames_alone_are_fused_and_portrait_photos_are_turned_upright(tmp_path, furnished):
    scan, truth, views = furnished
    camera, roll = Camera(200.0, 200.0, 119.5, 159.5, 240, 320), np.eye(4)
    roll[:2, :2] = [[0, -1], [1, 0]]
    on_side = [
        replace(
            v,
            pose=v.pose @ roll,
            color_camera=camera,
            depth_camera=camera,
            depth=np.rot90(v.depth),
            image=to_jpeg(np.rot90(open_image(v.image))),
        )
        for v in views
    ]
    scores, accuracies = [], []
    for name, each in ("upright", views), ("on its side", on_side):
        write_frames(tmp_path / name, each)
        result = segment(frames=tmp_path / name, labels=CLASSES, out=tmp_path / "out")
        distance, nearest = tree_of(scan.xyz).query(read_ply(tmp_path / "out/labelled.ply").xyz)
        assert np.quantile(distance, 0.95) < 0.05
        scores.append(mean_iou(result.label, truth.label[nearest]))
        accuracies.append((result.label == truth.label[nearest]).mean())
    assert min(scores) > 0.5 and np.ptp(accuracies) < 0.05  # one object's name moves the mIoU by a tenth


def test_a_low_polygon_textured_mesh_is_labelled_on_its_surface(real_data, tmp_path, few_views):
    result = segment(real_data / "formats/trimesh/fuze.obj", labels="chair,bottle", out=tmp_path)
    surface = read_ply(tmp_path / "surface.ply").properties["label"]
    assert len(result.label) == 502 and len(surface) > 10_000 and (surface == 1).mean() > 0.8


def test_frames_that_do_not_line_up_stop_the_command_with_a_picture(tmp_path, furnished):
    scan, _, views = furnished
    write_frames(tmp_path / "frames", [replace(view, pose=view.pose * (1, -1, -1, 1)) for view in views])
    mesh = write_ply(tmp_path / "a.ply", scan.xyz, scan.rgb, scan.faces)
    run = command("segment", mesh, "--frames", tmp_path / "frames", "--labels", "wall", "--out", tmp_path / "out")
    assert run.exit_code == 1 and "to opengl" in run.stderr
    assert [path.name for path in (tmp_path / "out").glob("[!.]*")] == ["misaligned.jpg"]


def test_slips_are_named_and_nothing_is_overwritten(tmp_path):
    few = write_ply(tmp_path / "few.ply", np.eye(3))
    write(tmp_path / "mine/classes.txt", "mine\n")
    write(tmp_path / "old/features.zip", "")
    again = shutil.copy(few, tmp_path / "old/labelled.ply")
    for changes, message in [
        ({"labels": None}, "either --labels"),
        ({"model": "results/a/model"}, "either --labels"),
        ({"labels": "Chair, chair"}, "more than once"),
        ({"labels": " , "}, "0 classes"),
        ({"encoder": "dinov2-s"}, "reads no words"),
        ({"up": "top"}, "up is 'top'"),
        ({"scan": None}, "Name a scan"),
        ({"scan": tmp_path / "gone.ply"}, "no file"),
        ({"frames": tmp_path / "mine"}, "holds no frames"),
        ({"labels": None, "model": tmp_path}, "model.json"),
        ({"out": tmp_path / "mine"}, "classes.txt would be overwritten"),
        ({"scan": again, "out": tmp_path / "old"}, "labelled.ply would be overwritten"),
        ({}, "3 points and no faces"),
    ]:
        with pytest.raises(InputError, match=message):
            segment(**{"scan": few, "labels": "chair", "out": tmp_path / "out"} | changes)
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="has no features"):
        query(tmp_path / "mine", "chair")
