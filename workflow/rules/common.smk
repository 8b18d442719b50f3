# What a rule may say; docs/extending.md explains each word. The planner reads the same lines, and writes a plan for each
# job that is due. A job's name is a digest of its inputs, settings and code, so nothing stale can pass for done.

import os
import shlex
import sys
from functools import cache
from pathlib import Path

import pipeline
from pipeline.errors import InputError
from pipeline.gpus import visible_gpus
from pipeline.planning.graph import Flags
from pipeline.planning.planner import Planner
from pipeline.progress import start_logging
from pipeline.wiring import TEMPLATE
from pipeline.wiring.declarations import declared_stages


@cache
def flags():
    """Snakemake knows these only once it builds the graph of jobs."""
    asked = workflow.dag_settings
    named = {Path(each).parent.name or each for each in asked.forcerun}  # a rule, or a manifest in its folder
    return Flags(
        forced=set(declared_stages()) if asked.forceall else named,
        code_counts=any(trigger.name == "CODE" for trigger in asked.rerun_triggers),
        on_cluster=workflow.remote_exec or workflow.non_local_exec,
    )


def plainly(function, *arguments):
    """Stop with the message alone, which Snakemake would bury in a traceback."""
    try:
        return function(*arguments)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)


@cache
def ask(question, *arguments):
    workflow.iocache.deactivate()  # its folder listings would miss the plans that are about to be written
    PLANNER.flags = flags()
    return plainly(question, *arguments)


def job_of(wildcards):
    """The wildcards say which kind of result is meant."""
    match dict(wildcards.items()):
        case {"job": name}:
            return ask(PLANNER.planned, name)
        case {"experiment": experiment, "study": study}:
            return ask(PLANNER.study, experiment, study)
        case {"experiment": experiment, "task": task}:
            return ask(PLANNER.archive, experiment, wildcards.get("kind", "truth"), task)
    return ask(PLANNER.report, wildcards.experiment)


def in_cache(places):
    return [str(PLANNER.cache / place) for place in places]


def literally(text):
    return text.replace("{", "{{").replace("}", "}}")


# Inputs and outputs. Each is the manifest of a shard's artifacts.


def plan(wildcards):
    """The job's plan; and the check of the machine, where a GPU will be used."""
    job = job_of(wildcards)
    return {"plan": in_cache([job.plan])[0], "machine": waits_for("machine")(wildcards)}


def reads(kind, when=""):
    return lambda wildcards: in_cache(job_of(wildcards).needs.get(kind, []))


def waits_for(kind, when=""):
    return lambda wildcards: [ancient(path) for path in in_cache(job_of(wildcards).waits_for.get(kind, []))]


def every_stage(wildcards):
    return in_cache(job_of(wildcards).needs["all"])


def manifest(rule_name):
    return os.path.join(literally(str(PLANNER.cache)), "jobs", rule_name, "{job}.parquet")


# Parameters


def setting(path, when="", without=(), unless=""):
    def value(wildcards):
        job = job_of(wildcards)
        names = (name for name, each in declared_stages()[job.rule].settings.items() if each.path == path)
        return job.settings.get(next(names))

    return value


def as_written(*words):
    return " ".join(words)


raw = context = chosen_code = only_if = together = as_written  # these speak only to the planner


# Hardware


def cores(at_most):
    return lambda wildcards: min(job_of(wildcards).cpus, at_most) if flags().on_cluster else at_most


def cores_beside_gpus(wildcards):
    """On one machine, the jobs of a rule that can have a GPU at the same time share all the cores."""
    job = job_of(wildcards)
    if flags().on_cluster:
        return job.cpus
    at_once = min(len(visible_gpus()) // job.usable_gpus, len(PLANNER.due[job.rule])) if job.usable_gpus else 1
    return max(1, workflow.cores // max(1, at_once))


def gpus(count):
    return lambda wildcards: job_of(wildcards).gpus if flags().on_cluster else 0


start_logging()
PLANNER = plainly(Planner, config)

# Rules call a shell function. Snakemake records their commands and parameters, so a path there would rerun everything
# after a reinstall.
USES_CONDA = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
SCRIPT = TEMPLATE / "workflow" / "scripts" / "run_job.py"
RUNNER = shlex.join(["python" if USES_CONDA else sys.executable, str(SCRIPT), pipeline.__file__])
KILLED = "Error: the job was killed. If memory ran out, lower compute.micro_batch, blocks.max_points or --cores."
OWN_ALLOCATION = "SCENELIFT_OWN_ALLOCATION=1" if workflow.remote_exec and "SLURM_JOB_ID" in os.environ else ""
FUNCTION = 'run_job() { %s %s "$@"; status=$?; [ $status != 137 ] || echo "%s" | tee -a "$2" >&2; return $status; }; '
shell.prefix(literally(FUNCTION % (OWN_ALLOCATION, RUNNER, KILLED)))


wildcard_constraints:
    experiment=r"[^/]+",
    job=r"[^/]+",
    kind="submission|validation",
    study=r"[^/]+",
    task="semantic|instance",
