"""The stages, as their rules in workflow/rules/ declare them. docs/extending.md explains what a rule may say.

The rules are read as text, so that `segment` and `clean` follow them without starting Snakemake.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from pipeline.settings.compute import ComputeSettings
from pipeline.wiring import TEMPLATE

WORKFLOW = TEMPLATE / "workflow"
INCLUDE = re.compile(r'(?m)^include: "(.+)"')
RULE = re.compile(r"(?m)^rule (\w+):\n((?:(?: .*)?\n)+)")
DIRECTIVE = re.compile(r"(?m)^    (?:input|output|params|resources):\n((?:        .*\n)+)")


@dataclass(frozen=True)
class Read:
    kind: str
    when: str = ""  # a condition; see `Setup.holds`


@dataclass(frozen=True)
class Setting:
    path: str  # an attribute of a `Setup` or of its experiment, such as "model.voxel_size"
    when: str = ""
    without: Sequence[str] = ()  # its fields that change nothing in what the stage writes
    unless: str = ""  # the condition under which they do


@dataclass
class Stage:
    """Its code is the module `pipeline.stages.<name>`, which gets each input and setting under its name in the rule."""

    name: str
    writes: str = ""  # a kind of artifact; empty for a stage that writes to results/
    reads: dict[str, Read] = field(default_factory=dict)
    waits_for: list[Read] = field(default_factory=list)  # these come first, and are in no key
    raw: str = ""  # the part of a scene's raw files that it reads: scan, truth or frames
    settings: dict[str, Setting] = field(default_factory=dict)
    context: dict[str, Setting] = field(default_factory=dict)  # these change no result, and are in no key
    code: list[str] = field(default_factory=list)  # settings that name more modules which it runs
    conditions: list[str] = field(default_factory=list)
    scenes: str | None = None  # the group of scenes that it takes together; None if it takes each alone
    gpus: int | str = 0  # how many it can use, or the setting that says so

    @property
    def module(self) -> str:
        return f"pipeline.stages.{self.name}"

    def gpus_under(self, compute: ComputeSettings) -> int:
        return getattr(compute, self.gpus.removeprefix("compute.")) if isinstance(self.gpus, str) else self.gpus


@cache
def declared_stages() -> dict[str, Stage]:
    """By name, in the order of their rules."""
    included = INCLUDE.findall((WORKFLOW / "Snakefile").read_text("utf-8"))
    rules = "\n".join((WORKFLOW / file).read_text("utf-8") for file in included)
    return {name: _stage(name, body) for name, body in RULE.findall(rules)}


def _stage(name: str, body: str) -> Stage:
    stage = Stage(name)
    for directive in DIRECTIVE.findall(body):
        for entry in ast.walk(ast.parse(f"directive(\n{directive})")):
            match entry:
                case ast.keyword(str(keyword), ast.Call(ast.Name(helper)) as call):
                    _declare(stage, keyword, helper, call)
    return stage


def _declare(stage: Stage, keyword: str, helper: str, call: ast.Call) -> None:
    """Takes in one line of a rule, `keyword=helper(...)`."""
    arguments = [ast.literal_eval(each) for each in call.args]
    options = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    match helper:
        case "manifest":
            stage.writes = keyword
        case "reads":
            stage.reads[keyword] = Read(*arguments, **options)
        case "waits_for":
            stage.waits_for.append(Read(*arguments, **options))
        case "raw":
            (stage.raw,) = arguments
        case "setting":
            stage.settings[keyword] = Setting(*arguments, **options)
        case "context":
            stage.context[keyword] = Setting(*arguments, **options)
        case "chosen_code":
            stage.code += arguments
        case "only_if":
            stage.conditions += arguments
        case "together":
            (stage.scenes,) = arguments
        case "gpus":
            (stage.gpus,) = arguments
