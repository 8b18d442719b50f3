"""The files of a result, and the rule that only those are ever replaced."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.errors import InputError, some
from pipeline.lifting.alignment import MisalignedError
from pipeline.store.arrays import read_notes
from pipeline.store.owned import OwnedFiles

LABELLED, SURFACE = "labelled.ply", "surface.ply"
CLASSES, OBJECTS = "classes.txt", "objects.csv"
FEATURES, PAGE = "features.zip", "report.html"
OUTPUTS = LABELLED, SURFACE, CLASSES, OBJECTS, PAGE, FEATURES
OVERLAY = "misaligned.jpg"


def result_files(folder: Path) -> OwnedFiles:
    return OwnedFiles(folder, "segment", unreceipted=_of_the_first_release)


def require_free(folder: Path, inputs: Sequence[Path]) -> None:
    """An earlier result is replaced only while it is unchanged, and is not itself the input."""
    read = {path.resolve() for path in inputs}
    taken = [folder / name for name in OUTPUTS if (folder / name).exists()]
    if own := [path for path in taken if read & {path.resolve(), folder.resolve()}]:
        raise InputError(f"{some(own)} would be overwritten. Name another folder with --out.")
    result_files(folder).require_free(OUTPUTS)


@contextmanager
def picturing_misalignment(folder: Path) -> Iterator[None]:
    """If frames do not line up, the error names a picture of that."""
    try:
        yield
    except MisalignedError as error:
        try:
            with result_files(folder).replacing(and_the_rest=False) as draft:
                (draft / OVERLAY).write_bytes(error.overlay)
        except InputError:
            raise InputError(f"{error} For a picture, run `scenelift check` on them.") from None
        raise InputError(f"{error} See {folder / OVERLAY}.") from None


def _of_the_first_release(folder: Path) -> Sequence[str]:
    with suppress(InputError, OSError):
        if "facts" in read_notes(folder / FEATURES, remedy="It is someone else's."):
            return OUTPUTS
    return ()
