"""What each working folder needs of a cache, so that folders which share one never clean away each other's work.

A launch claims every file of its plan. Only `scenelift clean`, in the same folder, gives a claim up.
"""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import reading
from pipeline.store.files import FORMAT_VERSION, require_version, write_json
from pipeline.store.fingerprints import digest

QUEUE_SECONDS = 30 * 86400  # a younger plan that is unfinished may still be waiting in a queue


@dataclass(frozen=True)
class Claim:
    file: Path  # named after the job that ends the plan
    folder: str
    places: list[str]  # relative to the cache

    def may_be_queued(self, cache: Path) -> bool:
        manifests = (place for place in self.places if place.startswith("jobs/") and place.endswith(".parquet"))
        is_recent = self.file.stat().st_mtime > time.time() - QUEUE_SECONDS
        return is_recent and not all((cache / manifest).exists() for manifest in manifests)


def this_folder(cache: Path) -> str:
    """A folder that holds its cache goes by no path, so that the two can move together."""
    return "." if Path.cwd().resolve() in cache.resolve().parents else str(Path.cwd().resolve())


def claim(cache: Path, name: str, places: Iterable[str]) -> None:
    folder = this_folder(cache)
    content = {"format_version": FORMAT_VERSION, "folder": folder, "places": sorted(places)}
    write_json(cache / "claims" / digest(folder) / f"{name}.claim", content, indent=None)


def all_claims(cache: Path) -> list[Claim]:
    return [_read_claim(file) for file in sorted(cache.glob("claims/*/*.claim"))]


def _read_claim(file: Path) -> Claim:
    with reading(file, "Delete it, and run that folder's experiments again before you clean."):
        data = json.loads(file.read_bytes())
        require_version(data["format_version"], file)
        return Claim(file, data["folder"], data["places"])
