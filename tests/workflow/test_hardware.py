"""What the jobs ask of a machine with GPUs. The GPUs here are made up."""

import re

import pytest
from support.own_folder import TARGET, configure
from support.projects import rules_in


def job_of(rule, output):
    return re.search(rf"(?ms)^(?:local)?rule {rule}:.*?\n\n", output + "\n")[0]


@pytest.mark.parametrize(("gpus", "seeds", "threads"), [(4, 1, 8), (8, 1, 8), (4, 2, 4), (2, 3, 4)])
def test_the_trainings_that_are_due_share_all_the_cores_on_one_node(project, gpus, seeds, threads):
    project.environment["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(gpus)))
    project.cores = 8
    with (project.folder / "mine.yaml").open("a") as config:
        config.write(f"studies: {{s: {{variants: {{a: {{}}}}, seeds: {list(range(seeds))}}}}}\n")
    job = job_of("train", project.run("--dry-run", "results/mine/studies/s.html"))
    assert f"threads: {threads}\n" in job and re.search(r"\bnodes=1\b", job)


def test_a_gpu_that_cannot_be_used_stops_the_run_before_any_preparation(project):
    configure(project, compute={"device": "cuda"}, experiment={"normals": {"neighbours": 9}})
    project.environment["CUDA_VISIBLE_DEVICES"] = ""
    assert rules_in(project.run(TARGET, fails=True)) == {"check_machine"}

    configure(project, compute={"device": "cpu"}, experiment={"normals": {"neighbours": 9}})
    assert "check_machine" not in project.due(TARGET)


def test_snakemake_needs_no_home_to_write_to(project):
    project.environment["XDG_CACHE_HOME"] = project.environment["HOME"] = "/proc/read-only"
    assert project.due(TARGET) == set()
