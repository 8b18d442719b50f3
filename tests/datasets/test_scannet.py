from dataclasses import replace

import numpy as np
import pytest
from support.files import write, write_frames, write_ply
from support.trees import reader, write_scannet_scene, write_splits

from pipeline.datasets.label_sets import TABLES, benchmark_labels
from pipeline.errors import InputError
from pipeline.lifting.projection import link_points
from pipeline.lifting.recorded import select_recorded
from pipeline.settings.preparation import ProjectionSettings, ViewSettings

SCENE = "scene0000_00"
OBJECTS = [("chair", [0, 1, 2]), ("floor", [2, 3]), ("rack", [4]), ("Refrigerator", [5]), ("stick", [6])]


def ids_and_instances(root, label_set):
    dataset = reader("scannet", root)
    labels = dataset.label_set(label_set)
    truth = dataset.truth(SCENE, labels, len(dataset.scan(SCENE).xyz))
    return [labels.ids[label] if label >= 0 else None for label in truth.label[:8]], truth.instance[:8].tolist()


@pytest.fixture
def folder(tmp_path, room):
    return write_scannet_scene(tmp_path, SCENE, replace(room, objects=OBJECTS))


def test_labels_come_from_the_json_by_number(tmp_path, folder, room, caplog):
    label = np.full(len(room.scan.xyz), 149, np.uint16)
    write_ply(folder / f"{SCENE}_vh_clean_2.labels.ply", room.scan.xyz, label=label)
    assert ids_and_instances(tmp_path, "scannet") == ([5, 5, 2, 2, 39, 24, None, None], [1, 1, 2, 2, 3, 4, 5, 0])
    assert ids_and_instances(tmp_path, "scannet200")[0] == [2, 2, 3, 3, 87, 27, None, None]
    assert "stick" in caplog.text


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\r\n", "\r\r\n"),
        lambda text: "\ufeff" + text.replace("\t", ";"),
        lambda text: "Labels\n\n" + text.replace("\t", ",").upper() + "\n,,,\n\n",
        lambda text: text.replace("\t\t", ""),
        lambda text: text.replace("\t5\t", "\t5.0\t"),
    ],
)
def test_the_label_table_may_be_saved_by_a_spreadsheet(tmp_path, folder, resave):
    table, wanted = tmp_path / "scannetv2-labels.combined.tsv", ids_and_instances(tmp_path, "scannet")
    write(table, resave(table.read_bytes().decode()))
    assert ids_and_instances(tmp_path, "scannet") == wanted


def test_objects_listed_twice_count_once(tmp_path, room):
    write_scannet_scene(tmp_path, SCENE, replace(room, objects=2 * OBJECTS[:2]))
    assert len(set(ids_and_instances(tmp_path, "scannet")[1]) - {0}) == 2


@pytest.mark.parametrize("suffix", ["_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json"])
def test_a_cut_file_is_named(tmp_path, folder, suffix):
    path = folder / f"{SCENE}{suffix}"
    write(path, path.read_bytes()[:-40])
    with pytest.raises(InputError, match=path.name):
        ids_and_instances(tmp_path, "scannet")


@pytest.mark.parametrize("place", [f"scans/{SCENE}", f"scannet_frames_25k/{SCENE}"])
def test_exported_frames_stand_in_for_the_recording(tmp_path, folder, room, place):
    (folder / f"{SCENE}.sens").unlink()
    assert reader("scannet", tmp_path).files(SCENE).frames is None
    write_frames(tmp_path / place, room.views, "25k")
    assert [frame.load().image for frame in reader("scannet", tmp_path).frames(SCENE)] == [v.image for v in room.views]


def test_only_the_frames_depend_on_the_reader_of_their_own_layout(tmp_path, folder, room):
    def parsers():
        return [reader("scannet", tmp_path).parsers(SCENE, part) for part in ("scan", "truth", "frames")]

    assert parsers() == [[], [], ["pipeline.datasets.captures.sens"]]
    (folder / f"{SCENE}.sens").unlink()
    write_frames(folder, room.views[:1])
    assert parsers() == [[], [], ["pipeline.datasets.captures.frame_folder"]]


def test_lists_in_the_root_win_over_the_official_ones(tmp_path):
    splits = [reader("scannet", tmp_path).split(name) for name in ("train", "val", "test")]
    assert [(len(split.scenes), split.official) for split in splits] == [(1201, True), (312, True), (100, True)]
    write(tmp_path / "val.txt", '\ufeff# mine\r\n"scene0011_00";\r\n\r\n scene0011_01 \r\n')
    assert vars(reader("scannet", tmp_path).split("val")) == {
        "name": "val",
        "scenes": ["scene0011_00", "scene0011_01"],
        "official": False,
    }
    write_splits(tmp_path, val=splits[1].scenes[::-1], train=["a", "a"], test=["../a"])
    assert reader("scannet", tmp_path).split("val").official
    for name, message in ("train", "more than once"), ("test", "not its path"):
        with pytest.raises(InputError, match=message):
            reader("scannet", tmp_path).split(name)


def test_the_label_sets_have_the_benchmarks_shapes():
    sets = {name: benchmark_labels(name) for name in TABLES}
    assert [(len(each.names), sum(each.has_objects)) for each in sets.values()] == [
        (20, 18),
        (200, 198),
        (100, 84),
        (13, 13),
    ]
    assert sets["scannet200"].has_objects[:3] == [False, True, False]
    assert [sets["scannet200"].groups.count(group) for group in ("head", "common", "tail")] == [66, 68, 66]


@pytest.mark.parametrize(("number", "skipped", "share"), [(0, 0, 0.944), (1, 2, 0.946), (3, 2, 0.953)])
def test_real_recordings_see_the_known_share_of_their_mesh(real_data, number, skipped, share):
    dataset, scene = reader("scannet", real_data / "kitchen-scannet"), f"scene9000_0{number}"
    scan = dataset.scan(scene)
    chosen = select_recorded(scan, dataset.frames(scene), ViewSettings())
    assert (len(chosen.views), chosen.skipped) == (32, skipped)
    assert (link_points(scan.xyz, chosen.views, ProjectionSettings()).count > 0).mean() == pytest.approx(
        share, abs=0.002
    )
