"""A dataset as the planner sees it: which scenes play which part, and what their raw files hold."""

import logging
from functools import cache

from pipeline.datasets.base import Split
from pipeline.datasets.readers import READERS, open_dataset
from pipeline.errors import InputError, some
from pipeline.settings.datasets import DatasetSettings
from pipeline.store.fingerprints import Fingerprints, digest

log = logging.getLogger(__name__)

STOPPING_SHARE = 10  # one training scene in this many


class Source:
    def __init__(self, name: str, settings: DatasetSettings, fingerprints: Fingerprints) -> None:
        self.name, self.settings, self.fingerprints = name, settings, fingerprints
        self.dataset, self.module = open_dataset(settings), READERS[settings.format]
        self.dataset.require_root()
        self.files, self.split, self.raw = cache(self.dataset.files), cache(self.dataset.split), cache(self._raw)

    def listed(self, name: str) -> Split:
        split = self.split(name)
        if not split.scenes:
            lists = some(self.dataset.split_files(name))
            raise InputError(
                f"The {name} split of {self.dataset.root} is empty. Add scans to it, or list them in {lists}."
            )
        return split

    def reported(self, choice: str) -> Split:
        if choice == "held_out":
            choice = "test" if self._is_labelled("test") else "val"
        split = self.listed(choice)
        if choice == "test" and not self._is_labelled("test"):
            raise InputError(
                f"The test split of {self.dataset.root} has no labels, so it cannot be scored. "
                "Set `split: val`, and ask for submission_semantic.zip to predict the test scans."
            )
        self._require_apart(self.listed("train"), split)
        return split

    def training_parts(self, splits: list[str], reported: str, stops_early: bool) -> tuple[list[str], list[str]]:
        """The scenes to learn from, and those that decide when to stop, which are never the reported ones."""
        scenes = sorted({scene for name in splits for scene in self.listed(name).scenes})
        if reported == "test":
            for name in splits:
                self._require_apart(self.split(name), self.split(reported))
        if not stops_early:
            return scenes, []
        if (third := "val" if reported == "test" else "test") not in splits and self._is_labelled(third):
            for other in "train", reported:
                self._require_apart(self.split(third), self.split(other))
            return scenes, sorted(self.split(third).scenes)
        held = set(sorted(own := self.split("train").scenes, key=digest)[: len(own) // STOPPING_SHARE])
        return [scene for scene in scenes if scene not in held], sorted(held)

    def require_files(self, scenes: list[str], labelled: bool) -> None:
        """No scene is ever left out quietly."""
        missing = {}
        for scene in scenes:
            files = self.files(scene)
            if absent := [path for path in files.scan + files.truth * labelled if not path.exists()]:
                missing[scene] = absent[0]
        if missing:
            raise InputError(
                f"{len(missing)} of {len(scenes)} scenes in {self.dataset.root} lack files: {some(list(missing))}. "
                f"The first needs {next(iter(missing.values()))}. Download them, or list the scenes that you have in "
                "train.txt and val.txt in that folder."
            )
        if self.dataset.has_photos and (blind := [scene for scene in scenes if self.files(scene).frames is None]):
            log.warning("No frames were found for %s, so their views are rendered from the scan.", some(blind))

    def _raw(self, scene: str, part: str) -> tuple[str, str | None]:
        """The signature and the digest of one part's files."""
        paths = getattr(self.files(scene), part)
        return ("", None) if paths is None else self.fingerprints.of(paths, sampled=part == "frames")

    def _is_labelled(self, name: str) -> bool:
        scenes = self.split(name).scenes
        if name != "test":
            return bool(scenes)
        return any(self.files(scene).scan[0].exists() and self.dataset.is_labelled(scene) for scene in scenes)

    def _require_apart(self, first: Split, second: Split) -> None:
        if shared := sorted(set(first.scenes) & set(second.scenes)):
            raise InputError(
                f"The {first.name} and {second.name} splits of {self.dataset.root} share {some(shared)}, which would "
                f"inflate the score. Keep each scene in one of {first.name}.txt and {second.name}.txt."
            )
