"""docs/backbones.md, followed to the letter on a copy of the package."""

import json
import re
from pathlib import Path

import numpy as np
from support.projects import Project

from pipeline.store.tables import read_table

PAGE = (Path(__file__).parents[2] / "docs/backbones.md").read_text()
STEP = re.compile(r"`([\w/.]+)`:\n\n```(\w+)\n(.*?)```", re.DOTALL)  # a file, and the block that follows its name


def apply_diff(path, diff):
    lines = diff.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if not line.startswith("+"))
    text = path.read_text()
    assert text.count(before) == 1, f"{path.name} no longer holds {before!r}"
    path.write_text(text.replace(before, "".join(line[1:] for line in lines)))


def test_the_pages_backbone_and_instance_method_train_and_predict(tmp_path):
    project = Project(tmp_path / "work")
    package = project.reinstall(tmp_path / "checkout")
    steps = STEP.findall(PAGE)
    assert len(steps) == len(re.findall(r"```\w", PAGE))
    for name, language, code in steps:
        path = package / name.removeprefix("src/pipeline/") if name.startswith("src/") else project.folder / name
        if language == "diff":
            apply_diff(path, code)
        else:
            assert not path.exists()
            path.write_text(code)

    (target,) = re.findall(r"snakemake --cores 2 (\S+) --configfile mine\.yaml", PAGE)
    project.run(target)

    model = project.folder / "results/toy/model"
    card = json.loads((model / "model.json").read_text())
    assert (card["settings"]["model"]["name"], card["instance_method"]) == ("pointwise", "foreground")
    history = read_table(model / "history.parquet")[0].to_pylist()
    for curve in "loss/cross_entropy", "loss/foreground":
        losses = [row["value"] for row in history if row["curve"] == curve]
        assert np.mean(losses[-5:]) < 0.5 * losses[0]
    metrics = project.metrics("toy")
    assert metrics["semantic"]["miou"] > 0.08  # one label for every point would score about half of that
    assert metrics["instance"]["ap25"] > 0
