from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def import_cycle(package):
    """The modules along one cycle, or None. Imports inside functions count."""
    graph = grimp.build_graph(package, cache_dir=None)
    try:
        TopologicalSorter({name: graph.find_modules_directly_imported_by(name) for name in graph.modules}).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_no_module_imports_itself_by_way_of_others():
    assert import_cycle("pipeline") is None


@pytest.mark.parametrize("statement", ["import circular.first", "from . import first", "from .first import value"])
def test_a_cycle_through_a_function_is_found(statement, tmp_path, monkeypatch):
    sources = {"__init__": "", "first": "import circular.second", "second": f"def late():\n    {statement}"}
    (tmp_path / "circular").mkdir()
    for name, source in sources.items():
        (tmp_path / "circular" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert set(import_cycle("circular")) == {"circular.first", "circular.second"}
