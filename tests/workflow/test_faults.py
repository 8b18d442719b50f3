"""Long runs on shared machines, through real Snakemake. Each test gets a copy of one finished run."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

import pytest
from pyarrow import parquet
from support.files import write
from support.own_folder import TARGET, configure
from support.projects import FROM_PREDICT, FROM_TRAIN, rules_in

import pipeline
from pipeline.planning.template import TEMPLATE


def test_a_scan_replaced_by_an_older_copy_of_the_same_size_is_read_again(project):
    path = project.folder / "data/mine/val/1234567e10.ply"
    before, data = path.stat(), bytearray(path.read_bytes())
    data[data.index(b"end_header") + 11] ^= 1
    os.utime(write(path, bytes(data)), ns=(before.st_atime_ns, before.st_mtime_ns - 10**15))
    due = project.due(TARGET)
    assert {"ingest", "project"} | FROM_PREDICT <= due


def test_a_queued_job_runs_the_code_that_planned_it(project, tmp_path):
    package = project.reinstall(tmp_path / "edited")
    scores = project.metrics("mine")["semantic"]
    for artifact in project.folder.glob("cache/scores/*"):
        artifact.unlink()
    next(project.folder.glob("cache/predictions/*")).unlink()  # so that the edit comes while `evaluate` waits

    process = project.start(TARGET)
    while "rule predict" not in process.stdout.readline() and process.poll() is None:
        pass
    write(package / "scoring/semantic.py", "raise SystemExit('the edit ran')")
    output = process.communicate()[0]
    assert not process.returncode and project.metrics("mine")["semantic"] == scores, output


def test_one_seed_gives_identical_predictions_and_says_how(project):
    """As Pointcept/PointTransformerV3#74 asks."""
    path = project.folder / "results/mine/predictions/1234567e10.parquet"
    first, wanted = project.metrics("mine"), parquet.read_table(path)
    for folder in "results", "cache/train", "cache/predictions", "cache/scores":
        shutil.rmtree(project.folder / folder)
    assert "Training" in project.run(TARGET) and parquet.read_table(path).equals(wanted)
    assert project.metrics("mine")["semantic"] == first["semantic"] and first["split"]["scenes"] == 1
    assert {"settings", "versions", "commit", "averaging", "test_time_augmentation"} <= set(first["provenance"])


def test_two_launches_at_once_train_once(project):
    configure(project, seed=1, steps=80)
    launches = [project.start(TARGET), project.start(TARGET)]
    outputs = [launch.communicate()[0] for launch in launches]
    assert sum(output.count("Training crse") for output in outputs) == 1
    project.run(TARGET)
    assert project.metrics("mine")["provenance"]["training"]["steps"] == 80


def test_two_processes_train_after_the_preflight_check(project):
    configure(project, compute={"processes": 2}, steps=200, crop_points=500)
    output = project.run(TARGET)
    assert output.count("the largest batch trains and predicts") == 1
    metrics = project.metrics("mine")
    assert metrics["provenance"]["training"]["processes"] == 2 and metrics["semantic"]["accuracy"] > 0.8
    configure(project, compute={"processes": 3}, seed=5)
    assert "compute.processes is 3, but training.batch_size is 2" in project.run(TARGET, fails=True)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("ulimit -f 16", "Cannot write .*checkpoint.pt: File too large"),
        ("ulimit -d 2500000", "ran out of memory. Lower compute.micro_batch"),
    ],
    ids=["disk", "memory"],
)
def test_running_out_is_named_and_leaves_nothing_half_written(project, limit, message):
    configure(project, compute={"checkpoint_seconds": 0}, **({"batch_size": 512} if "-d" in limit else {"seed": 3}))
    project.due(TARGET)
    job = max(project.folder.glob("cache/jobs/train/*.json"), key=lambda path: path.stat().st_mtime)
    script = TEMPLATE / "workflow/scripts/run_job.py"
    command = ["bash", "-c", f'{limit}; exec "$@"', "-", sys.executable, script, pipeline.__file__, job, "job.log"]
    run = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, timeout=300)
    assert run.returncode == 1 and re.search(message, run.stderr) and "Traceback" not in run.stderr, run.stderr
    assert not list(project.folder.rglob("*.partial")) and len(list(project.folder.glob("cache/train/*/model"))) == 1


def test_damaged_weights_are_named(project):
    (weights,) = project.folder.glob("cache/train/*/model/weights.safetensors")
    write(weights, weights.read_bytes()[:-40] + bytes(40))
    shutil.rmtree(project.folder / "cache/predictions")
    assert "weights.safetensors: it is damaged" in project.run(TARGET, fails=True)


def test_runs_stay_on_record_can_be_scored_again_and_cleaning_spares_their_models(project):
    first = project.metrics("mine")
    old = first["provenance"]["run"]
    configure(project, learning_rate=0.002)
    project.run(TARGET)
    new = project.metrics("mine")["provenance"]["run"]
    listed, compared = project.command("runs"), project.command("runs", old, new)
    assert listed.index(old) < listed.index(new) and f"{first['semantic']['miou']:.3f}" in listed
    assert [line.split() for line in compared.splitlines() if line.startswith("training.")] == [
        ["training.learning_rate", "0.01", "0.002"]
    ]

    before, clean = project.artifacts(), ("clean", "--configfile", "mine.yaml")
    assert "Nothing was deleted" in project.command(*clean) and project.artifacts() == before
    assert f"runs: {old}: spared" in project.command(*clean, "--delete")
    assert sorted(name.split("/")[0] for name, _ in before - project.artifacts()) == ["predictions", "scores"]
    project.command("clean", "--delete")  # without the config, results/ still says what is in use
    assert project.due(TARGET) == set()

    assert rules_in(project.run(f"results/run-{old}/metrics.json")) & FROM_TRAIN == FROM_PREDICT
    assert project.metrics(f"run-{old}")["semantic"] == first["semantic"]
    assert "not one of the unused" in project.command(*clean, "--delete", "--model", new, fails=True)
    project.command(*clean, "--delete", "--model", old)
    assert len(list(project.folder.glob("cache/train/*"))) == 1
    assert json.loads((project.folder / f"runs/{old}.json").read_text())["settings"] == first["provenance"]["settings"]


def test_local_jobs_take_a_gpu_each(tmp_path):
    code = (
        "import os, sys, types\n"
        "from pipeline.stages.processes import own_gpus\n"
        "job = types.SimpleNamespace(usable_gpus=int(sys.argv[1]))\n"
        "with own_gpus(job):\n"
        "    print(os.environ['CUDA_VISIBLE_DEVICES'], flush=True); sys.stdin.read()"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "4,5,6", "TMPDIR": str(tmp_path)}

    def job(gpus):
        return subprocess.Popen(
            [sys.executable, "-c", code, str(gpus)],
            env=environment,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    with job(2) as first:
        assert first.stdout.readline() == "4,5\n"
        with job(1) as second:
            assert second.stdout.readline() == "6\n"
            with job(1) as third:
                time.sleep(1.5)
                first.kill()
                assert third.stdout.readline() == "4\n"
