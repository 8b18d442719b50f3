"""Where a dataset is, and how its files are read."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal

from pipeline.settings.base import Count, Limits, Positive, Section, Share

Convention = Literal["opencv", "opengl", "opencv-inverted", "opengl-inverted"]


@dataclass(frozen=True)
class ScanSettings(Section):
    """How to read a user's own scan."""

    units: Literal["auto", "m", "cm", "mm", "ft", "in"] | Positive = "auto"  # or the metres in one unit
    up: Literal["auto", "x", "y", "z", "-x", "-y", "-z"] = "auto"


@dataclass(frozen=True)
class FrameSettings(Section):
    """How to read recorded frames."""

    poses: Convention = "opencv"  # camera axes; inverted poses are world-to-camera
    depth_scale: Positive = 1000.0  # a depth image's units in a metre
    min_agreement: Share = 0.5
    ignore: bool = False  # render views from the scan instead


@dataclass(frozen=True)
class SceneSettings(Section):
    """How to read one scene."""

    scan: ScanSettings = ScanSettings()
    frames: FrameSettings = FrameSettings()


@dataclass(frozen=True)
class DatasetSettings(Section):
    format: str  # a line of the table in datasets/readers.py
    root: str | None = None
    images: Literal["auto", "dslr", "dslr_undistorted", "iphone"] = "auto"  # scannetpp
    test_area: Annotated[int, Limits(ge=1, le=6)] = 5  # s3dis
    train_rooms: Count = 8  # synthetic
    val_rooms: Count = 3  # synthetic
    hard: bool = False  # synthetic
    scan: ScanSettings = ScanSettings()  # folder
    frames: FrameSettings = FrameSettings()
    scenes: dict[str, SceneSettings] = field(default_factory=dict)  # those that are read otherwise, by name

    def __post_init__(self) -> None:
        if self.root is None and self.format != "synthetic":
            raise ValueError("set `root` to the dataset's folder")

    def of_scene(self, scene: str) -> SceneSettings:
        return self.scenes.get(scene) or SceneSettings(self.scan, self.frames)

    @property
    def overruled(self) -> dict[str, dict[str, Any]]:
        """For each scene that has settings of its own, those that differ from the dataset's."""
        return {
            scene: {
                f"{part}.{key}": value
                for part, section in asdict(own).items()
                for key, value in section.items()
                if value != getattr(getattr(self, part), key)
            }
            for scene, own in self.scenes.items()
        }
