"""What a network is given."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.records import Array
from pipeline.records.views import Links

OF_VIEWS = "links", "maps", "logits"


@dataclass(frozen=True)
class Sample:
    """The n points of one block, as a model receives them. In training on a GPU, columns may be tensors there."""

    xyz: Array  # (n, 3) float32
    rgb: Array  # (n, 3) float32, 0 to 1
    normal: Array  # (n, 3) float32
    links: Links
    maps: Array | None = None  # the scene's `PatchMaps.features`
    logits: Array | None = None  # maps as well, once a probe has read the features and put their summary in `maps`
    patches: Array | None = None  # (n, size, size, 3) uint8, cut from the image around each point
    label: Array | None = None  # (n,)
    instance: Array | None = None  # (n,) 0 for none
    offset: Array | None = None  # (n, 3) float32, from a point to its object's centre

    @property
    def columns(self) -> dict[str, Array]:
        """The arrays with a row for each point."""
        return {name: rows for name, rows in vars(self).items() if name not in OF_VIEWS and rows is not None}

    def at(self, points: Array) -> "Sample":
        columns = {name: rows.take(points, 0) for name, rows in self.columns.items()}
        return Sample(**columns, links=self.links.at(points), maps=self.maps, logits=self.logits)

    def with_used_views(self) -> "Sample":
        """Without the maps of the views that see none of its points. One stays if none does."""
        views = np.flatnonzero(np.bincount(self.links.view)) if len(self.links.view) else np.zeros(1, int)
        if self.maps is not None and len(views) == len(self.maps):
            return self
        links = replace(self.links, view=views.searchsorted(self.links.view).astype(np.uint16))
        maps, logits = (None if each is None else each[views] for each in (self.maps, self.logits))
        return replace(self, links=links, maps=maps, logits=logits)

    def turned(self, turn: Array, scale: float = 1.0) -> "Sample":
        """About the upright through its middle, which moves to the origin. `turn` is an orthogonal matrix."""

        def times_turn(vectors: Array) -> Array:  # not BLAS, whose threads would contend with torch's
            return np.einsum("nj,ij->ni", vectors, turn.astype(np.float32))

        pivot = self.xyz.mean(0) * np.array([1, 1, 0], np.float32)
        offset = None if self.offset is None else times_turn(self.offset) * scale
        return replace(self, xyz=times_turn(self.xyz - pivot) * scale, normal=times_turn(self.normal), offset=offset)
