"""A ScanNet download, through real Snakemake and real CLIP weights. Each test gets its own copy of one finished run."""

import json
import os
import shutil
import time
from dataclasses import replace

import pytest
import yaml
from pyarrow import parquet
from support.files import write
from support.projects import FROM_PREDICT, FROM_TRAIN, PREPARATION, TINY, Project, kill, rules_in
from support.rooms import generated_room
from support.trees import write_scannet_scene, write_splits
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

TARGET = "results/mine/metrics.json"
TRAIN, VAL, TEST = ["scene0001_00", "scene0002_00"], ["scene0003_00"], ["scene0707_00"]
MINE = {**TINY, "extends": "scannet200", "encoder": {"name": "clip-b16"}}
EVERYTHING = {"fetch_weights"} | PREPARATION | FROM_TRAIN


def configure(project, compute=None, **changes):
    mine = MINE | {
        key: MINE.get(key, {}) | value if isinstance(value, dict) else value for key, value in changes.items()
    }
    project.configure(experiments={"mine": mine}, compute=compute or {})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("runs") / "José's scans")
    root = project.folder / "data/scannet"
    for seed, scene in enumerate(TRAIN + VAL):
        write_scannet_scene(root, scene, generated_room(seed))
    write_scannet_scene(root, TEST[0], replace(generated_room(2), views=[]), held_out=True)
    write_splits(root, train=TRAIN, val=VAL, test=TEST)
    configure(project)
    project.output = project.run(TARGET)
    return project


def test_the_run_learns_and_leaves_every_result(finished):
    metrics, results = finished.metrics("mine"), finished.folder / "results/mine"
    assert rules_in(finished.output) == EVERYTHING
    assert "expected to take" in finished.output and "classes have no training point" in finished.output
    assert metrics["split"] == {"name": "val", "scenes": 1, "official": False}
    assert metrics["semantic"]["accuracy"] > 0.6 and 0.3 < metrics["coverage"] < 1
    assert len(metrics["semantic"]["iou"]) == 200 and metrics["semantic"]["iou"]["piano"] is None
    assert list(metrics["instance"]) == ["ap", "ap50", "ap25", "ap50_head", "ap50_common", "ap50_tail"]
    assert metrics["provenance"]["settings"]["training"]["seed"] == 42
    assert set(metrics["provenance"]["stages"]) == EVERYTHING - {"fetch_weights", "report"}
    assert parquet.read_table(results / "per_class.parquet").num_rows == 200
    assert parquet.read_table(results / f"predictions/{VAL[0]}.parquet").num_rows == len(generated_room(2).scan.xyz)
    assert (results / "report.html").read_text().count("data:image/png") >= 2
    assert {path.parent.name for path in finished.folder.glob("logs/*/*.log")} == EVERYTHING
    assert len([path for path in finished.folder.rglob(f"*{VAL[0]}*") if "data" not in path.parts]) == 10
    (events,) = finished.folder.glob("logs/tensorboard/mine-*")
    assert {"loss/total", "loss/embedding", "validation/miou"} <= set(
        EventAccumulator(str(events)).Reload().Tags()["scalars"]
    )


def test_a_second_run_a_move_and_a_touch_do_nothing(finished, project):
    assert "Nothing to be done" in finished.run(TARGET)
    for path in (project.folder / "data").rglob("*"):
        os.utime(path)
    configure(project, compute={"micro_batch": 1, "precision": "fp32"})
    assert project.due(TARGET) == set()


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        ({"projection": {"depth_tolerance": 0.1}}, {"project"} | FROM_TRAIN),
        ({"grouping": {"radius": 3}}, FROM_PREDICT),
        ({"labels": "scannet"}, {"ingest_labels"} | FROM_TRAIN),
        ({"encoder": {"name": "mobilenetv3"}}, {"fetch_weights", "encode_views"} | FROM_TRAIN),
    ],
    ids=["projection", "grouping", "labels", "encoder"],
)
def test_a_setting_reruns_its_stage_onward_and_a_dry_run_changes_nothing(project, changes, rules):
    configure(project, **changes)
    assert project.due(TARGET) == rules
    configure(project)
    assert project.due(TARGET) == set()


def test_a_new_learning_rate_trains_again_and_the_old_model_stays(project):
    before, first = project.artifacts(), project.metrics("mine")
    configure(project, training={"learning_rate": 0.003})
    assert rules_in(project.run(TARGET)) == FROM_TRAIN
    assert project.artifacts() > before and project.metrics("mine")["semantic"] != first["semantic"]

    configure(project)
    shutil.rmtree(project.folder / ".snakemake")  # going back must not rest on Snakemake's own memory
    assert rules_in(project.run(TARGET)) == {"report"}
    assert project.metrics("mine")["semantic"] == first["semantic"]


def test_one_added_scene_computes_only_that_scene_even_after_a_damaged_first_try(project):
    root, before = project.folder / "data/scannet", project.artifacts()
    for scene in "scene0004_00", "scene0005_00":
        recording = write_scannet_scene(root, scene, generated_room(3)) / f"{scene}.sens"
    write(recording, recording.read_bytes()[:-999])
    write_splits(root, val=[*VAL, "scene0004_00", "scene0005_00"])
    output = project.run(TARGET, fails=True)
    assert "scene0005_00: Cannot read data/scannet/scans/scene0005_00/scene0005_00.sens" in output
    assert "Traceback" not in output and not list(project.folder.rglob("*.partial"))
    assert [name[:18] for name, _ in project.artifacts() - before if name.startswith("views")] == ["views/scene0004_00"]

    write_splits(root, val=[*VAL, "scene0004_00"])
    project.run(TARGET)
    assert project.metrics("mine")["split"]["scenes"] == 2
    assert all(
        "scene0004_00" in name or "scene0005_00" in name or "scores" in name for name, _ in project.artifacts() - before
    )


def test_an_edit_reruns_its_stage_onward_but_a_comment_does_not(project, tmp_path):
    package = project.reinstall(tmp_path / "reinstalled")
    for path in package.rglob("*.py"):
        path.write_text(f'"""Another docstring."""\n# A comment.\n{path.read_text()}')
    assert project.due(TARGET) == set()

    for module, rules in {
        "report/experiment.html": {"report"},
        "scoring/instance.py": {"evaluate", "report"},
        "instances/selection.py": FROM_PREDICT,
        "ops/cpu/attention.py": FROM_TRAIN,
        "lifting/projection.py": {"project"} | FROM_TRAIN,
        "geometry/normals.py": {"estimate_normals", "project"} | FROM_TRAIN,
    }.items():
        write(package / module, (package / module).read_text() + "\nEDITED = 1\n")
        assert project.due(TARGET) == rules, module


def test_a_lost_or_damaged_artifact_is_made_again_and_a_lost_cache_keeps_the_model(project):
    scores, before = project.metrics("mine")["semantic"], project.artifacts()
    next(project.folder.glob("cache/links/scene0001*")).unlink()
    damaged = next(project.folder.glob("cache/links/scene0002*"))
    write(damaged, damaged.read_bytes()[:5000] + bytes(100) + damaged.read_bytes()[5100:])
    shutil.rmtree(project.folder / "cache/train")
    assert "Training" not in project.run(TARGET)
    remade = project.artifacts() - before
    assert sorted(name.split("/")[0] for name, _ in remade) == ["links", "links", "scores"]
    assert project.metrics("mine")["semantic"] == scores


def test_a_killed_training_resumes_to_the_same_weights(project):
    weights = project.folder / "results/mine/model/weights.safetensors"
    wanted = weights.read_bytes()
    for folder in "cache/train", "results":
        shutil.rmtree(project.folder / folder)
    configure(project, compute={"checkpoint_seconds": 0})
    process = project.start(TARGET)
    while not list(project.folder.glob("cache/train/*/checkpoint.pt")) and process.poll() is None:
        time.sleep(0.01)
    kill(process)
    process.communicate()
    assert "Resuming at step" in project.run(TARGET)
    assert weights.read_bytes() == wanted


def test_bad_input_stops_at_once_with_a_short_message(project):
    def refusal(*targets):
        output = project.run(*targets, fails=True)
        assert "Traceback" not in output and not rules_in(output)
        return output

    assert "scannetpp/scannetpp. Put it at data/scannetpp" in (output := refusal("results/scannetpp/metrics.json"))
    assert "make demo" in output
    write_splits(project.folder / "data/scannet", val=[*VAL, "scene0099_00"])
    assert "lack files: scene0099_00" in refusal(TARGET)
    write_splits(project.folder / "data/scannet", val=TRAIN[:1])
    assert "splits of data/scannet share scene0001_00" in refusal(TARGET)
    configure(project, training={"learning_rte": 1})
    assert "experiments.mine.training.learning_rte is not a setting. Did you mean `learning_rate`?" in refusal()


def test_the_cache_can_move(project, tmp_path):
    shutil.move(project.folder / "cache", tmp_path / "scratch space")
    config = yaml.safe_load((project.folder / "mine.yaml").read_text())
    project.configure(**config, cache=str(tmp_path / "scratch space"))
    assert rules_in(project.run(TARGET)) == {"report"}
    assert json.loads((project.folder / "results/mine/model/model.json").read_text())["format_version"] == 1
