"""The benchmarks' own class lists and splits, which ship with the package."""

import csv
from importlib.resources import files

from pipeline.records.labels import LabelSet

TABLES = {
    "scannet": "scannet20_classes.csv",
    "scannet200": "scannet200_classes.csv",
    "scannetpp": "scannetpp100_classes.csv",
    "s3dis": "s3dis_classes.csv",
}


def packaged_lines(name: str) -> list[str]:
    return (files("pipeline.datasets") / "tables" / name).read_text("utf-8").splitlines()


def benchmark_labels(benchmark: str) -> LabelSet:
    rows = list(csv.DictReader(packaged_lines(TABLES[benchmark])))
    first_id = 1 if benchmark == "s3dis" else 0  # or its ceilings would vanish from class * 1000 + instance
    return LabelSet(
        name=benchmark,
        names=[row["name"] for row in rows],
        ids=[int(row.get("id") or row.get("nyu40id") or int(row["index"]) + first_id) for row in rows],
        has_objects=[row.get("is_instance", "1") == "1" for row in rows],
        groups=[row["frequency_group"] for row in rows] if "frequency_group" in rows[0] else None,
    )
