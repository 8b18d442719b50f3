# The bridge to the planner. It writes a file for each job that is due, named by a digest of the job's inputs,
# settings and code. A rule runs such a file, so Snakemake's own rerun triggers have nothing to guess.

import math
import os
import shlex
import sys
from functools import cache

import pipeline
from pipeline.errors import InputError
from pipeline.planning.cards import visible_cards
from pipeline.planning.planner import Planner
from pipeline.planning.template import TEMPLATE
from pipeline.progress import start_logging


def plainly(function, *arguments):
    """Stop with the message alone, which Snakemake would bury in a traceback."""
    try:
        return function(*arguments)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)


@cache
def ask(question, *arguments):
    workflow.iocache.deactivate()  # its folder listings would miss the job files that are about to be written
    return plainly(getattr(PLANNER, question), *arguments)


def job_inputs(question, *names):
    return unpack(lambda wildcards: ask(question, *(wildcards[name] for name in names)))


def planned(rule_name):
    return unpack(lambda wildcards: ask("planned", rule_name, wildcards.job))


def on_cluster():
    return workflow.remote_exec or workflow.non_local_exec


def threads_of(rule_name, at_most=None):
    """On one machine, a job that may use a GPU gets that card's share of the cores, so there is a job for each card."""

    def threads(wildcards):
        if on_cluster():
            return min(ask("hardware", rule_name, wildcards.job)[0], at_most or sys.maxsize)
        compute = PLANNER.config.compute
        cards = 0 if at_most or compute.device == "cpu" else len(visible_cards())
        share = (compute.processes if rule_name == "train" else 1) / cards if cards else 1
        return at_most or math.ceil(workflow.cores * min(share, 1))

    return threads


def gpus_of(rule_name):
    return lambda wildcards: ask("hardware", rule_name, wildcards.job)[1] if on_cluster() else 0


def literally(text):
    return text.replace("{", "{{").replace("}", "}}")


def manifest(rule_name):
    return os.path.join(literally(str(PLANNER.cache)), "jobs", rule_name, "{job}.parquet")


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
    kind="submission|validation|truth",
    study=r"[^/]+",
    task="semantic|instance",
