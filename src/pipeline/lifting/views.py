"""A scan's views: chosen among its recorded frames once they are known to line up, or else rendered."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.errors import InputError
from pipeline.lifting.alignment import Aligner, MisalignedError
from pipeline.lifting.recorded import Selection, select_recorded
from pipeline.lifting.virtual import render_virtual
from pipeline.records.scans import Scan
from pipeline.records.views import Frame
from pipeline.settings.datasets import FrameSettings
from pipeline.settings.preparation import ViewSettings
from pipeline.store.files import write_bytes


def placed_frames(scan: Scan, frames: Sequence[Frame], settings: FrameSettings, overlay: Path) -> list[Frame]:
    """If the frames do not line up, a picture of that is written to `overlay`."""
    try:
        return Aligner(scan, frames, settings).placed()
    except MisalignedError as error:
        write_bytes(overlay, error.overlay)
        raise InputError(f"{error} See {overlay}.") from None


def choose_views(scan: Scan, placed: Sequence[Frame] | None, settings: ViewSettings, threads: int = 1) -> Selection:
    return render_virtual(scan, settings, threads) if placed is None else select_recorded(scan, placed, settings)
