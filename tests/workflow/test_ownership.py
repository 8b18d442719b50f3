"""The workflow and `clean` replace and delete only what they wrote, and what no other folder uses."""

import shutil
import zipfile

import pytest
from support.files import write
from support.own_folder import TARGET, VAL, configure
from support.projects import FROM_PREDICT, rules_in

CLEAN = "clean", "--delete", "--configfile", "mine.yaml"
REGROUPED = {"grouping": {"min_points": 5}}


def test_a_new_report_leaves_a_users_files_beside_its_own(project):
    results = project.folder / "results/mine"
    mine = [write(results / name, "mine") for name in ("notes.txt", "model/notes.txt", "predictions/mine.parquet")]
    (results / f"predictions/{VAL}.parquet").unlink()
    assert rules_in(project.run(TARGET)) == {"report"}
    assert [path.read_text() for path in mine] == ["mine"] * 3 and (results / f"predictions/{VAL}.parquet").is_file()


@pytest.mark.parametrize("name", ["report.html", "model/model.json"])
def test_an_edited_result_stops_the_run_that_would_replace_it(project, name):
    path = project.folder / "results/mine" / name
    edited = write(path, path.read_text() + " ").read_text()
    assert f"{name} has been changed" in project.run(TARGET, "--force", fails=True)
    assert path.read_text() == edited


def test_results_from_before_receipts_are_copied_aside(project):
    results = project.folder / "results/mine"
    (results / ".metrics.json.receipt").rename(results / ".metrics.json.job")
    write(results / "report.html", "edited")
    project.run(TARGET)
    assert (results / "earlier-result/report.html").read_text() == "edited" != (results / "report.html").read_text()
    assert (results / "earlier-result/model/weights.safetensors").is_file()


def test_clean_spares_strangers_even_under_names_like_ours(project):
    cache, key = project.folder / "cache", "0123456789abcdef0123"
    names = "jobs/thesis/submit.sh", "code/backup.zip", "maps/site.zip", "train/notes/lock", "scan/.old.partial"
    mine = [write(cache / name, "mine") for name in (*names, f"jobs/train/train-{key}.json", f"scores/{key}.parquet")]
    mine.append(shutil.copy(scan := next(cache.glob("scan/*.zip")), scan.with_name(f"{scan.stem} backup.zip")))
    for folder in "scan", "code":
        with zipfile.ZipFile(cache / folder / f"{key}.zip", "w") as archive:
            archive.writestr("mine", "")
        mine.append(cache / folder / f"{key}.zip")
    (model,) = cache.glob("train/*-*")
    mine.append(write(model / "model/notes.txt", "mine"))
    shutil.rmtree(project.folder / "results")
    project.configure()

    project.command(*CLEAN, "--model", model.name)
    assert all(path.exists() for path in mine)
    assert not scan.exists() and not (model / "model/weights.safetensors").exists()


def test_clean_spares_what_another_folder_uses_of_a_shared_cache(project, tmp_path):
    other = project.copied_to(tmp_path / "other")
    shutil.rmtree(other.folder / "cache")
    configure(other, experiment=REGROUPED, cache=str(project.folder / "cache"))
    assert rules_in(other.run(TARGET)) == FROM_PREDICT

    before = project.artifacts()
    assert f"What {other.folder} uses is spared" in project.command(*CLEAN)
    other.command(*CLEAN)
    assert project.artifacts() == before and project.due(TARGET) == other.due(TARGET) == set()

    configure(other, cache=str(project.folder / "cache"))
    other.run(TARGET)
    other.command(*CLEAN)
    assert sorted(name.split("/")[0] for name, _ in before - project.artifacts()) == ["predictions", "scores"]
