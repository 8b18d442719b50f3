"""Parquet tables that carry the format version and a few notes."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from pipeline.errors import reading
from pipeline.store.files import FORMAT_VERSION, atomically, require_version


def write_table(path: Path, data: dict[str, Any] | list[dict[str, Any]], notes: dict[str, Any] | None = None) -> None:
    """`data` is columns by name, or rows."""
    table = pa.table(data) if isinstance(data, dict) else pa.Table.from_pylist(data)
    metadata = {"scenelift": json.dumps({"format_version": FORMAT_VERSION, "notes": notes or {}})}
    with atomically(path) as draft:
        parquet.write_table(
            table.replace_schema_metadata(metadata), draft, compression="zstd", write_page_checksum=True
        )


def read_table(path: Path) -> tuple[pa.Table, dict[str, Any]]:
    with reading(path, "Delete it and run again."):
        table = parquet.ParquetFile(path, page_checksum_verification=True).read(use_threads=False)
        metadata = json.loads(table.schema.metadata[b"scenelift"])
    require_version(metadata["format_version"], path)
    return table, metadata["notes"]
