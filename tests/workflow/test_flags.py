"""Snakemake's own flags mean what its users expect, and keys are as narrow as the truth."""

import json
import re
from importlib import import_module

import pytest
from support.files import write
from support.own_folder import TARGET, configure
from support.projects import FROM_PREDICT, FROM_TRAIN, rules_in

from pipeline.inference.card import read_card
from pipeline.lifting.catalogue import encoder_named
from pipeline.planning.code import modules_under
from pipeline.wiring.declarations import declared_stages

WITHOUT_CODE = "--rerun-triggers", "mtime", "params", "input", "software-env"


def edit(package, *modules):
    for module in modules:
        write(package / module, (package / module).read_text() + "\nEDITED = 1\n")


def test_forcing_train_trains_again_and_keeps_the_earlier_model_on_record(project):
    first, before = project.metrics("mine")["provenance"], project.artifacts()
    assert project.due(TARGET, "--forcerun", "train") == FROM_TRAIN
    assert project.due(TARGET) == set()

    output = project.run(TARGET, "--forcerun", "train")
    second = project.metrics("mine")["provenance"]
    assert "Training crse" in output and rules_in(output) == FROM_TRAIN
    assert second["run"] != first["run"] and second["model"] != first["model"] and project.artifacts() > before
    for run in first, second:
        record = json.loads((project.folder / f"runs/{run['run']}.json").read_text())
        assert read_card(project.folder / "cache" / record["model"]).key == run["model"]
    assert project.due(TARGET) == set()


def test_forcing_a_preparation_makes_it_anew(project):
    output = project.run(TARGET, "--forcerun", "make_blocks", "--until", "make_blocks")
    assert rules_in(output) == {"make_blocks"} and len(list(project.folder.glob("cache/blocks/*"))) == 4
    assert project.due(TARGET) == FROM_TRAIN


def test_a_dry_run_deletes_nothing(project):
    next(project.folder.glob("cache/links/*")).unlink()
    before = {path for path in project.folder.rglob("*") if ".snakemake" not in path.parts}
    assert "project" in project.due(TARGET) and "ingest" in project.due(TARGET, "--forceall")
    assert all(path.exists() for path in before)


def test_without_the_code_trigger_an_upgrade_recomputes_nothing(project, tmp_path):
    package, before = project.reinstall(tmp_path / "upgraded"), project.artifacts()
    edit(package, "records/scans.py", "training/loop.py", "stages/report.py")
    assert {"ingest"} | FROM_TRAIN <= project.due(TARGET)
    assert project.due(TARGET, *WITHOUT_CODE) == set()

    configure(project, experiment={"grouping": {"min_points": 5}})
    assert rules_in(project.run(TARGET, *WITHOUT_CODE)) == FROM_PREDICT
    assert {name.split("/")[0] for name, _ in project.artifacts() - before} == {"code", "predictions", "scores"}


def test_prediction_code_words_and_other_formats_rerun_no_preparation(project, tmp_path):
    package = project.reinstall(tmp_path / "edited")
    edit(package, *package.glob("words/*.py"))
    edit(package, *(f"datasets/{name}.py" for name in ("readers", "scannet", "s3dis")))
    edit(package, *(f"datasets/scans/{name}.py" for name in ("readers", "las", "e57", "pcd")))
    edit(package, *(f"datasets/captures/{name}.py" for name in ("layouts", "sens", "colmap")))
    assert project.due(TARGET) == set()
    edit(package, "records/predictions.py", "inference/predictor.py")
    assert FROM_PREDICT <= project.due(TARGET) <= FROM_TRAIN
    edit(package, *package.glob("datasets/scans/ply/*.py"))
    assert "ingest" in project.due(TARGET)


def test_encoding_dinov2_depends_on_nothing_that_only_words_or_clip_use():
    covered = modules_under(("pipeline.stages.encode_views", encoder_named("dinov2-s").module))
    assert "pipeline.lifting.encoders" in covered
    assert not {name for name in covered if re.search("words|text|clip|predictions", name)}


@pytest.mark.parametrize("stage", declared_stages().values(), ids=declared_stages())
def test_a_stage_takes_exactly_what_its_rule_declares(stage):
    module = import_module(stage.module)
    if not hasattr(module, "make"):
        assert callable(module.run) and (stage.scenes or not stage.settings)
        return
    code = module.make.__code__
    declared = {*stage.reads, *stage.settings, *["source"] * bool(stage.raw)}
    assert set(code.co_varnames[: code.co_argcount]) - {"worker"} == declared
