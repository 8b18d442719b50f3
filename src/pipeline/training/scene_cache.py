"""The training scenes that are in memory."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

from pipeline.inference.scene import Scene, ScenePaths
from pipeline.models.probe import Probe


class SceneCache:
    """The most recently used scenes, up to a budget of bytes. Threads that want the same scene load it once."""

    def __init__(
        self, paths: Sequence[ScenePaths], patch_size: int | None, budget: float, probe: Probe | None = None
    ) -> None:
        self.paths = paths
        self.patch_size = patch_size
        self.budget = budget
        self.probe = probe
        self.scenes: OrderedDict[int, Scene] = OrderedDict()
        self.checked: set[int] = set()  # the scenes that have been read whole once
        self.lock = threading.Lock()
        self.loading = [threading.Lock() for _ in paths]

    def __getitem__(self, index: int) -> Scene:
        with self.loading[index]:
            scene = self.scenes.get(index) or self._load(index)
            with self.lock:
                is_new = index not in self.scenes
                self.scenes[index] = scene
                self.scenes.move_to_end(index)
                while is_new and sum(kept.nbytes for kept in self.scenes.values()) > self.budget:
                    self.scenes.popitem(last=False)
        return scene

    def _load(self, index: int) -> Scene:
        scene = Scene.load(self.paths[index], self.patch_size, is_checked=index in self.checked)
        self.checked.add(index)
        return scene.read_by(self.probe)
