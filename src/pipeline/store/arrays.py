"""Named arrays as one zarr zip store, which any zarr reader opens.

Members pass through memory so that the zip's checksums cover every read, and so that threads do not queue behind
zarr's one event loop for the disk.
"""

import json
import mmap
import struct
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from pipeline.errors import InputError
from pipeline.records import Array
from pipeline.store.files import FORMAT_VERSION, atomically, require_version

RUN_AGAIN = "Run again to remake it."
ZIP_HEADER = struct.Struct("<26xHH")  # before a member's data; it ends with the lengths of two fields that follow it


def write_arrays(
    path: Path, arrays: Mapping[str, Array], notes: dict[str, Any], compress: Collection[str] = ()
) -> None:
    members: dict[str, Any] = {}
    attributes = {"format_version": FORMAT_VERSION, "arrays": list(arrays), "notes": notes}
    group = zarr.create_group(MemoryStore(members), attributes=attributes)
    for name, values in arrays.items():
        group.create_array(
            name,
            data=values,
            chunks=tuple(max(1, side) for side in values.shape),
            compressors=BloscCodec(cname="zstd", clevel=1) if name in compress else None,
            config={"write_empty_chunks": True},
        )
    with atomically(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name in sorted(members, key=lambda name: -len(members[name])):  # feature maps then lie aligned
            archive.writestr(name, members[name].as_numpy_array().data)


def read_arrays(path: Path, remedy: str | None = None) -> tuple[dict[str, Array], dict[str, Any]]:
    """`remedy` is for a file outside the cache, which is never deleted."""
    members, attributes = _whole_members(path, remedy)
    store = MemoryStore({name: Buffer.from_bytes(data) for name, data in members.items()}, read_only=True)
    arrays = {
        name: np.asarray(zarr.open_array(store, path=name, zarr_format=3, mode="r")[...])
        for name in attributes["arrays"]
    }
    return arrays, attributes["notes"]


def map_array(path: Path, name: str) -> Array:
    """An uncompressed array whose parts are read only as they are used. No checksum covers that, so check it first."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        described = json.loads(archive.read(f"{name}/zarr.json"))
        header = archive.getinfo(_chunk_name(name, described["shape"])).header_offset
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY, trackfd=False)
    start = header + ZIP_HEADER.size + sum(ZIP_HEADER.unpack_from(memory, header))
    return np.require(np.ndarray(described["shape"], described["data_type"], memory, start), requirements=["ALIGNED"])


def read_notes(path: Path, remedy: str | None = None) -> dict[str, Any]:
    return _whole_members(path, remedy)[1]["notes"]


def _whole_members(path: Path, remedy: str | None) -> tuple[dict[str, bytes], dict[str, Any]]:
    """A damaged store in the cache is deleted, so that the next run makes it again."""
    try:
        members, attributes = _read_members(path)
    except FileNotFoundError as error:
        raise InputError(f"{path} is gone. {remedy or RUN_AGAIN}") from error
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError, NotImplementedError) as error:
        if remedy:
            raise InputError(f"Cannot read {path}: {error}. {remedy}") from error
        path.unlink(missing_ok=True)
        raise InputError(f"The cached file {path} was damaged ({error}) and is now deleted. {RUN_AGAIN}") from error
    require_version(attributes["format_version"], path)
    return members, attributes


def _read_members(path: Path) -> tuple[dict[str, bytes], dict[str, Any]]:
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    attributes = json.loads(members["zarr.json"])["attributes"]
    for name in attributes["arrays"]:
        shape = json.loads(members[f"{name}/zarr.json"])["shape"]
        if all(shape) and _chunk_name(name, shape) not in members:  # zarr would read it as zeros
            raise ValueError(f"the data of `{name}` is missing")
    return members, attributes


def _chunk_name(name: str, shape: list[int]) -> str:
    """Each array is one chunk."""
    return "/".join([name, "c", *"0" * len(shape)])
