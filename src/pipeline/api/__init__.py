"""What the `segment`, `query` and `check` commands do, for Python programs.

from pipeline.api import query, segment

result = segment("room.ply", labels=["wall", "floor", "chair"], out="room-labels")
best = query("room-labels", "a red cabinet")[0]
"""

from pipeline.api.checking import Checked, check
from pipeline.api.display import Found
from pipeline.api.results import Segmentation
from pipeline.api.searching import Match, query
from pipeline.api.segmenting import segment
from pipeline.errors import InputError
from pipeline.geometry.boxes import Box

__all__ = ["Box", "Checked", "Found", "InputError", "Match", "Segmentation", "check", "query", "segment"]
