"""The `nyuv2` format, on a synthetic file in the layout of the official one."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
from support.files import write
from support.rgbd import BOX, COLOURS, held, shoot, write_nyu_file, write_rgbd

from pipeline.datasets.readers import open_dataset, recognise_format
from pipeline.errors import InputError
from pipeline.lifting.alignment import Aligner
from pipeline.planning.source import Source
from pipeline.records.views import Camera
from pipeline.settings.datasets import DatasetSettings, FrameSettings
from pipeline.store.fingerprints import Fingerprints

KINECT = Camera(518.858, 519.470, 325.582, 253.736, 640, 480)
POSE = held(roll=-3)
WALL, FLOOR, BOOK, BOTTLE = 21, 11, 1, 2  # among the 894 classes; the last two are both `otherprop`


@pytest.fixture(scope="module")
def shot():
    return shoot(POSE, KINECT)


@pytest.fixture(scope="module")
def root(tmp_path_factory, shot):
    """The box is two books and a bottle. The top 60 rows have no label."""
    x = shot.xyz[..., 0]
    labels = np.array([0, WALL, FLOOR, BOOK])[shot.label]
    labels[(shot.label == BOX) & (x > 0.2)] = BOTTLE
    labels[:60] = 0
    instances = np.where((labels == BOOK) & (x < 0), 2, labels > 0)
    frame = {"images": COLOURS[shot.label], "depths": shot.depth, "labels": labels, "instances": instances}
    return write_nyu_file(tmp_path_factory.mktemp("nyu"), {3: frame}).parent


def reader(root):
    return open_dataset(DatasetSettings("nyuv2", str(root)))


def test_a_frame_is_cropped_and_upright_and_lines_up(root, shot):
    dataset = reader(root)
    scan = dataset.scan("0003")
    kept = scan.finite.reshape(480, 640)
    assert kept[44:471, 40:601].all() and kept.sum() == 427 * 561
    np.testing.assert_allclose(scan.xyz @ scan.axes.T @ POSE[:3, :3].T + POSE[:3, 3], shot.xyz[kept], atol=1e-3)
    np.testing.assert_allclose(scan.xyz[:, 2], shot.xyz[kept][:, 2] - POSE[2, 3], atol=0.02)
    assert np.abs(scan.rgb - COLOURS[shot.label[kept]].astype(int)).mean() < 2
    doubted = [replace(frame, made_the_scan=False) for frame in dataset.frames("0003")]
    assert Aligner(scan, doubted, FrameSettings()).fit > 0.99


def test_objects_of_two_classes_that_merge_stay_apart(root):
    dataset = reader(root)
    labels = dataset.label_set("nyu40")
    truth = dataset.truth("0003", labels, 427 * 561)
    assert (truth.label < 0).sum() == (truth.instance == 0).sum() == (60 - 44) * 561
    objects = np.unique(np.stack([truth.label, truth.instance], 1)[truth.label >= 0], axis=0)
    assert [labels.names[label] for label, _ in objects] == ["wall", "floor", *3 * ["otherprop"]]
    assert sorted(objects[:, 1]) == [1, 2, 3, 4, 5]


def test_the_standard_split_and_classes(root):
    dataset = reader(root)
    train, val, test = map(dataset.split, ("train", "val", "test"))
    assert (len(train.scenes), len(val.scenes), test.scenes) == (795, 654, [])
    assert sorted(map(int, train.scenes + val.scenes)) == list(range(1, 1450))
    assert train.official and val.official and val.scenes[:3] == ["0001", "0002", "0009"]
    labels = dataset.label_set("nyu40")
    assert labels.ids == list(range(1, 41)) and sum(labels.has_objects) == 37
    assert [labels.names[nyu40id - 1] for nyu40id in (1, 5, 22, 40)] == ["wall", "chair", "ceiling", "otherprop"]


def test_the_file_is_fingerprinted_once_for_all_scenes(root, tmp_path, monkeypatch):
    read = []
    file_digest = hashlib.file_digest
    monkeypatch.setattr("pipeline.store.fingerprints.WHOLE_BYTES", 0)  # as the real file is over that limit
    monkeypatch.setattr(hashlib, "file_digest", lambda file, kind: read.append(file.name) or file_digest(file, kind))
    source = Source("nyuv2", DatasetSettings("nyuv2", str(root)), Fingerprints(tmp_path / "memory.json"))
    for scene in source.split("val").scenes:
        for part in "scan", "truth", "frames":
            source.raw(scene, part)
    assert read == [str(root / "nyu_depth_v2_labeled.mat")]


def test_a_list_may_give_bare_numbers_but_only_those_of_frames(tmp_path):
    write_nyu_file(tmp_path, {})
    write(tmp_path / "train.txt", "3\n0017\n")
    assert reader(tmp_path).split("train").scenes == ["0003", "0017"]
    for scene in "0000", "1450", "kitchen":
        with pytest.raises(InputError, match=f"frames 1 to 1449, and no {scene}"):
            reader(tmp_path).scan(scene)


def test_a_missing_or_cut_download_is_named(root, tmp_path):
    write(tmp_path / "splits.mat", "")
    with pytest.raises(InputError, match=r"nyu_depth_v2_labeled\.mat is missing"):
        reader(tmp_path).require_root()
    write(tmp_path / "nyu_depth_v2_labeled.mat", (root / "nyu_depth_v2_labeled.mat").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"Cannot read .*nyu_depth_v2_labeled\.mat.*Download"):
        reader(tmp_path).scan("0003")


def test_the_root_may_hold_either_layout(root, tmp_path):
    write_rgbd(tmp_path, {"0003": POSE}, train=["0003"])
    assert (recognise_format(root), recognise_format(tmp_path)) == ("nyuv2", "rgbd")
    as_rgbd = open_dataset(DatasetSettings("rgbd", str(tmp_path)))
    np.testing.assert_array_equal(reader(tmp_path).scan("0003").xyz, as_rgbd.scan("0003").xyz)
