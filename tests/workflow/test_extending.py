"""docs/extending.md, carried out to the letter on a copy of the package."""

import re
from pathlib import Path

import numpy as np
from support.files import write
from support.own_folder import TARGET, VAL, configure
from support.projects import rules_in
from support.rooms import generated_room

from pipeline.datasets.scans.readers import read_scan_file

PAGE = Path(__file__).parents[2] / "docs/extending.md"
STEP = re.compile(r"(Write|Add to) `([^`]+)`(?:, in the table `(\w+)`)?:\n\n```python\n(.*?)```", re.DOTALL)


def follow(title, package):
    """Returns the files that the section names."""
    section = re.search(rf"(?ms)^## {title}\n(.*?)(?=^## |\Z)", PAGE.read_text())[1]
    steps = STEP.findall(section)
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
