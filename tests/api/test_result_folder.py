"""What `segment`, `query` and `check` do to the files that they find, and what they leave in their own."""

import shutil
import zipfile
from dataclasses import replace

import open3d
import pytest
import trimesh
from support.files import write, write_frames, write_ply
from support.rooms import Y_UP, generated_room

from pipeline.api import InputError, check, query, segment
from pipeline.api.display import Display
from pipeline.report.privacy import without_folders


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A y-up room, so that there is a warning that names its file."""
    folder, room = tmp_path_factory.mktemp("result") / "Jo Doe's secret", generated_room(0)
    scan = write_ply(folder / "room.ply", room.scan.xyz @ Y_UP.T, room.scan.rgb)
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("pipeline.stages.select_views.MAX_VIEWS", 2)
        result = segment(scan, labels="wall,floor", out=folder / "out")
    return scan, result


@pytest.fixture
def again(first, tmp_path, monkeypatch):
    """Labels into a copy of the first result."""
    monkeypatch.setattr("pipeline.stages.select_views.MAX_VIEWS", 2)
    shutil.copytree(first[1].folder, tmp_path / "out")
    return lambda: segment(first[0], labels="floor,table,wall", out=tmp_path / "out")


def test_the_page_and_the_features_name_no_folder(first):
    scan, result = first
    assert str(scan) in result.warnings[0]
    with zipfile.ZipFile(result.folder / "features.zip") as features:
        texts = features.read("zarr.json").decode(), (result.folder / "report.html").read_text()
    assert all("room.ply is not z-up" in text and "secret" not in text for text in texts)


def test_geometry_in_memory_gets_the_labels_of_its_file(first, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.stages.select_views.MAX_VIEWS", 2)
    scan, result = first
    for cloud in open3d.io.read_point_cloud(str(scan)), trimesh.load(scan):
        assert (segment(cloud, labels="wall,floor", out=tmp_path).label == result.label).mean() > 0.99


def test_only_absolute_paths_are_cut():
    text = r"/home/jo/a.obj names C:\Users\jo\t.png and maps/u.png; see https://a.org/b/c, 1/2 of it"
    assert without_folders(text) == "a.obj names t.png and maps/u.png; see https://a.org/b/c, 1/2 of it"


def test_a_corrected_result_stops_a_rerun(again, tmp_path):
    corrected = tmp_path / "out/labelled.ply"
    write(corrected, corrected.read_bytes().replace(b"ply\n", b"ply\ncomment corrected\n", 1))
    before = contents(tmp_path / "out")
    with pytest.raises(InputError, match=r"labelled\.ply has been changed"):
        again()
    assert contents(tmp_path / "out") == before


def test_ctrl_c_leaves_the_earlier_result_whole(again, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = contents(tmp_path / "out")
    monkeypatch.setattr(Display, "write_page", interrupt)
    with pytest.raises(KeyboardInterrupt):
        again()
    assert contents(tmp_path / "out") == before and len(list((tmp_path / "out").iterdir())) == len(before)


def test_a_result_without_a_receipt_is_copied_aside_and_replaced(again, tmp_path):
    (tmp_path / "out/.segment.receipt").unlink()
    before = contents(tmp_path / "out")
    again()
    assert contents(tmp_path / "out/earlier-result") == before
    assert (tmp_path / "out/classes.txt").read_text() == "floor\ntable\nwall\n"


def test_a_query_answers_and_leaves_an_edited_page(again, tmp_path):
    page = write(tmp_path / "out/report.html", "mine")
    assert query(tmp_path / "out", "floor") and page.read_text() == "mine"


def test_a_strangers_features_zip_is_no_result(first, tmp_path):
    for name in "features.zip", "classes.txt":
        write(tmp_path / name, "mine")
    with pytest.raises(InputError, match="would be overwritten"):
        segment(first[0], labels="wall", out=tmp_path)
    with pytest.raises(InputError, match=r"Cannot read .*features\.zip"):
        query(tmp_path, "wall")
    assert contents(tmp_path) == {"features.zip": b"mine", "classes.txt": b"mine"}


def test_pictures_never_replace_a_strangers_files(tmp_path, room):
    scan = write_ply(tmp_path / "in/room.ply", room.scan.xyz, room.scan.rgb, room.scan.faces)
    write_frames(tmp_path / "in/frames", room.views)
    assert not any(check(scan, frames=tmp_path / "in/frames", out=tmp_path / "ours").problems for _ in range(2))

    for name in "room.jpg", "views.csv", "misaligned.jpg":
        write(tmp_path / name, "mine")
    (problem,) = check(scan, frames=tmp_path / "in/frames", out=tmp_path).problems
    assert "room.jpg" in problem and "--out" in problem
    write_frames(tmp_path / "in/frames", [replace(view, pose=view.pose * (1, -1, -1, 1)) for view in room.views])
    with pytest.raises(InputError, match="to opengl"):
        segment(scan, frames=tmp_path / "in/frames", labels="wall", out=tmp_path)
    assert set(contents(tmp_path).values()) == {b"mine"}
