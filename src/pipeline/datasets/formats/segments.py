"""The pair of JSON files in which ScanNet and ScanNet++ annotate a mesh."""

from pathlib import Path

import numpy as np

from pipeline.datasets.formats.text import fold, read_json
from pipeline.errors import InputError, reading
from pipeline.records import Array


def read_groups(segments: Path, annotation: Path, vertices: int) -> list[tuple[str, Array]]:
    """Each annotated object's raw name and vertex indices, in file order. Objects may overlap."""
    with reading(segments):
        segment = np.array(read_json(segments)["segIndices"], np.int64)
    if segment.shape != (vertices,):
        raise InputError(
            f"{segments} has {len(segment)} entries for a mesh of {vertices} vertices. Download both again."
        )
    with reading(annotation):
        groups = read_json(annotation)["segGroups"]
        return [(fold(group["label"]), np.flatnonzero(np.isin(segment, group["segments"]))) for group in groups]
