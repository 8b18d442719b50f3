"""What the cache holds that is ours and that no working folder uses any more."""

import json
import time
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pyarrow import parquet

from pipeline.errors import InputError
from pipeline.store.claims import Claim, all_claims, claim, this_folder
from pipeline.store.files import DRAFTS, remove
from pipeline.store.layout import CHECKPOINT, ENTRY, MODEL_FILES
from pipeline.store.published import publishing_jobs
from pipeline.store.runs import all_runs, find_run

MODEL_FOLDERS = "train", "kept"
IN_A_MODEL_FOLDER = *MODEL_FILES, *(f"model/{name}" for name in MODEL_FILES), CHECKPOINT, "lock"
STANDING_CLAIM = "config"  # tells other folders what this one still needs, once it has cleaned
DRAFT_SECONDS = 3600  # a younger draft may still be written to


@dataclass(frozen=True)
class Leftovers:
    """Places are relative to the cache."""

    cache: Path
    unused: list[str]
    unused_models: list[str]  # unfinished trainings too
    needed_here: set[str]  # by this folder's experiments
    ended: list[Claim]  # of this folder's earlier launches
    others: list[Claim]

    def bytes_in(self, place: str) -> int:
        path = self.cache / place
        return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())

    def model_named(self, name: str) -> str:
        """`name` is a run's id, or a model's key or the start of it."""
        run = find_run(name)
        keys = {Path(place).name: place for place in self.unused_models}
        if run:
            name = Path(_model_folder(run.model)).name
        found = [name] if name in keys else [key for key in keys if not run and len(name) > 5 and key.startswith(name)]
        if len(found) != 1:
            raise InputError(f"{name} is not one of the unused models. Run `scenelift clean` to list them.")
        return keys[found[0]]

    def delete(self, models: Sequence[str]) -> None:
        self._require_no_training()
        claim(self.cache, STANDING_CLAIM, self.needed_here | {run.model for run in all_runs()})
        for each in self.ended:
            each.file.unlink(missing_ok=True)
        for place in self.unused:
            remove(self.cache / place)
        for folder in (self.cache / place for place in models):
            for name in IN_A_MODEL_FOLDER:
                (folder / name).unlink(missing_ok=True)
            for emptied in folder / "model", folder:
                with suppress(OSError):  # it is gone, or holds someone else's file
                    emptied.rmdir()

    def _require_no_training(self) -> None:
        for lock in self.cache.glob("train/*/lock"):
            try:
                if ENTRY.fullmatch(lock.parent.name):
                    with FileLock(lock, timeout=0):
                        pass
            except Timeout:
                raise InputError(f"The training in {lock.parent} is running. Clean when it has ended.") from None


def find_leftovers(cache: Path, needed_here: set[str]) -> Leftovers:
    """In use is `needed_here`, what is behind results/, what queued jobs need, and what other folders claim."""
    used, ended, others = set(needed_here), [], []
    published = publishing_jobs()
    for each in all_claims(cache):
        if each.folder != this_folder(cache):
            others.append(each)
            used.update(each.places)
        elif each.file.stem == STANDING_CLAIM:  # `needed_here` renews it
            continue
        elif each.file.stem in published:
            used.update(each.places)
        elif each.may_be_queued(cache):  # an abandoned training can still be named for deletion
            used.update(place for place in each.places if not place.startswith("train/"))
        else:
            ended.append(each)
    used |= set(map(_model_folder, used))

    def unused(paths: Iterable[Path]) -> list[str]:
        return sorted({path.relative_to(cache).as_posix() for path in paths} - used)

    entries = [path for path in (*cache.glob("*/*"), *cache.glob("jobs/*/*")) if ENTRY.fullmatch(path.stem)]
    artifacts = [place for place in unused(entries) if _is_ours(cache / place)]
    models = unused(path for path in entries if _is_model_folder(path))
    return Leftovers(cache, artifacts + unused(_old_drafts(cache)), models, needed_here, ended, others)


def _model_folder(place: str) -> str:
    return place.removesuffix("/model")


def _is_model_folder(path: Path) -> bool:
    return path.parent.name in MODEL_FOLDERS and any((path / name).is_file() for name in IN_A_MODEL_FOLDER)


def _old_drafts(cache: Path) -> list[Path]:
    drafts = (*cache.glob(f"*/{DRAFTS}"), *cache.glob(f"*/*/{DRAFTS}"))
    return [draft for draft in drafts if draft.stat().st_mtime < time.time() - DRAFT_SECONDS]


def _is_ours(path: Path) -> bool:
    """A name with a key is not enough: the file must also carry our own marks."""
    with suppress(OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        if path.suffix == ".parquet":
            return b"scenelift" in parquet.read_schema(path).metadata
        if path.suffix == ".json":
            return {"snapshot", "job"} <= set(json.loads(path.read_bytes()))
        with zipfile.ZipFile(path) as archive:
            if path.parent.name == "code":
                return "planning/code.py" in archive.namelist()
            return {"format_version", "arrays", "notes"} == set(json.loads(archive.read("zarr.json"))["attributes"])
    return False
