"""Where compiled kernels are kept between runs.

A cache holds machine code, so it must be a folder that this user can write and no other user can.
"""

import atexit
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba


def cached_njit(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit(cache=True)`, which by itself fails at import if neither the install nor the home is writable."""
    chosen = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    usual = Path(chosen) if chosen else Path(function.__code__.co_filename).with_name("__pycache__")
    if not is_private(usual):
        numba.config.CACHE_DIR = str(spare_folder() / "numba")  # type: ignore[attr-defined]
    try:
        return numba.njit(cache=True, **options)(function)  # which settles this function's folder for good
    finally:
        numba.config.CACHE_DIR = chosen  # type: ignore[attr-defined]


@cache
def spare_folder() -> Path:
    """A private folder, for when a compiler's usual one is not: in the home, else among the temporary files."""
    home_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (it never raises)
    for folder in Path(home_cache, "scenelift"), Path(tempfile.gettempdir(), f"scenelift-kernels-{os.getuid()}"):
        # Whoever owns a link can point it elsewhere. `~` stays as it is for a user who has no home.
        if folder.is_absolute() and not os.path.islink(folder) and is_private(folder, mode=0o700):  # noqa: PTH114
            return folder
    for_this_process = tempfile.mkdtemp(prefix="scenelift-kernels-")
    atexit.register(shutil.rmtree, for_this_process, ignore_errors=True)
    return Path(for_this_process)


@cache
def is_private(folder: Path, mode: int = 0o755) -> bool:
    """Whether this user alone can write in `folder`, which is made if it is missing."""
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        status = folder.stat()
        if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            return False
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(b"a full disk or quota fails only here")
    except OSError:
        return False
    return True
