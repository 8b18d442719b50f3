import json
import zipfile

import numpy as np
import pytest
from support.files import write
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.datasets.label_sets import TABLES, benchmark_labels
from pipeline.errors import InputError
from pipeline.records.labels import Truth
from pipeline.records.predictions import Prediction
from pipeline.scoring.benchmark_files import check_archive, score_files
from pipeline.scoring.submission import submission_files, truth_files


def score(folder, benchmark, task, *more):
    folders = "--truth", folder / "truth", "--pred", folder / "pred"
    arguments = "score", "--benchmark", benchmark, "--task", task, *folders, *more
    result = CliRunner().invoke(app, list(map(str, arguments)))
    return json.loads(result.stdout) if result.exit_code == 0 else result.stderr


def lines(values):
    return "".join(f"{value}\n" for value in values)


def every_class(labels):
    """One object of 100 vertices in each class, then one of 99."""
    classes = np.append(np.arange(len(labels.names)), 3).astype(np.int32)
    label, instance = classes.repeat(100)[:-1], np.arange(1, len(classes) + 1).repeat(100)[:-1]
    return Prediction(
        np.stack([label] * 3, 1), np.ones(len(label)), instance, classes, np.linspace(1, 0.1, len(classes))
    )


@pytest.mark.parametrize("task", ["semantic", "instance"])
@pytest.mark.parametrize("benchmark", TABLES)
def test_every_class_survives_a_submission(tmp_path, benchmark, task):
    labels = benchmark_labels(benchmark)
    prediction = every_class(labels)
    ids = np.array(labels.ids)[prediction.label]
    write(tmp_path / "truth/a.txt", lines(ids if task == "semantic" else ids * 1000 + prediction.instance))
    files = dict(submission_files("a", prediction, labels, task))
    for name, content in files.items():
        write(tmp_path / "pred" / name, content)
    assert score(tmp_path, benchmark, task)["miou" if task == "semantic" else "ap"] == 1
    assert len(files) == (1 if task == "semantic" else 1 + len(labels.names))


@pytest.mark.parametrize(("benchmark", "line"), [("scannet", b"5"), ("scannet200", b"2"), ("scannetpp", b"9,9,9")])
def test_a_chair_is_submitted_under_its_benchmarks_id(benchmark, line):
    labels = benchmark_labels(benchmark)
    content = dict(submission_files("a", every_class(labels), labels, "semantic"))["a.txt"]
    assert content.split()[100 * labels.names.index("chair")] == line


def test_run_lengths_count_from_one():
    instance = np.array([0, *[1] * 99, 0, 0, 1])
    prediction = Prediction(np.zeros((103, 3), int), np.ones(103), instance, np.array([9]), np.array([0.5]))
    files = dict(submission_files("a", prediction, benchmark_labels("scannetpp"), "instance"))
    assert files["a.txt"] == b"predicted_masks/a_000.json 9 0.5\n"
    assert json.loads(files["predicted_masks/a_000.json"]) == {"length": 103, "counts": "2 99 103 1"}


def test_a_missing_scene_fails_by_name_unless_a_partial_score_is_asked_for(tmp_path):
    for name in "truth/a", "truth/b", "truth/hallway_6", "pred/a", "pred/b":
        write(tmp_path / f"{name}.txt", lines([1, 2]))
    assert "no prediction for hallway_6" in score(tmp_path, "s3dis", "semantic")
    assert score(tmp_path, "s3dis", "semantic", "--partial")["partial"] == "2 of 3 scenes"


@pytest.mark.parametrize("text", ["1\n1\n5\n13\n", "\ufeff1\r\n1\r\n5\r\n13\r\n\r\n", " 1.0\n1.0 \n5.000e+00\n13"])
def test_unlisted_truth_is_skipped_and_an_unlisted_prediction_is_only_a_miss(tmp_path, text):
    write(tmp_path / "truth/a.txt", lines([1, 0, 5, 5]))
    write(tmp_path / "pred/a.txt", text)
    found = score(tmp_path, "scannet", "semantic")
    assert (found["iou"]["wall"], found["iou"]["chair"], found["iou"]["bed"], found["miou"]) == (1, 0.5, None, 0.75)


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("semantic", "1\n", "covers 1 vertices"),
        ("semantic", "1\n1.5\n", "whole numbers"),
        ("semantic", "1 2\n1 2\n", "one class id"),
        ("instance", "../truth/a.txt 5 0.5\n", "inside the folder"),
        ("instance", "masks/gone.txt 5 0.5\n", "gone.txt"),
        ("instance", "masks/a.txt 5\n", "line 1 of"),
    ],
)
def test_a_bad_prediction_is_named(tmp_path, task, text, message):
    write(tmp_path / "truth/a.txt", lines([1, 1]))
    write(tmp_path / "pred/a.txt", text)
    assert message in score(tmp_path, "scannet", task)


def test_scannetpp_leaves_out_its_masked_vertices(tmp_path):
    write(tmp_path / "truth/a.txt", "3,9,-100\n3,-100,-100\n")
    write(tmp_path / "pred/a.txt", "9\n9\n")
    write(tmp_path / "root/data/a/scans/mesh_aligned_0.05_mask.txt", "1\n")
    assert score(tmp_path, "scannetpp", "semantic")["miou"] == 0.25
    assert score(tmp_path, "scannetpp", "semantic", "--data", tmp_path / "root")["miou"] == 1


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in dict(files).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("benchmark", TABLES)
def test_exact_masks_score_one_against_their_exported_truth(tmp_path, benchmark):
    labels = benchmark_labels(benchmark)
    prediction = every_class(labels)
    truth = zipped(
        tmp_path / "t.zip", truth_files("a", Truth(prediction.label, 5000 * prediction.instance), labels, "instance")
    )
    masks = zipped(tmp_path / "p.zip", submission_files("a", prediction, labels, "instance"))
    assert score_files(labels, "instance", truth, masks)["ap"] == 1


@pytest.mark.parametrize(
    ("task", "files", "message"),
    [
        ("semantic", {"a.txt": "1\n5\n"}, "does not match its split in b"),
        ("semantic", {"in/a.txt": "1\n5\n", "in/b.txt": "1\n5\n"}, "no folder between"),
        ("semantic", {"a.txt": "1\n5\n", "b.txt": "1\n"}, "covers 1 vertices"),
        ("semantic", {"a.txt": "1\n5\n", "b.txt": "1\n13\n"}, "b.txt has a class id"),
        ("instance", {"a.txt": "", "b.txt": "m/0.txt 1 0.5\n", "m/0.txt": "1\n1\n"}, "b.txt has a class id"),
        ("instance", {"a.txt": "", "b.txt": "m/0.txt 5 0.5\n", "m/0.txt": "1\n"}, "covers 1 vertices"),
        ("instance", {"a.txt": "", "b.txt": "m/0.txt 5 0.5\n"}, "Cannot read"),
    ],
)
def test_an_archive_that_a_server_would_refuse_is_caught(tmp_path, task, files, message):
    with pytest.raises(InputError, match=message):
        check_archive(zipped(tmp_path / "p.zip", files), benchmark_labels("scannet"), task, {"a": 2, "b": 2})
