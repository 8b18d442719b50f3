"""`plus` through real Snakemake, to checked submissions for each benchmark."""

import json
import shutil
import zipfile
from dataclasses import replace

import pytest
from support.files import write_ply
from support.projects import FROM_PREDICT, FROM_TRAIN, TINY, Project, rules_in
from support.rooms import generated_room
from support.trees import write_scannet_scene, write_scannetpp_scene, write_splits

from pipeline import api
from pipeline.inference.weights import read_weights

TASKS = "semantic", "instance"
SCENES = {"train": ["scene0001_00", "scene0002_00"], "val": ["scene0003_00"], "test": ["scene0707_00", "scene0708_00"]}
TARGET = "results/mine/metrics.json"


def configure(project, base="scannet200_plus", **changes):
    project.configure(experiments={"mine": {**TINY, "extends": base, **changes}})


def archives(*kinds):
    return [f"results/mine/{kind}_{task}.zip" for kind in kinds for task in TASKS]


def require_same_scores(project, benchmark, *more):
    for task in TASKS:
        files = "--truth", f"results/mine/truth_{task}.zip", "--pred", f"results/mine/validation_{task}.zip"
        command = "score", "--benchmark", benchmark, "--task", task, *files, "--model", "results/mine/model", *more
        assert json.loads(project.command(*command)) == project.metrics("mine")[task]
    assert project.metrics("mine")["instance"]["ap25"] > 0 and 0 < project.metrics("mine")["semantic"]["miou"] < 1


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("plus"))
    root = project.folder / "data/scannet"
    for seed, scene in enumerate(SCENES["train"] + SCENES["val"]):
        write_scannet_scene(root, scene, generated_room(seed))
    write_scannet_scene(root, SCENES["test"][0], generated_room(1), held_out=True)
    write_scannet_scene(root, SCENES["test"][1], replace(generated_room(2), views=[]), held_out=True)
    write_splits(root, **SCENES)
    configure(project)
    project.output = project.run(TARGET, *archives("submission", "validation", "truth"))
    return project


def test_the_exported_validation_split_scores_as_in_the_metrics(project):
    require_same_scores(project, "scannet200")
    assert project.metrics("mine")["contaminated"] is False


def test_a_submission_has_every_test_scene_at_its_root(finished):
    assert all(words in finished.output for words in ("not scored", "MB unpacked", "not the official test list"))
    for task in TASKS:
        with zipfile.ZipFile(finished.folder / f"results/mine/submission_{task}.zip") as archive:
            assert [name for name in archive.namelist() if "/" not in name] == [f"{s}.txt" for s in SCENES["test"]]
            masks = [archive.read(name) for name in archive.namelist() if name.startswith("predicted_masks/")]
    assert masks and min(mask.count(b"1") for mask in masks) >= 100


def test_the_model_carries_its_voting_and_scores_to_a_users_scan(project, tmp_path):
    model, scan = project.folder / "results/mine/model", generated_room(2).scan
    assert read_weights(model, of_ranker=True) and project.metrics("mine")["provenance"]["test_time_augmentation"]
    write_ply(tmp_path / "room.ply", scan.xyz, scan.rgb, scan.faces)
    result = api.segment(tmp_path / "room.ply", model=model, out=tmp_path / "out", searchable=False)
    assert result.objects and not any("learned scores" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("changes", "due"),
    [
        ({"voting": {"turns": 2}}, FROM_PREDICT),
        ({"grouping": {"scores": "rule"}}, FROM_PREDICT),
        ({"grouping": {"nms_iou": 0.2}}, FROM_PREDICT),
        ({"grouping": {"radius": 6}}, FROM_PREDICT | {"fit_scores"}),
        ({"train_on": "train+val"}, FROM_TRAIN | {"fit_scores"}),
    ],
)
def test_only_what_changed_is_due(project, changes, due):
    configure(project, **changes)
    assert project.due(TARGET) == due


def test_cleaning_spares_what_a_waiting_job_needs(project):
    configure(project, views={"count": 3})
    project.due(TARGET)
    configure(project)
    plans = set(project.folder.glob("cache/jobs/*/*.json"))
    project.command("clean", "--delete", "--configfile", "mine.yaml")
    assert set(project.folder.glob("cache/jobs/*/*.json")) == plans


def test_a_cache_that_lost_its_models_takes_the_network_back_from_the_results(project):
    wanted = project.metrics("mine")["instance"]
    shutil.rmtree(project.folder / "cache/train")
    assert "Training crse" not in project.run(TARGET) and project.metrics("mine")["instance"] == wanted


def test_a_model_named_by_its_run_predicts_as_that_run_did(project):
    first = project.metrics("mine")
    project.configure(experiments={"again": {"extends": "scannet200", "trained": first["provenance"]["run"]}})
    project.run("results/again/metrics.json")
    assert [project.metrics("again")[task] for task in TASKS] == [first[task] for task in TASKS]


def test_training_on_val_marks_its_score_and_that_of_a_model_tuned_from_it(project):
    short = {"training": {"steps": 2, "validations": 0}, "grouping": {"scores": "rule"}}
    both = {**TINY, **short, "extends": "scannet200_plus", "train_on": "train+val"}
    project.configure(experiments={"both": both})
    assert "contaminated" in project.run("results/both/metrics.json")
    project.configure(experiments={"tuned": both | {"train_on": "train", "start_from": "results/both/model"}})
    project.run("results/tuned/metrics.json")
    assert [project.metrics(name)["provenance"]["training"]["scenes"] for name in ("both", "tuned")] == [3, 2]
    for name in "both", "tuned":
        assert project.metrics(name)["contaminated"] is True
        assert "are contaminated" in (project.folder / f"results/{name}/report.html").read_text()
    assert project.command("runs").count("(contaminated)") == 2


def test_scannetpp_gets_its_own_format_and_its_masks(tmp_path):
    project, root = Project(tmp_path), tmp_path / "data/scannetpp"
    for seed, scene in enumerate(["1234567e10", "00777c41d4"]):
        write_scannetpp_scene(root, scene, generated_room(0), mask=range(0, 9000 * seed, 7))
    test = write_scannetpp_scene(root, "0a5c013435", generated_room(1))
    for labels in test.glob("scans/segments*.json"):
        labels.unlink()
    write_splits(root, train=["1234567e10"], val=["00777c41d4"], test=["0a5c013435"])
    configure(project, "plus", dataset="scannetpp")
    assert "submit" in rules_in(project.run(TARGET, *archives("submission", "validation", "truth")))
    require_same_scores(project, "scannetpp", "--data", "data/scannetpp")
    with zipfile.ZipFile(tmp_path / "results/mine/submission_semantic.zip") as archive:
        lines = archive.read("0a5c013435.txt").splitlines()
    assert len(lines) == len(generated_room(1).scan.xyz) and {line.count(b",") for line in lines} == {2}
