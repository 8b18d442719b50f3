"""Pages get passed on, so they must not show where their author keeps files."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

FOLDERS = re.compile(r"(?<![\w.:/\\~-])(?:[A-Za-z]:)?[/\\](?:[^\s/\\]+[/\\])+")


def without_folders(text: str, known: Iterable[Path] = ()) -> str:
    """Every absolute path is cut down to its last name. The folders of `known` paths may hold spaces."""
    paths = [each for path in known for each in (path.absolute(), path.resolve())]
    for folder in sorted({str(parent) for path in paths for parent in path.parents[:-1]}, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.]){re.escape(folder + os.sep)}", "", text)
    return FOLDERS.sub("", text)
