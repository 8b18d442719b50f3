"""The workflow's stages in a row, in memory, for one scan."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from pipeline.api.display import HEATS, Index
from pipeline.api.inputs import Conventions, Inputs
from pipeline.api.results import OVERLAY, Labelled
from pipeline.devices import Backend
from pipeline.errors import InputError
from pipeline.geometry.blocks import make_blocks
from pipeline.geometry.neighbours import tree_of
from pipeline.geometry.normals import estimate_normals
from pipeline.geometry.sampling import is_coarse, sample_evenly, sample_points
from pipeline.geometry.surfels import Surfels
from pipeline.inference.card import read_card
from pipeline.inference.predictor import Predictor
from pipeline.lifting.catalogue import EncoderSpec, encoder_named
from pipeline.lifting.encoders import Encoder
from pipeline.lifting.projection import colours_seen, link_points
from pipeline.lifting.text import TextEncoder
from pipeline.lifting.views import choose_views, placed_frames
from pipeline.records.regions import Regions
from pipeline.records.scans import MAX_POINTS, Points, Scan
from pipeline.records.views import Links, View
from pipeline.settings.experiment import Experiment
from pipeline.settings.preparation import MAX_VIEWS, ProjectionSettings, ViewSettings
from pipeline.settings.words import WordsSettings
from pipeline.words.labelling import label_by_words
from pipeline.words.matching import Words, everyday_words, match
from pipeline.words.regions import describe_regions
from pipeline.words.text_maps import text_maps

log = logging.getLogger(__name__)

SPACING = 0.02  # metres between the points that words label
POINTS_ALONG = 150  # at least, in a small scan
MOST_POINTS = 2_000_000  # in a whole building, past which they lie farther apart
FEWEST_POINTS, WIDEST_SPACING = 200, 0.3
VIEWS, AREA_PER_VIEW = 32, 3.0  # recorded frames: at least, and square metres for each in a large scan
ROOM_AREA = 150.0  # square metres that a model's own number of views is meant for
DENSE = 8  # points in a model's voxel, past which a cloud is thinned


class TrainedModel:
    def __init__(self, folder: Path, backend: Backend) -> None:
        folder = folder / "model" if (folder / "model").is_dir() else folder
        self.settings: Experiment = read_card(folder).experiment
        self.predictor = Predictor.load(folder, self.settings.grouping, backend, self.settings.voting)


@dataclass(frozen=True)
class _Described:
    points: Points
    links: Links
    regions: Regions
    text: TextEncoder


class Labeller:
    def __init__(self, inputs: Inputs, conventions: Conventions, out: Path, backend: Backend) -> None:
        self.file, self.scan, self.backend, self.threads = inputs.file, inputs.scan, backend, torch.get_num_threads()
        self.surfels = Surfels.of(self.scan)
        self._require_surfaces()
        self.frames = None
        if inputs.frames is not None:
            self.frames = placed_frames(self.scan, inputs.frames, conventions.frames, out / OVERLAY)
        if not self.scan.has_colour and self.frames is None:
            log.warning("%s has no colour and no frames were given, so labels rest on shape alone.", self.file.path)

    def by_words(self, names: list[str], spec: EncoderSpec) -> Labelled:
        described = self._describe(spec)
        words, everyday = Words.of(names, described.text), everyday_words(described.text)
        prediction = label_by_words(described.regions, words, everyday, WordsSettings())
        found = match(described.regions, words, everyday)
        others = everyday + words
        index = Index(spec, described.regions, others.names, others.embedding, found.heat[:HEATS])
        return Labelled(self.file, self.scan, names, described.points, described.links.count, prediction, index)

    def by_model(self, model: TrainedModel, spec: EncoderSpec, searchable: bool) -> Labelled:
        settings, scan = model.settings, self._coloured_scan
        points = self._model_points(scan, settings)
        count = settings.views.count * max(1, round(self.surfels.area / ROOM_AREA))
        views = self._views(replace(settings.views, count=min(count, MAX_VIEWS)))
        links, maps = link_points(points.xyz, views, settings.projection, self.threads), None
        if settings.model.uses_maps:
            maps = Encoder(encoder_named(settings.encoder.name), self.backend).encode([view.image for view in views])
        normals = estimate_normals(scan, points, settings.normals.neighbours)
        blocks = make_blocks(points.xyz, settings.blocks)
        prediction, index = model.predictor.predict_prepared(points, normals, links, blocks, maps, views), None
        if searchable:
            described = self._describe(spec)
            region = described.regions.region[tree_of(described.points.xyz).query(points.xyz)[1]]
            everyday = everyday_words(described.text)
            index = Index(spec, replace(described.regions, region=region), everyday.names, everyday.embedding)
        return Labelled(self.file, scan, model.predictor.labels.names, points, links.count, prediction, index)

    def _require_surfaces(self) -> None:
        path, count = self.file.path, len(self.scan.xyz)
        if self.surfels.from_faces:
            return
        if count < FEWEST_POINTS:
            raise InputError(f"{path} has {count} points and no faces, too few to show anything. Name a whole scan.")
        if not 0 < (spacing := np.sqrt(self.surfels.area / count)) < WIDEST_SPACING:
            raise InputError(
                f"The points of {path} lie about {spacing:.2f} m apart, so they show no indoor surface. "
                "If they are not in metres, set --units."
            )

    def _describe(self, spec: EncoderSpec) -> _Described:
        points, views, links = self._even
        regions = describe_regions(points, links, text_maps(views, Encoder(spec, self.backend), WordsSettings.patches))
        return _Described(points, links, regions, TextEncoder(spec, self.backend))

    @cached_property
    def _even(self) -> tuple[Points, list[View], Links]:
        """Evenly spaced points, and views that cover them."""
        finest = min(SPACING, self.surfels.extents()[2] / POINTS_ALONG)
        points = sample_evenly(self.scan, max(finest, np.sqrt(self.surfels.area / MOST_POINTS)))
        count = int(np.clip(self.surfels.area / AREA_PER_VIEW, VIEWS, MAX_VIEWS))
        views = self._views(ViewSettings(count, select="coverage"))
        links = link_points(points.xyz, views, ProjectionSettings(), self.threads)
        if not links.count.any():
            raise InputError(f"No view sees any point of {self.file.path}. Run `scenelift check` on it.")
        if self.frames and not self.scan.has_colour:
            points = replace(points, rgb=colours_seen(points.rgb, views, links))
        return points, views, links

    @property
    def _coloured_scan(self) -> Scan:
        """A model expects colour, which the frames can give."""
        if self.scan.has_colour or not self.frames:
            return self.scan
        points = self._even[0]
        return replace(self.scan, rgb=points.rgb[points.nearest])

    def _views(self, settings: ViewSettings) -> list[View]:
        return choose_views(self.scan, None if settings.virtual else self.frames, settings, self.threads).views

    def _model_points(self, scan: Scan, settings: Experiment) -> Points:
        """As in training, unless the vertices are far sparser or denser than any that the model can have seen."""
        voxel = settings.backbone.voxel_size
        on_surface = settings.sampling.method == "surface" and self.surfels.from_faces
        if not on_surface and (
            is_coarse(scan, voxel) or len(scan.xyz) > DENSE * self.surfels.area / min(voxel, SPACING) ** 2
        ):
            return sample_evenly(scan, max(voxel / 1.5, np.sqrt(self.surfels.area / MAX_POINTS * 4)))
        return sample_points(scan, settings.sampling, settings.normals.neighbours)
