"""Writing whole or not at all, and the format version that everything stored carries."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import InputError

FORMAT_VERSION = 1
DRAFTS = f".{'[0-9a-f]' * 32}.partial"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a name at which to make a file or folder, which becomes `path` only if the block succeeds.

    A file replaces the one that is there. A folder never does.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        if error.filename is not None and not os.fspath(error.filename).startswith(str(draft)):
            raise
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Free space there, or choose another place."
        ) from error
    finally:
        remove(draft)


def remove_drafts(folder: Path) -> None:
    """What killed writers left. Only for a folder that nothing else is writing to."""
    for draft in folder.glob(DRAFTS):
        remove(draft)


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with atomically(path) as draft:
        draft.write_bytes(data)


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    write_bytes(path, f"{json.dumps(value, indent=indent, allow_nan=False)}\n".encode())


def require_version(found: object, path: Path) -> None:
    if found != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {found}, and this scenelift reads {FORMAT_VERSION}. Upgrade scenelift."
        )
