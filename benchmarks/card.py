"""Check and time all that runs on a GPU, on synthetic rooms. Writes results/card.json, and a log for each check."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import yaml

from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.devices import choose_backend
from pipeline.planning.template import make_working_folder
from tests.support.files import write_ply

LOGS = Path("results/card").resolve()
TESTS = "tests/ops/test_triton.py", *(f"tests/models/test_{each}.py" for each in ("networks", "baselines", "replay"))
BACKBONES = "gacnet", "pointnet2", "dgcnn", "point_transformer", "ptv3", "probe"
EXPERIMENTS = {
    "plus_offsets": {"extends": ["demo", "plus"], "grouping": {"method": "offsets"}},
    "plus_queries": {"extends": ["demo", "plus"], "grouping": {"method": "queries"}},
    **{name: {"extends": "demo", "model": {"name": name}} for name in BACKBONES},
}
LEAST_ACCURACY = 0.6
ONE_THREAD_EACH = ["--set-threads", *(f"{rule}=1" for rule in ("encode_views", "train", "fit_scores", "predict"))]


@dataclass(frozen=True)
class Check:
    name: str
    folder: Path  # a working folder of its own

    def python(self, *arguments: str | Path, cwd: Path | None = None, **environment: str) -> None:
        with (LOGS / f"{self.name}.log").open("a") as log:
            command = [sys.executable, *map(str, arguments)]
            subprocess.run(command, cwd=cwd, env=os.environ | environment, stdout=log, stderr=log, check=True)

    def train(self, experiments: list[str], precision: str = "auto", **environment: str) -> dict[str, float]:
        """Each one's mIoU. They share the card, since none of these small networks fills it."""
        make_working_folder(self.folder)
        config = {"experiments": EXPERIMENTS, "compute": {"precision": precision}}
        (self.folder / "card.yaml").write_text(yaml.safe_dump(config))
        targets = {name: f"results/{name}/metrics.json" for name in experiments}
        options = "--cores", "all", "--configfile", "card.yaml", *ONE_THREAD_EACH
        self.python("-m", "snakemake", *targets.values(), *options, cwd=self.folder, **environment)
        scores = {name: json.loads((self.folder / path).read_text())["semantic"] for name, path in targets.items()}
        if poor := [name for name, found in scores.items() if not found["accuracy"] > LEAST_ACCURACY]:
            raise AssertionError(f"{', '.join(poor)} did not learn: {scores}")
        return {name: found["miou"] for name, found in scores.items()}

    def segment(self, *options: str | Path) -> None:
        scan = generate_room(100)[0]
        write_ply(self.folder / "room.ply", scan.xyz, scan.rgb, scan.faces)
        command = "from pipeline.cli import app; app()"
        self.python("-c", command, "segment", self.folder / "room.ply", *options, "--out", self.folder / "room")


def benchmarks(check: Check) -> dict[str, object]:
    check.python("-m", "benchmarks", "--bare", "--out", check.folder / "timed.json")
    return json.loads((check.folder / "timed.json").read_text())


def tests(check: Check) -> None:
    check.python("-m", "pytest", *TESTS)


def recipes(check: Check) -> dict[str, float]:
    scores = check.train(["demo", *EXPERIMENTS])
    check.segment("--model", check.folder / "results/plus_queries/model", "--no-search")
    return scores


def fp16(check: Check) -> dict[str, float]:
    return check.train(["demo"], precision="fp16")


def fallback(check: Check) -> dict[str, float]:
    """Without a compiler, Triton cannot run, and the references take over."""
    scores = check.train(["demo"], CC="false")
    if "slower references" not in (LOGS / f"{check.name}.log").read_text():
        raise AssertionError("The references were not used")
    return scores


def words(check: Check) -> None:
    check.segment("--labels", "wall,floor,table,chair")


CHECKS = {each.__name__: each for each in (benchmarks, tests, recipes, fp16, fallback, words)}


def outcome(run: Callable[[Check], object]) -> dict[str, object]:
    start = time.perf_counter()
    (LOGS / f"{run.__name__}.log").write_text("")
    with tempfile.TemporaryDirectory() as folder:
        try:
            found = {"passed": True, "figures": run(Check(run.__name__, Path(folder)))}
        except (subprocess.CalledProcessError, AssertionError) as error:
            found = {"passed": False, "error": f"{error}; see {LOGS / run.__name__}.log"}
    found["seconds"] = time.perf_counter() - start
    print(run.__name__, found, flush=True)
    return found


def main(names: list[str]) -> int:
    """The benchmarks have the card to themselves, and then the other checks run side by side."""
    hardware = str(choose_backend("cuda"))
    LOGS.mkdir(parents=True, exist_ok=True)
    chosen = names or list(CHECKS)
    results = {"benchmarks": outcome(benchmarks)} if "benchmarks" in chosen else {}
    others = [name for name in chosen if name not in results]
    with ThreadPoolExecutor() as pool:
        results |= zip(others, pool.map(outcome, [CHECKS[name] for name in others]), strict=True)
    LOGS.with_suffix(".json").write_text(json.dumps({"hardware": hardware, **results}, indent=2) + "\n")
    return sum(not each["passed"] for each in results.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
