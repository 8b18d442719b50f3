"""What the workflow owns in results/."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pipeline.errors import InputError
from pipeline.store.layout import MODEL_FILES
from pipeline.store.owned import OwnedFiles, read_receipt
from pipeline.store.tables import read_table

RESULTS = Path("results")
REMEDY = "Move what you want to keep to another name, and run again."


def published_files(outputs: list[Path]) -> OwnedFiles:
    """The files of the rule that declares `outputs`, which lie in one folder."""
    first = outputs[0]

    def unreceipted(folder: Path) -> Iterator[str]:
        if not (folder / f".{first.name}.job").is_file():  # what the first release left in place of a receipt
            return
        yield from (output.name for output in outputs)
        if first.name == "metrics.json":
            yield from (f"model/{name}" for name in MODEL_FILES)
            for table in folder.glob("predictions/*.parquet"):
                with suppress(InputError):
                    read_table(table)
                    yield f"predictions/{table.name}"

    return OwnedFiles(first.parent, first.name, REMEDY, unreceipted)


def publishing_jobs() -> set[str]:
    """The names of the jobs that wrote what results/ holds now."""
    return {read_receipt(path).made_by for path in RESULTS.rglob(".*.receipt")}
