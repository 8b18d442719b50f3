"""A dataset as the planner sees it: which scenes play which part, and what their raw files hold."""

import logging
from dataclasses import dataclass
from functools import cache

from pipeline.datasets.base import Dataset, Split
from pipeline.datasets.readers import READERS, open_dataset
from pipeline.errors import InputError, some
from pipeline.settings.datasets import DatasetSettings
from pipeline.store.fingerprints import Fingerprints, digest

log = logging.getLogger(__name__)

STOPPING_SHARE = 10  # one training scene in this many


@dataclass(frozen=True)
class RawFiles:
    """What a key takes in of the raw files that a stage reads."""

    signature: str = ""  # of their sizes and times
    content: tuple[object, ...] = ()  # their digests, and the settings that they are read with
    parsers: tuple[str, ...] = ()


class Source:
    def __init__(self, name: str, settings: DatasetSettings, fingerprints: Fingerprints) -> None:
        self.name = name
        self.settings = settings
        self.fingerprints = fingerprints
        self.dataset = open_dataset(settings)
        self.dataset.require_root()
        self.files = cache(self.dataset.files)
        self.split = cache(self.dataset.split)
        self.raw = cache(self._raw)
        self._require_known(list(settings.scenes))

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
        self._require_apart(self.split("train"), split)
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

    def require_files(self, scenes: list[str], part: str) -> None:
        """No scene is ever left out quietly."""
        wanted = {scene: getattr(self.files(scene), part) for scene in scenes}
        absent = {scene: [path for path in paths or () if not path.exists()] for scene, paths in wanted.items()}
        if lacking := [scene for scene in scenes if absent[scene]]:
            raise InputError(
                f"{len(lacking)} of {len(scenes)} scenes in {self.dataset.root} lack files: {some(lacking)}. "
                f"The first needs {absent[lacking[0]][0]}. Download them, or list the scenes that you have in "
                "train.txt and val.txt in that folder."
            )
        if self.dataset.has_photos and (blind := [scene for scene in scenes if wanted[scene] is None]):
            log.warning("No frames were found for %s, so their views are rendered from the scan.", some(blind))

    def _raw(self, scene: str, part: str) -> RawFiles:
        if not part:
            return RawFiles()
        signatures, content, parsers = [], list[object](), [READERS[self.settings.format]]
        for each in parts_behind(self.dataset, part):
            paths = getattr(self.files(scene), each) or []
            signature, files = self.fingerprints.of(paths, sampled=each == "frames")
            settings = getattr(self.settings.of_scene(scene), each, None)
            signatures.append(signature)
            content += [files, settings and vars(settings)]
            parsers += self.dataset.parsers(scene, each)
        return RawFiles(digest(signatures), tuple(content), tuple(parsers))

    def _require_known(self, scenes: list[str]) -> None:
        listed = {scene for name in ("train", "val", "test") if scenes for scene in self.split(name).scenes}
        if unknown := [scene for scene in scenes if scene not in listed]:
            raise InputError(
                f"datasets.{self.name}.scenes names {some(unknown)}, which no split of {self.dataset.root} has. "
                "Correct the name, and put it in quotes if it looks like a number."
            )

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


def parts_behind(dataset: Dataset, part: str) -> list[str]:
    """The parts of a scene's raw files that reading `part` depends on."""
    return [part, "frames"] if part == "scan" and dataset.scan_reads_frames else [part]
