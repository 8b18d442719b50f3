"""Where each artifact lies in the cache, and which of several versions of it counts.

A key is `<recipe>-<code>`, with `-<take>` after it for an artifact that was forced to be made again. The recipe is a
digest of its inputs and settings, and the code a digest of its stage's code.
"""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PLACES = {
    "model": "train/{key}/model",
    "prediction": "predictions/{scene}-{key}.parquet",
    "scores": "scores/{key}.parquet",
}
CARD, WEIGHTS, HISTORY = MODEL_FILES = "model.json", "weights.safetensors", "history.parquet"
CHECKPOINT = "checkpoint.pt"  # beside the folder of a model that is still in training
CODE_LENGTH = 8
ENTRY = re.compile(rf"(?P<stem>(?:.+-)?[0-9a-f]{{20}})(?:-(?P<code>[0-9a-f]{{{CODE_LENGTH}}})(?:-(?P<take>\d+))?)?")


def place_of(kind: str, key: str, scene: str = "") -> str:
    """Relative to the cache. Without `scene`, the artifact is of many scenes together."""
    usual = "{kind}/{scene}-{key}.zip" if scene else "{kind}/{key}.json"
    return PLACES.get(kind, usual).format(kind=kind, key=key, scene=scene)


def folder_of(kind: str) -> str:
    return place_of(kind, "").partition("/")[0]


@dataclass(frozen=True)
class Version:
    code: str
    take: int = 0

    def key(self, recipe: str) -> str:
        return f"{recipe}-{self.code}-{self.take}" if self.take else f"{recipe}-{self.code}"


class Inventory:
    """What a cache holds. Each folder is listed once, as a file system on a network is slow to ask."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names = cache(self._list_names)
        self._versions = cache(self._list_versions)

    def has(self, place: str) -> bool:
        folder, name = os.path.split(place)
        return name in self._names(folder)

    def choose(self, kind: str, scene: str, recipe: str, code: str, *, again: bool, any_code: bool) -> Version:
        """The latest take that `code` made or began; a new one if `again`; the latest of all if `any_code`."""
        stem = f"{scene}-{recipe}" if scene else recipe
        known = self._versions(folder_of(kind)).get(stem, [])
        code = code[:CODE_LENGTH]
        takes = [version.take for version in known if version.code == code]
        if again:
            return Version(code, max(takes, default=-1) + 1)
        if any_code:
            places = {version: place_of(kind, version.key(recipe), scene) for version in known}
            finished = [version for version, place in places.items() if self.has(place)]
            if len(finished) > 1:
                finished.sort(key=lambda version: (self.folder / places[version]).stat().st_mtime_ns)
            if finished:
                return finished[-1]
        return Version(code, max(takes, default=0))

    def _list_names(self, folder: str) -> set[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return set(os.listdir(self.folder / folder))  # noqa: PTH208 (paths would double a ScanNet run's start-up)
        return set()

    def _list_versions(self, folder: str) -> dict[str, list[Version]]:
        versions = defaultdict(list)
        for name in self._names(folder):
            if (entry := ENTRY.fullmatch(name.rsplit(".", 1)[0])) and entry["code"]:
                versions[entry["stem"]].append(Version(entry["code"], int(entry["take"] or 0)))
        return versions
