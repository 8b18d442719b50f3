"""A user's own scans, in millimetres, y-up and with holes: train, label another scan, and fine-tune."""

import json
import shutil

import numpy as np
import pytest
import torch
from pyarrow import parquet
from safetensors.torch import load_file
from support.browser import HOSTILE, opened, share_drawn, show
from support.files import write, write_frames, write_ply
from support.projects import FROM_TRAIN, TINY, Project
from support.rooms import Y_UP, generated_room

from pipeline.api import InputError, query, segment

GACNET = {"name": "gacnet", "rgb": "patches", "patch_size": 16, "channels": [16], "width": 16, "block_points": 128}
DATASETS = {name: {"format": "folder", "root": f"data/{name}"} for name in ("mine", "more")}
EXPERIMENTS = {
    "mine": TINY | {"dataset": "mine"},
    "graph": {
        **{"dataset": "mine", "preset": "cpu", "views": {"count": 4}, "model": GACNET, "sampling": {"spacing": 0.15}},
        "training": {"steps": 3, "batch_size": 2, "validations": 0, "patience": None},
    },
    "tuned": {"dataset": "more", "start_from": "results/mine/model", "training": {"steps": 2, "validations": 0}},
}


def write_dataset(root, classes):
    """One room in both splits, as a tiny model learns no more. Whatever is not named falls to the last class."""
    write(root / "classes.txt", "\n".join(classes))
    for name in "train/one", "val/two":
        room = generated_room(0)
        label, instance = np.zeros((2, len(room.scan.xyz)), np.int32)
        for number, (kind, members) in enumerate(room.objects):
            label[members] = classes.index(kind) if kind in classes else len(classes) - 1
            instance[members] = number * (kind not in ("wall", "floor"))
        xyz = np.float32(room.scan.xyz @ Y_UP.T * 1000)
        xyz[::500] = np.nan
        write_ply(root / f"{name}.ply", xyz, room.scan.rgb, room.scan.faces, label=label, instance=instance)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("own"))
    write_dataset(project.folder / "data/mine", ["wall", "floor", HOSTILE])
    write_dataset(project.folder / "data/more", ["table", "floor", "wall", "other"])
    project.configure(datasets=DATASETS, experiments=EXPERIMENTS)
    project.run("results/mine/metrics.json", "results/graph/metrics.json")
    return project


@pytest.mark.parametrize("name", ["mine", "graph"])
def test_a_model_folder_alone_gives_the_workflows_own_prediction(project, tmp_path, name):
    model = shutil.copytree(project.folder / f"results/{name}/model", tmp_path / "model")
    result = segment(project.folder / "data/mine/val/two.ply", model=model, searchable=False, out=tmp_path / "out")
    wanted = parquet.read_table(project.folder / f"results/{name}/predictions/two.parquet")
    assert result.classes == ["wall", "floor", HOSTILE] and (result.label[::500] == -1).all()
    assert (result.label == wanted["label"].to_numpy()).mean() > 0.999
    assert (result.instance == wanted["instance"].to_numpy()).mean() > 0.99
    with pytest.raises(InputError, match="--no-search"):
        query(tmp_path / "out", "floor")


def test_a_model_labels_a_colourless_cloud_from_its_frames_and_leaves_it_searchable(project, tmp_path):
    room = generated_room(0)
    write_frames(tmp_path / "frames", room.views)
    cloud = write_ply(tmp_path / "bare.ply", room.scan.xyz)
    result = segment(cloud, frames=tmp_path / "frames", model=project.folder / "results/mine", out=tmp_path / "out")
    assert (result.label[dict(room.objects)["floor"]] == 1).mean() > 0.7
    assert abs(query(tmp_path / "out", "the floor")[0].box.centre[2]) < 0.3


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda card: card["labels"]["names"].append("more"), "no longer fits its weights"),
        (lambda card: card["settings"]["model"].update(channels=[32, 32]), "no longer fits its weights"),
        (lambda card: card.update(format_version=2), "format version 2"),
    ],
    ids=["classes", "network", "version"],
)
def test_a_model_never_runs_under_other_classes_or_code_than_its_own(project, tmp_path, edit, message):
    """As in Pointcept/Pointcept#346."""
    model = shutil.copytree(project.folder / "results/mine/model", tmp_path / "model")
    card = json.loads((model / "model.json").read_text())
    edit(card)
    write(model / "model.json", card)
    with pytest.raises(InputError, match=message):
        segment(project.folder / "data/mine/val/two.ply", model=model, out=tmp_path / "out")


def test_a_kept_model_is_scored_only_with_its_own_voxels_and_classes(project):
    for changes, message in (
        ({"model": {"voxel_size": 0.05}}, "model.voxel_size"),
        ({"dataset": "more"}, "other classes"),
    ):
        again = {"dataset": "mine", "trained": "results/mine/model"} | changes
        project.configure(datasets=DATASETS, experiments=EXPERIMENTS | {"again": again})
        assert message in project.run("results/again/metrics.json", fails=True)


def test_the_report_shows_prediction_truth_and_errors_side_by_side(project):
    assert project.metrics("mine")["semantic"]["accuracy"] > 0.7
    with opened(project.folder / "results/mine/report.html") as page:
        assert [each.input_value() for each in page.locator(".layer").all()] == [
            "Predicted classes",
            "True classes",
            "Errors",
        ]
        (truth, names), (errors, verdicts) = show(page, "True classes", 1), show(page, "Errors", 2)
        assert (names, verdicts) == (["wall", "floor", HOSTILE], ["right", "wrong"])
        assert min(share_drawn(truth), share_drawn(errors)) > 0.08 and page.locator("b").count() == 0


def test_fine_tuning_keeps_the_models_settings_weights_and_known_classes(project):
    project.run("results/tuned/metrics.json")
    before, after = (
        load_file(project.folder / f"results/{name}/model/weights.safetensors") for name in ("mine", "tuned")
    )
    assert torch.allclose(after["backbone.stem.weight"], before["backbone.stem.weight"], atol=0.005)
    last = "semantic_head.layers.2.weight"
    assert torch.allclose(after[last][[2, 1]], before[last][:2], atol=0.005)
    metrics = project.metrics("tuned")
    assert (
        metrics["provenance"]["settings"]["encoder"]["name"] == "mobilenetv3"
        and metrics["semantic"]["iou"]["floor"] > 0.5
    )

    def retuned(**changes):
        project.configure(datasets=DATASETS, experiments=EXPERIMENTS | {"tuned": EXPERIMENTS["tuned"] | changes})
        return "results/tuned/metrics.json"

    assert "leads back to its own model" in project.run(retuned(start_from="./results/tuned/model/"), fails=True)
    assert project.due(retuned(start_from=metrics["provenance"]["run"])) == FROM_TRAIN
    assert "do not fit another encoder.name" in project.run(retuned(encoder={"name": "clip-b16"}), fails=True)
    assert "Train that model first" in project.run(retuned(start_from="results/none/model"), fails=True)
