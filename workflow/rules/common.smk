# The bridge to the planner. It writes a file for each job that is due, named by a digest of the job's inputs,
# settings and code. A rule runs such a file, so Snakemake's own rerun triggers have nothing to guess.

import os
import shlex
import sys
from functools import cache

import pipeline
from pipeline.errors import InputError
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
shell.prefix(literally('run_job() { %s "$@"; }; ' % RUNNER))


wildcard_constraints:
    experiment=r"[^/]+",
    job=r"[^/]+",
    study=r"[^/]+",
    task="semantic|instance",
