"""Root may write anywhere, so a folder is made unwritable here by putting a file in its way."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import pytest

import pipeline
from pipeline.kernel_cache import cached_njit, spare_folder

PROGRAM = """
import numpy as np
import pipeline.geometry.fusion, pipeline.geometry.rendering, pipeline.ops.attention, pipeline.ops.edge_conv
from pipeline.geometry.neighbours import describe_neighbourhoods

floor = np.random.default_rng(0).random((50, 3)) * (1, 1, 0)
print(abs(describe_neighbourhoods(floor, 8)[0][:, 2]).min())
"""
WITH_TRITON = """
import pipeline.ops.gpu
from triton.runtime.cache import get_cache_manager

get_cache_manager("00").put(b"", "kernel.cubin")
"""


def double(value):
    return 2 * value


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder of temporary files, for a user whose home cannot be written."""
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    for name in "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "TRITON_HOME", "TRITON_CACHE_DIR":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", None)
    spare_folder.cache_clear()
    yield tmp_path / "tmp"
    spare_folder.cache_clear()


def test_kernels_run_and_are_kept_when_neither_the_install_nor_the_home_can_be_written(temporary, tmp_path):
    install = tmp_path / "install"
    shutil.copytree(Path(pipeline.__file__).parent, install / "pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(install.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    has_triton = sys.platform == "linux"
    command = [sys.executable, "-c", PROGRAM + WITH_TRITON * has_triton]
    run = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(install)}, capture_output=True, text=True)
    assert run.stdout == "1.0\n" and run.returncode == 0, run.stderr
    assert list(spare_folder().rglob("*.nbc"))
    assert list(spare_folder().rglob("kernel.cubin")) or not has_triton
    assert spare_folder().parent == temporary
    assert spare_folder().stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("fault", ["open to all", "open to the group", "another user's", "a link"])
def test_a_folder_that_another_user_could_have_filled_is_passed_over(temporary, tmp_path, fault):
    expected = temporary / f"scenelift-kernels-{os.getuid()}"
    if fault == "a link":
        expected.symlink_to(tmp_path)
    else:
        expected.mkdir()
        expected.chmod({"open to all": 0o777, "open to the group": 0o770}.get(fault, 0o700))
    if fault == "another user's":
        if os.getuid():
            pytest.skip("only root can give a folder away")
        os.chown(expected, 12345, 12345)
    assert spare_folder() != expected
    assert spare_folder().stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("mode", "is_used"), [(0o755, True), (0o777, False)])
def test_numbas_own_folder_serves_only_if_it_is_private(temporary, tmp_path, monkeypatch, mode, is_used):
    chosen = tmp_path / "chosen"
    chosen.mkdir()
    chosen.chmod(mode)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(chosen))
    assert Path(cached_njit(double).stats.cache_path).is_relative_to(chosen if is_used else spare_folder())
    assert str(chosen) == numba.config.CACHE_DIR
