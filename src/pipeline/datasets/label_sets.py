"""Class lists: a user's own, and the benchmarks', which ship with the package beside their splits."""

import csv
from importlib.resources import files
from pathlib import Path

from pipeline.datasets.formats.text import fold, read_list
from pipeline.errors import InputError
from pipeline.records.labels import LabelSet

TABLES = {  # of the benchmarks that have a file format for predictions
    "scannet": "scannet20_classes.csv",
    "scannet200": "scannet200_classes.csv",
    "scannetpp": "scannetpp100_classes.csv",
    "s3dis": "s3dis_classes.csv",
}


def packaged_lines(name: str) -> list[str]:
    return (files("pipeline.datasets") / "tables" / name).read_text("utf-8").splitlines()


def packaged_table(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(packaged_lines(name)))


def listed_labels(name: str, path: Path) -> LabelSet:
    """From a file with one class to a line."""
    names = read_list(path, by_position=True)
    if not names or len(set(map(fold, names))) < len(names):
        raise InputError(f"{path} must name each class once, one to a line.")
    return LabelSet(name, names, list(range(len(names))))


def benchmark_labels(benchmark: str) -> LabelSet:
    rows = packaged_table(TABLES[benchmark])
    first_id = 1 if benchmark == "s3dis" else 0  # or its ceilings would vanish from class * 1000 + instance
    return LabelSet(
        name=benchmark,
        names=[row["name"] for row in rows],
        ids=[int(row.get("id") or row.get("nyu40id") or int(row["index"]) + first_id) for row in rows],
        has_objects=[row.get("is_instance", "1") == "1" for row in rows],
        groups=[row["frequency_group"] for row in rows] if "frequency_group" in rows[0] else None,
    )
