"""The bridge to the planner.

The planner writes one file for each job that is due, named by a digest of the job's inputs, settings and code. A rule
runs such a file, so Snakemake's own rerun triggers have nothing to guess.
"""

import os
import sys
from functools import cache
from pathlib import Path

import pipeline
from pipeline.errors import InputError
from pipeline.planning.planner import Planner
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
    return plainly(getattr(PLANNER, question), *arguments)


def job_inputs(question, *names):
    return unpack(lambda wildcards: ask(question, *(wildcards[name] for name in names)))


def planned(rule_name):
    return unpack(lambda wildcards: ask("planned", rule_name, wildcards.job))


def manifest(rule_name):
    folder = str(PLANNER.cache / "jobs" / rule_name)
    return folder.replace("{", "{{").replace("}", "}}") + "/{job}.parquet"


start_logging()
PLANNER = plainly(Planner, config)

# Snakemake does not record Path parameters, so moving the installation reruns nothing.
USES_CONDA = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
RUNNER = [
    Path("python" if USES_CONDA else sys.executable),
    Path(workflow.current_basedir.get_path_or_uri(secret_free=True)).parent / "scripts" / "run_job.py",
    Path(pipeline.__file__),
]
RUN = "{params.runner:q} {input.job:q} {log:q}"


wildcard_constraints:
    experiment=r"[^/]+",
    job=r"[^/]+",
    study=r"[^/]+",
    task="semantic|instance",
