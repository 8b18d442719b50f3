"""Our files in a user's folder."""

import os
from itertools import count

import pytest
from support.files import write

from pipeline.errors import InputError
from pipeline.store.owned import OwnedFiles

OLD = {"labels": "old", "names": "old", "deep/extra": "old"}
NEW = {"labels": "new", "names": "new", "more": "new"}


def put(folder, files, **options):
    with OwnedFiles(folder, "test", **options).replacing() as draft:
        for name, text in files.items():
            write(draft / name, text)


def shown(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "/." not in f"/{path.relative_to(folder)}")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_our_files_are_replaced_and_a_strangers_stay(tmp_path):
    put(tmp_path, OLD)
    write(tmp_path / "deep/notes", "mine")
    put(tmp_path, NEW)
    assert shown(tmp_path) == NEW | {"deep/notes": "mine"}


@pytest.mark.parametrize(
    ("name", "cause"), [("labels", "has been changed"), ("deep/extra", "has been changed"), ("more", "not scenelift's")]
)
def test_an_edit_or_a_stranger_in_the_way_stops_all_of_it(tmp_path, name, cause):
    put(tmp_path, OLD)
    before = (tmp_path / "labels").stat()
    os.utime(write(tmp_path / name, "own"), ns=(before.st_atime_ns, before.st_mtime_ns))  # of the same size and date
    with pytest.raises(InputError, match=f"{name} would be overwritten.*{cause}"):
        put(tmp_path, NEW)
    assert shown(tmp_path) == OLD | {name: "own"}


@pytest.mark.parametrize("is_killed", [False, True], ids=["Ctrl-C", "kill"])
def test_an_interruption_at_any_step_never_mixes_two_results(tmp_path, monkeypatch, is_killed):
    def interrupting(real, at, steps):
        def call(*arguments, **options):
            step = next(steps)
            if step == at or (is_killed and step > at):  # a killed process changes nothing more
                raise KeyboardInterrupt
            return real(*arguments, **options)

        return call

    outcomes = []
    for at in count():
        folder, steps = tmp_path / str(at), count()
        put(folder, OLD)
        with monkeypatch.context() as patched:
            for name in "replace", "unlink":
                patched.setattr(os, name, interrupting(getattr(os, name), at, steps))
            try:
                put(folder, NEW)
                break
            except KeyboardInterrupt:
                pass
        assert len(set(shown(folder).values())) <= 1 if is_killed else shown(folder) in (OLD, NEW)
        OwnedFiles(folder, "test").require_free(NEW)
        outcomes.append(shown(folder))
    assert all(each in (OLD, NEW) for each in outcomes) and outcomes[0] == OLD and outcomes[-1] == NEW


def test_files_from_before_receipts_are_copied_aside_once(tmp_path):
    write(tmp_path / "labels", "perhaps edited")
    write(tmp_path / "earlier-result/own", "mine")
    for _ in range(2):
        put(tmp_path, NEW, unreceipted=lambda _: OLD)
    assert shown(tmp_path) == NEW | {"earlier-result/own": "mine", "earlier-result-2/labels": "perhaps edited"}


def test_a_receipt_cannot_reach_out_of_its_folder(tmp_path):
    put(tmp_path / "out", {"a": "mine"})
    receipt = tmp_path / "out/.test.receipt"
    write(receipt, receipt.read_text().replace('"a"', '"../a"'))
    with pytest.raises(InputError, match="outside its folder"):
        put(write(tmp_path / "a", "mine").parent / "out", NEW)
    assert (tmp_path / "a").exists()
