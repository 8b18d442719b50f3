"""Every stage and command on synthetic scans of 150k, 1.5M and 10M points. Writes results/growth.json.

The smallest is one room, and the others are a floor of four. Each size runs in a process of its own, for its memory.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.datasets.synthetic.furniture import CLASSES, FURNITURE
from pipeline.datasets.synthetic.rooms import generate_floor, walk_through
from tests.support.files import write, write_frames, write_ply

SIZES = {"150k": (1, 0.0228), "1.5M": (2, 0.0141), "10M": (2, 0.00538)}  # rooms along a side, and vertex spacing
SCENELIFT = Path(sys.executable).with_name("scenelift")


def measured(*command: object) -> tuple[dict[str, float], str]:
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return {"seconds": time.perf_counter() - start, "peak_gb": usage.ru_maxrss / 1e6}, output


def write_scan(size: str, folder: Path) -> dict[str, float]:
    side, spacing = SIZES[size]
    scan, truth = generate_floor(0, side, side, spacing)
    write_ply(folder / "train/scan.ply", scan.xyz, scan.rgb, scan.faces, label=truth.label, instance=truth.instance)
    write(folder / "classes.txt", "\n".join(CLASSES))
    if size != "10M":
        write_frames(folder / "train/scan", [frame.load() for frame in walk_through(scan, 32)])
        for name, values in ("truth", (truth.label + 1) * 1000 + truth.instance), ("pred", truth.label + 1):
            write(folder / name / "scene0000_00.txt", "\n".join(map(str, values.tolist())))
    return {"points": len(scan.xyz)}


def stages(_: str, folder: Path) -> dict[str, float]:
    """The rules' functions under the `cpu` preset. The networks are untrained, so grouping gets the truth's cues."""
    import torch

    from pipeline.datasets.readers import open_dataset
    from pipeline.devices import choose_backend
    from pipeline.geometry.blocks import make_blocks
    from pipeline.geometry.normals import estimate_normals
    from pipeline.geometry.sampling import sample_points
    from pipeline.inference.scene import Scene
    from pipeline.inference.voting import vote
    from pipeline.instances.base import DecoderInputs, Votes, flatten
    from pipeline.instances.offsets.decoder import Decoder
    from pipeline.lifting.alignment import Aligner
    from pipeline.lifting.catalogue import ENCODERS
    from pipeline.lifting.encoders import Encoder
    from pipeline.lifting.projection import link_points
    from pipeline.lifting.recorded import select_recorded
    from pipeline.models.losses import Criterion
    from pipeline.models.segmentor import Segmentor
    from pipeline.records.predictions import Prediction
    from pipeline.report.experiment import scored_scene
    from pipeline.scoring.scorer import Scorer
    from pipeline.settings.config import load_config
    from pipeline.training.learner import Learner

    experiments = {name: {"dataset": "d", "model": {"name": name}} for name in ("crse", "gacnet")}
    config = load_config(
        {"preset": "cpu", "datasets": {"d": {"format": "folder", "root": str(folder)}}, "experiments": experiments}
    )
    dataset, backend, times, rng = open_dataset(config.datasets["d"]), choose_backend(), {}, np.random.default_rng(0)
    labels = replace(dataset.label_set("classes"), has_objects=[name in FURNITURE for name in CLASSES])

    def timed(name: str, work: Callable, *arguments: object):
        start = time.perf_counter()
        result = work(*arguments)
        times[name] = time.perf_counter() - start
        return result

    def run(name: str) -> tuple[Scene, object]:
        e = config.experiment(name)
        points = timed(f"sample_mesh {name}", sample_points, scan, e.sampling, e.normals.neighbours)
        normals = timed(f"estimate_normals {name}", estimate_normals, scan, points, e.normals.neighbours)
        maps = timed(
            f"encode_views {name}", Encoder(ENCODERS[e.encoder.name], backend).encode, [v.image for v in views]
        )
        links = timed(f"project {name}", link_points, points.xyz, views, e.projection, 2)
        scene = Scene(
            points, normals, links, timed(f"make_blocks {name}", make_blocks, points.xyz, e.blocks), maps, truth=truth
        )
        network = Segmentor(e.model, e.instance_method, len(CLASSES), maps.features.shape[3])
        criterion = Criterion(network, e.losses, torch.ones(len(CLASSES)), torch.tensor(labels.has_objects))
        learner, block = (
            Learner(network, criterion, e.training, 10, backend),
            scene.blocks.members[scene.blocks.span(0)],
        )
        for step in 0, 1:
            timed(
                f"train step {name}",
                lambda step=step: learner.step(step, [scene.sample(block[: e.model.inputs.max_points])]),
            )
        timed(f"predict {name}", vote, network.for_inference(backend), scene, e.model.inputs, backend)
        return scene, e

    scan = timed("ingest", dataset.scan, "scan")
    truth = timed("ingest labels", dataset.truth, "scan", labels, len(scan.xyz))
    frames = timed("alignment", lambda: Aligner(scan, dataset.frames("scan"), dataset.settings.frames).placed())
    views = timed("select_views", select_recorded, scan, frames, config.experiment("crse").views).views
    run("gacnet")
    scene, settings = run("crse")
    count, ranked = len(scan.xyz), np.repeat(truth.label[:, None], 3, 1)
    exact = [scene.targets["offset"], rng.normal(size=(1000, 8))[truth.instance], truth.instance[:, None] > 0]
    cues = (np.hstack(exact) + rng.normal(0, 0.03, (count, 12))).astype(np.float32)
    votes = Votes(ranked, np.tile(np.float32([1, 0, 0]), (count, 1)))
    decoder = Decoder(DecoderInputs(scene.xyz, np.array(labels.has_objects), 0.02, settings.grouping, threads=2))
    decoder.offset, decoder.embedding, decoder.objectness = cues[:, :3], cues[:, 3:11], cues[:, 11]
    for _ in "warm", "timed":
        instance, masks = timed("group", lambda: flatten(decoder.decode(votes), count))
    label, score = np.int32([mask.label for mask in masks]), np.float32([mask.score for mask in masks])
    prediction = Prediction(ranked, np.ones(count, np.float32), instance, label, score)
    timed("evaluate", Scorer(labels).add, truth, prediction)
    timed("report", scored_scene, "scan", scene.points, scene.links, truth, prediction, labels)
    return times


def main(sizes: list[str]) -> None:
    results = {}
    for size in sizes or SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            folder, rows = Path(scratch), {}
            own = sys.executable, "-m", "benchmarks.growth", "--part"
            facts = json.loads(measured(*own, "write_scan", size, folder)[1])
            commands = {
                "segment": (
                    "segment",
                    folder / "train/scan.ply",
                    "--labels",
                    ",".join(CLASSES),
                    "--out",
                    folder / "out",
                )
            }
            if size != "10M":
                rows["all stages"], output = measured(*own, "stages", size, folder)
                rows |= {name: {"seconds": value} for name, value in json.loads(output).items()}
                scored = (
                    "--benchmark",
                    "scannet",
                    "--task",
                    "semantic",
                    "--truth",
                    folder / "truth",
                    "--pred",
                    folder / "pred",
                )
                commands |= {
                    "check": ("check", folder / "train/scan.ply", "--out", folder / "check"),
                    "score": ("score", *scored),
                }
            commands["query"] = "query", folder / "out", "a chair"
            rows |= {name: measured(SCENELIFT, *command)[0] for name, command in commands.items()}
        results[size] = facts | rows
        print(
            size,
            facts,
            *(f"\n  {name:24}" + "".join(f"{value:8.2f}" for value in row.values()) for name, row in rows.items()),
            flush=True,
        )
    Path("results").mkdir(exist_ok=True)
    Path("results/growth.json").write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--part"]:
        print(json.dumps({"write_scan": write_scan, "stages": stages}[sys.argv[2]](sys.argv[3], Path(sys.argv[4]))))
    else:
        main(sys.argv[1:])
