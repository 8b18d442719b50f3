"""The working folders that `scenelift init` makes."""

from pathlib import Path

from pipeline.errors import InputError, some
from pipeline.wiring import TEMPLATE

SNAKEFILE = """\
# The rules come from the installed scenelift, so they always match its code. Settings are in config/.
from pipeline.planning.template import TEMPLATE


include: TEMPLATE / "workflow" / "Snakefile"


rule demo:
    default_target: True
    input:
        "results/demo/metrics.json",
"""


def make_working_folder(folder: Path) -> None:
    """Never overwrites: a file that differs from the template stops it before anything is written."""
    sources = [path for part in ("config", "profiles") for path in (TEMPLATE / part).rglob("*") if path.is_file()]
    contents = {folder / path.relative_to(TEMPLATE): path.read_bytes() for path in sources}
    contents[folder / "Snakefile"] = SNAKEFILE.encode()
    if clashes := [path for path, data in contents.items() if path.exists() and path.read_bytes() != data]:
        raise InputError(f"{some(clashes)} would be overwritten. Choose another folder, or move those files away.")
    for path, data in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    (folder / "data").mkdir(exist_ok=True)
