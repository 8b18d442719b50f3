"""What commit 00fdba0 stored, from synthetic rooms, must keep opening in every later release."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.corrections import edit, saved
from typer.testing import CliRunner

from pipeline.api import correct, query, segment
from pipeline.cli import app
from pipeline.datasets.scans.ply import read_ply
from pipeline.devices import choose_backend
from pipeline.inference.card import read_card
from pipeline.lifting.images import open_image
from pipeline.models.segmentor import Segmentor
from pipeline.planning.planner import Planner
from pipeline.records.labels import Truth
from pipeline.records.scans import Blocks, Normals, Points, Scan
from pipeline.records.views import Links, PatchMaps
from pipeline.scoring.scorer import Scorer
from pipeline.settings.config import load_config, read_config_files
from pipeline.store.artifacts import load, load_prediction, load_views, notes_if_whole
from pipeline.store.layout import HISTORY
from pipeline.store.tables import read_table
from pipeline.training.fine_tuning import StartingModel

MODELS = "small", "small_plus", "small_gacnet"
SAME_LABELS = 0.99  # of the vertices; the rest is left to rounding
# The labels were made in bf16. gacnet's graphs follow the rounding, so in fp32 that release too keeps only 96%.
SAME_IN_FP32 = {"small": SAME_LABELS, "small_plus": SAME_LABELS, "small_gacnet": 0.955}

each_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture
def released(real_data, tmp_path):
    """A copy, as a query rewrites its result's page and the store deletes what it finds damaged."""
    source = real_data.parent / "released" / "format-1"
    if not source.is_dir():
        pytest.skip(f"needs what the first release stored, in {source}")
    copy = shutil.copytree(source, tmp_path / "released")
    for path in copy, *copy.rglob("*"):
        path.chmod(0o700)  # the source is read-only
    return copy


def artifact(released, kind):
    (path,) = (released / "cache" / kind).iterdir()
    return path


def runs_on_record(released):
    """By experiment."""
    records = (json.loads(path.read_text()) for path in sorted((released / "runs").iterdir()))
    return {record["experiment"]: record for record in records}


@each_model
def test_a_model_gives_the_labels_that_it_gave(released, name, tmp_path):
    is_as_made = choose_backend("cpu").dtype == torch.bfloat16
    least = SAME_LABELS if is_as_made else SAME_IN_FP32[name]
    folder = released / "models" / name
    result = segment(released / "room.ply", model=folder, out=tmp_path / "out", searchable=False, device="cpu")
    assert (result.label == np.load(released / "labels.npz")[name]).mean() >= least
    assert result.classes == json.loads((folder / "model.json").read_text())["labels"]["names"]


@each_model
def test_a_model_can_be_fine_tuned_under_other_classes(released, name):
    folder = released / "models" / name
    card = read_card(folder)
    labels = replace(card.labels, names=["piano", "floor", "wall"], ids=[0, 1, 2], has_objects=[True, False, False])
    network = Segmentor(card.experiment.backbone, card.experiment.instance_method, len(labels.names), card.map_channels)
    StartingModel(folder).copy_into(network, labels)

    # By value, as the weights' names are free to change.
    stored = list(load_file(folder / "weights.safetensors").values())
    known_rows = [card.labels.names.index("floor"), card.labels.names.index("wall")]
    stored_rows = [values[known_rows] for values in stored if values.shape[:1] == (len(card.labels.names),)]
    for key, values in network.named_parameters():
        is_adopted = any(torch.equal(values, each) for each in stored)
        has_known_rows = values.ndim and any(torch.equal(values[1:], each) for each in stored_rows)
        assert is_adopted or has_known_rows, key


@each_model
def test_a_models_history_ends_at_its_last_step(released, name):
    history, _ = read_table(released / "models" / name / HISTORY)
    assert history["step"].to_numpy().max() == read_card(released / "models" / name).training["steps"]


def test_a_result_still_answers_a_query(released):
    best_chair = np.genfromtxt(released / "result" / "objects.csv", delimiter=",", names=True)[0]
    found = query(released / "result", "a chair")[0]
    assert found.object.name == "chair"
    assert found.box.centre == pytest.approx([best_chair[axis] for axis in "xyz"], abs=0.1)
    assert (released / "result" / "report.html").is_file()


def test_a_result_can_be_corrected(released):
    before = read_ply(released / "result/labelled.ply")
    is_meant = before.properties["instance"] == 1
    path = saved(released / "corrections.json", edit("name", before.xyz[is_meant][:1].tolist(), "throne"))
    for _ in range(2):
        result = correct(released / "result", path, spread=False).result
        assert np.array_equal(result.label, np.where(is_meant, len(result.classes) - 1, before.properties["label"]))


def test_each_kind_of_artifact_loads_and_fits_the_others(released):
    assert all(notes_if_whole(path) is not None for path in released.glob("cache/*/*"))
    scan = load(artifact(released, "scan"), Scan)
    points = load(artifact(released, "points"), Points)
    assert scan.faces.max() == len(scan.xyz) - 1
    assert np.array_equal(points.xyz[points.nearest], scan.xyz)

    normals = load(artifact(released, "normals"), Normals).direction
    assert np.linalg.norm(normals, axis=1) == pytest.approx(np.ones(len(points.xyz)), abs=0.01)

    blocks = load(artifact(released, "blocks"), Blocks)
    assert np.array_equal(np.sort(blocks.members[blocks.core]), np.arange(len(points.xyz)))

    views = load_views(artifact(released, "views"))
    for view in views:
        assert open_image(view.image).size == (view.color_camera.width, view.color_camera.height)
        assert view.depth.shape == (view.depth_camera.height, view.depth_camera.width)

    links = load(artifact(released, "links"), Links)  # of another sampling than these points
    assert (links.count > 0).mean() == pytest.approx(notes_if_whole(artifact(released, "links"))["coverage"])
    assert links.count.sum() == len(links.view) == len(links.uv)
    assert links.view.max() + 1 == len(views) == len(load(artifact(released, "maps"), PatchMaps).features)


def test_the_stored_prediction_gets_the_scores_of_its_run(released):
    scorer = Scorer(read_card(released / "models" / "small_gacnet").labels)
    scorer.add(load(artifact(released, "truth"), Truth), load_prediction(artifact(released, "predictions")))
    recorded = runs_on_record(released)["small_gacnet"]["scores"]
    assert scorer.scores()["semantic"]["iou"] == pytest.approx(recorded["semantic"]["iou"])
    assert scorer.scores()["instance"] == pytest.approx(recorded["instance"])


def test_the_stored_table_of_scores_is_that_of_its_run(released):
    table, totals = read_table(artifact(released, "scores"))
    recorded = runs_on_record(released)["small_plus"]["scores"]
    assert {row["name"]: row["iou"] for row in table.to_pylist()} == recorded["semantic"]["iou"]
    assert totals["instance"] == recorded["instance"]


def test_runs_are_listed_and_compared(released, monkeypatch):
    monkeypatch.chdir(released)
    records = runs_on_record(released).values()
    for ids in [], [record["id"] for record in records]:
        output = CliRunner().invoke(app, ["runs", *ids], catch_exceptions=False).stdout
        for record in records:
            assert record["id"] in output
            assert f"{record['scores']['semantic']['miou']:.3f}" in output


def test_the_config_still_means_what_the_runs_recorded(released):
    config = load_config(read_config_files([released / "config.yaml", released / "experiments.yaml"]))
    assert {"scannet200", "scannet200_plus", *MODELS} <= set(config.experiments)
    for record in runs_on_record(released).values():
        experiment = config.experiment(record["experiment"])
        recorded = record["settings"]
        assert experiment.model.name == recorded["model"]["name"]
        assert list(experiment.model.channels) == recorded["model"]["channels"]
        upgraded = {"mobilenetv3": "mobilenetv3-l"}  # by the `cpu` preset, as the changelog says
        assert experiment.encoder.name == upgraded.get(recorded["encoder"]["name"], recorded["encoder"]["name"])
        assert experiment.training.steps == recorded["training"]["steps"]
        assert experiment.voting.turns == recorded["voting"]["turns"]


@each_model
def test_a_run_on_record_is_planned_again_with_its_own_model(released, name, monkeypatch):
    monkeypatch.chdir(released)
    record = runs_on_record(released)[name]
    shutil.copytree(released / "models" / name, released / "cache" / record["model"])
    planner = Planner(read_config_files([released / "config.yaml", released / "experiments.yaml"]))
    planner.report(f"run-{record['id']}")
    assert "train" not in planner.due
    grouping = planner.planned(*planner.due["predict"]).settings["grouping"]
    assert grouping == record["settings"]["grouping"] | {"method": "components" if "gacnet" in name else "offsets"}


def test_a_result_is_copied_aside_before_anything_is_written_beside_it(released):
    before = {path.name: path.read_bytes() for path in (released / "result").iterdir()}
    query(released / "result", "a table")
    assert {path.name: path.read_bytes() for path in (released / "result/earlier-result").iterdir()} == before
