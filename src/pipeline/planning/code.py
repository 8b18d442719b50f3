"""Digests of a stage's code: the syntax trees of the modules it imports, without docstrings, comments or layout."""

import ast
from functools import cache
from pathlib import Path

from pipeline.store.fingerprints import digest

PACKAGE = Path(__file__).parents[1]
# These decide where and how fast a result is made, never what it is.
PLUMBING = ("store", "settings", "planning", "cli", "progress", "errors", "devices", "stages.running")


def code_digest(roots: tuple[str, ...], without: tuple[str, ...] = ()) -> str:
    return digest({name: _parse(name)[0] for name in modules_under(roots, without)})


@cache
def modules_under(roots: tuple[str, ...], without: tuple[str, ...] = ()) -> list[str]:
    """`roots` and all that they import from the package, wherever the import stands."""
    left_out = tuple(f"{name}." for name in (*without, *(f"pipeline.{name}" for name in PLUMBING)))
    found, waiting = set(), list(roots)
    while waiting:
        name = waiting.pop()
        if name not in found and not f"{name}.".startswith(left_out) and _source_file(name).is_file():
            found.add(name)
            waiting += _parse(name)[1]
    return sorted(found)


def _source_file(name: str) -> Path:
    path = PACKAGE.joinpath(*name.split(".")[1:])
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _parse(name: str) -> tuple[str, list[str]]:
    """A module's digest, and the dotted names that it imports."""
    path = _source_file(name)
    tree, imports = ast.parse(path.read_bytes(), path), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                line for line in node.body if not (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
            ]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = path.parent.relative_to(PACKAGE.parent).parts
            base = ".".join(
                [*(package[: len(package) + 1 - node.level] if node.level else ()), *filter(None, [node.module])]
            )
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    templates = [file for suffix in (".html", ".js") if (file := path.with_suffix(suffix)).is_file()]
    text = [ast.unparse(tree), *(template.read_text("utf-8") for template in templates)]
    return digest(text), [each for each in imports if each.startswith("pipeline.")]
