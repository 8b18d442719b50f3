import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from support.files import write
from support.trees import write_splits
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.errors import InputError
from pipeline.planning.jobs import read_job
from pipeline.planning.planner import Planner
from pipeline.report.study import summarise

ROOT = Path(__file__).parents[2]
SHIPPED = yaml.safe_load((ROOT / "config/config.yaml").read_text())


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def roles(splits, **experiment):
    for split, count in splits.items():
        for number in range(count):
            write(Path(f"data/{split}/{split}{number}.ply"), "property int label\nend_header\n")
    write(Path("data/classes.txt"), "a\n")
    mine = {"dataset": "d", "model": {"name": "gacnet"}, **experiment}
    needs = Planner({"datasets": {"d": {"format": "folder", "root": "data"}}, "experiments": {"e": mine}}).report("e")[
        "needs"
    ]
    job = read_job(next(Path(path) for path in needs if "/train/" in path).with_suffix(".json"))
    return [[item.scene for item in job.items if item.role == role] for role in ("train", "stop")]


def test_early_stopping_never_looks_at_the_reported_split():
    learned, stopping = roles({"train": 20, "val": 2})
    assert (len(learned), len(stopping)) == (18, 2) and all(scene.startswith("train") for scene in stopping)
    assert not set(learned) & set(stopping)
    assert roles({"test": 1})[1] == ["test0"]
    assert roles({}, split="test")[1] == ["val0", "val1"]
    write_splits(Path("data"), test=["val1"])
    with pytest.raises(InputError, match="share val1"):
        roles({})


@pytest.mark.parametrize("study", SHIPPED["studies"])
def test_every_shipped_study_plans_distinct_runs_that_share_one_encoding(study):
    needs = Planner(SHIPPED).study("demo", study)["needs"]
    counts = [sum(f"/{rule}/" in path for path in needs) for rule in ("train", "encode_views")]
    assert counts == [3 * len(SHIPPED["studies"][study]["variants"]), 1]


def test_one_more_scene_changes_one_shard_of_each_stage():
    def shards(rooms):
        config = SHIPPED | {
            "datasets": SHIPPED["datasets"] | {"synthetic": {"format": "synthetic", "train_rooms": rooms}}
        }
        return {path for path in Planner(config).report("demo")["needs"] if "encode_views" in path}

    before, after = shards(200), shards(201)
    assert (len(before), len(after - before)) == (8, 1)


def test_a_difference_within_the_seeds_spread_is_inconclusive():
    scores = {"a": [0.50, 0.52, 0.54], "b": [0.53, 0.55, 0.57], "c": [0.70, 0.71, 0.72], "d": [0.1, 0.2, 0.3]}
    others = dict.fromkeys(["miou_rare", "ap50", "ap", "accuracy", "coverage", "step_seconds", "peak_gb"])
    runs = [{"variant": name, "seed": 0, "miou": value, **others} for name in scores for value in scores[name]]
    assert [row["miou_change"] for row in summarise(runs)] == [None, "inconclusive", "better", "worse"]


def test_init_never_overwrites():
    assert [CliRunner().invoke(app, ["init", "new"]).exit_code for _ in range(2)] == [0, 0]
    edited = write(Path("new/config/config.yaml"), "preset: cpu\n")
    assert "would be overwritten" in CliRunner().invoke(app, ["init", "new"]).stderr
    assert edited.read_text() == "preset: cpu\n"


def test_the_conda_environment_lists_the_packages_dependencies():
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = yaml.safe_load((ROOT / "envs/scenelift.yaml").read_text())["dependencies"][-1]["pip"]
    assert listed == [each for each in wanted if not each.startswith(("snakemake", "typer"))]


def test_the_wheel_carries_the_workflow(tmp_path):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--out-dir", tmp_path / "dist", ROOT], check=True)
    subprocess.run([*uv, "pip", "install", "--no-deps", "--target", "site", *tmp_path.glob("dist/*.whl")], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run(
        [sys.executable, "-c", "from pipeline.cli import app; app()", "init", "work"], env=environment, check=True
    )
    command = [sys.executable, "-m", "snakemake", "--cores", "2", "--until", "make_blocks"]
    subprocess.run(command, cwd="work", env=environment, check=True)
    assert (tmp_path / "site/pipeline/template/workflow/scripts/run_job.py").is_file()
    assert len(list(tmp_path.glob("work/cache/blocks/*.zip"))) == 11
