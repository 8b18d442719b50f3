"""Classes, and the true labels of a scan."""

from dataclasses import dataclass

from pipeline.records import Array

NO_LABEL = -1


@dataclass(frozen=True)
class LabelSet:
    """A benchmark's classes. A label is an index into these lists; only benchmark files use `ids`."""

    name: str
    names: list[str]
    ids: list[int]
    has_objects: list[bool] | None = None  # None: the classes that have instances in training
    groups: list[str] | None = None  # head, common or tail


@dataclass(frozen=True)
class Truth:
    label: Array  # (N,) int32, or NO_LABEL
    instance: Array  # (N,) int32, 0 for none
    accepted: Array | None = None  # (N, 3) int32: every label that counts as right, where there are several
    scored: Array | None = None  # (N,) bool, where a benchmark leaves vertices out
