"""The names that `--labels` gives."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.datasets.formats.text import fold, read_list
from pipeline.errors import InputError, some

MAX_LABELS = 2000


def class_names(labels: str | Sequence[str]) -> list[str]:
    if not isinstance(labels, str):
        given = list(labels)
    elif labels.lower().endswith(".txt"):
        given = read_list(Path(labels))
    else:
        given = labels.replace("\n", ",").replace(";", ",").split(",")
    names = [name for each in given if (name := " ".join(each.split()))]
    if not 0 < len(names) <= MAX_LABELS:
        raise InputError(f'--labels names {len(names)} classes. Give 1 to {MAX_LABELS:,}, such as "wall,floor,chair".')
    folded = list(map(fold, names))
    if repeated := [name for index, name in enumerate(names) if folded.index(folded[index]) != index]:
        raise InputError(f"--labels names {some(repeated)} more than once. Remove the repeats.")
    return names
