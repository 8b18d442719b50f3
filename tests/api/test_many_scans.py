"""`segment` on a folder of scans, with real weights."""

import csv
import shutil

import numpy as np
import open3d
import pytest
from support.corrections import edit, saved
from support.exports import recorded, write_replica
from support.files import write, write_ply
from typer.testing import CliRunner

from pipeline.api import InputError, correct, export, query, segment
from pipeline.api.inventory import _task
from pipeline.api.likening import read_examples
from pipeline.cli import app
from pipeline.datasets.scans.ply import read_ply
from pipeline.datasets.synthetic.furniture import CLASSES
from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.lifting.catalogue import ENCODERS
from pipeline.lifting.encoders import Encoder
from pipeline.lifting.text import TextEncoder
from pipeline.store.fingerprints import Fingerprints

LABELS = "wall,floor,chair,table,cabinet"


def write_room(path, seed):
    scan = generate_room(seed, spacing=0.05)[0]
    return write_ply(path, scan.xyz, scan.rgb)


def times_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module", autouse=True)
def few_views():
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("pipeline.stages.select_views.MAX_VIEWS", 3)
        yield


@pytest.fixture(scope="module")
def flat(tmp_path_factory, few_views):
    """Two rooms with a damaged scan between them, and the command that labels them into a folder among them."""
    scans = tmp_path_factory.mktemp("flat")
    write_room(scans / "a.ply", 0)
    write(scans / "b.ply", "ply\nformat")
    write_room(scans / "c.1.ply", 1)
    arguments = ["segment", str(scans), "--labels", LABELS, "--out", str(scans / "out")]
    return scans, arguments, CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_bad_scan_stops_no_other_and_one_table_lists_all_objects(flat):
    scans, _, run = flat
    assert run.exit_code == 1 and "b.ply" in run.stderr
    own = [{"scan": name} | row for name in ("a", "c.1") for row in rows_of(scans / "out" / name / "objects.csv")]
    assert own and rows_of(scans / "out/objects.csv") == own


def test_a_second_run_does_nothing_even_after_a_query(flat):
    scans, arguments, _ = flat
    query(scans / "out/a", "floor")
    before = times_of(scans)
    assert CliRunner().invoke(app, arguments).stdout.count("done before") == 2
    assert times_of(scans) == before


def test_only_what_changed_is_done_again_and_nothing_is_loaded_again(flat, tmp_path, monkeypatch):
    scans = shutil.copytree(flat[0], tmp_path / "moved")
    for network in Encoder, TextEncoder:
        monkeypatch.delattr(network, "__init__")
    write_room(scans / "a.ply", 2)
    inventory = segment(scans, labels=LABELS, out=scans / "out")
    assert {name: entry.skipped for name, entry in inventory.scans.items()} == {"a": False, "c.1": True}
    assert list(inventory.failed) == ["b"]
    assert not segment([scans / "c.1.ply"], labels="floor,sofa", out=scans / "out").scans["c.1"].skipped


def test_a_correction_reaches_the_table_and_outlives_the_next_run(flat, tmp_path):
    scans = shutil.copytree(flat[0], tmp_path / "moved")
    floor = generate_room(0, spacing=0.05)[0].xyz[0].tolist()
    correct(scans / "out/a", saved(tmp_path / "corrections.json", edit("name", [floor], "-rug")), spread=False)
    own = [{"scan": name} | row for name in ("a", "c.1") for row in rows_of(scans / "out" / name / "objects.csv")]
    assert rows_of(scans / "out/objects.csv") == own and "'-rug" in {row["class"] for row in own}
    assert segment(scans, labels=LABELS, out=scans / "out").scans["a"].skipped
    assert rows_of(scans / "out/objects.csv") == own


def test_a_new_class_is_carried_to_another_scan_and_on_from_there(flat, tmp_path):
    scans = shutil.copytree(flat[0], tmp_path / "moved")
    scan, truth = generate_room(0, spacing=0.05)
    is_floor = truth.label == CLASSES.index("floor")
    middle = scan.xyz[is_floor][np.linalg.norm(scan.xyz[is_floor] - scan.xyz.mean(0), axis=1).argmin()]
    correct(scans / "out/a", saved(tmp_path / "corrections.json", edit("name", [middle.tolist()], "type B")))
    entry = segment([scans / "a.ply"], labels=LABELS, like=scans / "out", out=tmp_path / "new").scans["a"]
    is_new = read_ply(entry.folder / "labelled.ply").properties["label"] == len(LABELS.split(","))
    assert is_new[is_floor].mean() > 0.3 and is_new[~is_floor].mean() < 0.1
    assert [each.name for each in read_examples([entry.folder], ENCODERS["siglip2-b16"])] == ["type B"]


@pytest.mark.parametrize("name", ["room0_mesh.ply", "cam_params.json"])
def test_a_capture_is_due_again_when_a_file_outside_its_folder_changes(tmp_path, room, name):
    def stamp():
        return _task(tmp_path / "room0", tmp_path / "out", "", Fingerprints(tmp_path / "none")).stamp

    write_replica(tmp_path / "room0", recorded(room))
    before = stamp()
    assert stamp() == before
    write(tmp_path / name, (tmp_path / name).read_bytes() + b" ")
    assert stamp() != before


def test_a_querys_matches_and_the_rest_make_up_the_scan(flat, tmp_path):
    def points_of(without):
        path = export(flat[0] / "out/a", query="floor", without=without, to=tmp_path / "part.ply").path
        return np.asarray(open3d.io.read_point_cloud(str(path)).points)

    floor, rest = points_of(without=False), points_of(without=True)
    assert np.quantile(floor[:, 2], 0.9) < 0.1
    assert sorted(np.r_[floor, rest].tolist()) == sorted(generate_room(0, spacing=0.05)[0].xyz.tolist())


def test_scans_of_one_name_get_a_folder_each(tmp_path):
    names = "up/room.ply", "down/room.ply", "down/room.obj", "hall.ply", "hall.ply"
    failed = segment([tmp_path / name for name in names], labels=LABELS, out=tmp_path / "out").failed
    assert list(failed) == ["up-room", "down-room-ply", "down-room-obj", "hall"]


def test_slips_stop_all_scans_at_once(flat, tmp_path):
    write(tmp_path / "mine/objects.csv", "mine")
    for changes, message in [
        ({"frames": tmp_path}, "--frames is for one scan"),
        ({"scan": []}, "at least one"),
        ({"labels": None, "model": tmp_path / "gone"}, "model.json"),
        ({"out": tmp_path / "mine"}, "objects.csv would be overwritten"),
    ]:
        with pytest.raises(InputError, match=message):
            segment(**{"scan": [flat[0]], "labels": LABELS, "out": tmp_path / "out"} | changes)
    assert not (tmp_path / "out").exists()


def test_a_folder_with_one_scan_and_its_result_stays_one_scan(flat, tmp_path):
    shutil.copy(flat[0] / "a.ply", tmp_path)
    shutil.copytree(flat[0] / "out/a", tmp_path / "result")
    assert segment(tmp_path, labels=LABELS, out=tmp_path / "result").classes == LABELS.split(",")
