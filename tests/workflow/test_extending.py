"""docs/extending.md, carried out to the letter on a copy of the package."""

import json
import re
from pathlib import Path

import numpy as np
from support.files import write
from support.own_folder import TARGET, VAL, configure
from support.projects import Project, rules_in
from support.rooms import generated_room

from pipeline.datasets.scans.readers import read_scan_file
from pipeline.store.tables import read_table

PAGE = Path(__file__).parents[2] / "docs/extending.md"
STEP = re.compile(r"(Write|Add to) `([^`]+)`(?:, in the table `(\w+)`)?:\n\n```python\n(.*?)```", re.DOTALL)
NAMED_BLOCK = re.compile(r"`([\w/.]+)`:\n\n```(\w+)\n(.*?)```", re.DOTALL)


def section(title):
    return re.search(rf"(?ms)^## {title}\n(.*?)(?=^## |\Z)", PAGE.read_text())[1]


def follow(title, package):
    """Returns the files that the section names."""
    steps = STEP.findall(section(title))
    for verb, name, table, code in steps:
        path = package / name.removeprefix("src/pipeline/").replace("workflow/", "template/workflow/")
        if verb == "Write":
            write(path, code)
        elif table:
            head, opening, rest = re.split(rf"(?m)^({table}\b.*\n)", path.read_text())
            write(path, head + opening + code + rest)
        else:
            write(path, f"{path.read_text()}\n\n{code}")
    return list(dict.fromkeys(step[1] for step in steps))


def test_a_stage_is_its_rule_and_its_module(project, tmp_path):
    scan = project.folder / f"data/mine/val/{VAL}.ply"

    def labels(out):
        project.command("segment", scan, "--model", "results/mine/model", "--no-search", "--out", out)
        return read_scan_file(project.folder / out / "labelled.ply").properties["label"]

    before = project.predicted("mine", VAL)
    assert len(follow("A stage", project.reinstall(tmp_path / "extended"))) == 2
    assert rules_in(project.run(TARGET)) == {"smooth_classes", "evaluate", "report"}
    after = project.predicted("mine", VAL)
    assert 0.8 < (after == before).mean() < 1 and (labels("out") == after).all()
    assert "smooth_classes" in project.metrics("mine")["provenance"]["stages"]
    project.command("clean", "--delete", "--configfile", "mine.yaml")
    assert project.due(TARGET) == set()


def test_a_dataset_is_its_reader_and_a_line(project, tmp_path):
    assert len(follow("A dataset", project.reinstall(tmp_path / "extended"))) == 2
    assert project.due(TARGET) == set()
    root, scan = project.folder / "data/arrays", generated_room(0).scan
    for split in "train", "val":
        write(root / f"{split}.txt", split)
        np.savez(root / f"{split}.npz", xyz=scan.xyz, rgb=scan.rgb, label=scan.xyz[:, 2] > 0.1)
    configure(project, dataset={"format": "arrays", "root": "data/arrays"})
    project.run(TARGET)
    assert project.metrics("mine")["semantic"]["iou"]["other"] > 0.7


def apply_diff(path, diff):
    lines = diff.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if not line.startswith("+"))
    text = path.read_text()
    assert text.count(before) == 1, f"{path.name} no longer holds {before!r}"
    path.write_text(text.replace(before, "".join(line[1:] for line in lines)))


def test_the_pages_backbone_and_instance_method_train_and_predict(tmp_path):
    project = Project(tmp_path / "work")
    package = project.reinstall(tmp_path / "checkout")
    text = section("A backbone or an instance method")
    steps = NAMED_BLOCK.findall(text)
    assert len(steps) == len(re.findall(r"```\w", text))
    for name, language, code in steps:
        path = package / name.removeprefix("src/pipeline/") if name.startswith("src/") else project.folder / name
        if language == "diff":
            apply_diff(path, code)
        else:
            assert not path.exists()
            path.write_text(code)

    (target,) = re.findall(r"snakemake --cores 2 (\S+) --configfile mine\.yaml", text)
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
