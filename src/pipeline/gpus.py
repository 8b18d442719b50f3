"""The NVIDIA GPUs of this machine, found without torch, and the build of torch that suits them."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

Version = tuple[int, int]  # major, minor: of CUDA, or a GPU's compute capability

GPU_NAME = re.compile(r"\d+|(GPU|MIG)-.+")  # an index or a UUID


@dataclass(frozen=True)
class TorchBuild:
    name: str
    cuda_major: int  # it runs on any driver of this major version of CUDA, or a later one
    driver: int  # the first driver release that is one
    oldest_gpu: Version
    newest_gpu: Version

    def serves(self, capability: Version) -> bool:
        return self.oldest_gpu <= capability <= self.newest_gpu

    @property
    def command(self) -> str:
        index = f"https://download.pytorch.org/whl/{self.name}"
        return f"pip install --force-reinstall torch torchvision --index-url {index}"


# The published builds of torch 2.11 and later, best first. cu128 ended with 2.11, so it is the last resort.
TORCH_BUILDS = (
    TorchBuild("cu130", cuda_major=13, driver=580, oldest_gpu=(7, 5), newest_gpu=(12, 9)),
    TorchBuild("cu126", cuda_major=12, driver=525, oldest_gpu=(5, 0), newest_gpu=(9, 0)),
    TorchBuild("cu128", cuda_major=12, driver=525, oldest_gpu=(7, 5), newest_gpu=(12, 9)),
)


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES would name them."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        # CUDA stops at the first entry that names no GPU, such as -1 or SLURM's NoDevFiles.
        return list(takewhile(GPU_NAME.fullmatch, listed.replace(" ", "").split(",")))
    if uuids := _query("uuid").split():
        return uuids
    return [str(index) for index in range(int(os.environ.get("SLURM_GPUS_ON_NODE") or 0))]


def driver_cuda() -> Version | None:
    """The newest version of CUDA that the driver supports, if nvidia-smi tells."""
    found = re.search(r"CUDA [\w ]*Version *: *(\d+)\.(\d+)", _nvidia_smi().stdout)
    return (int(found[1]), int(found[2])) if found else None


def driver_is_half_upgraded() -> bool:
    """After an upgrade, the driver's new libraries refuse the old module that still runs, and no GPU is listed."""
    return "version mismatch" in _nvidia_smi().stdout


def compute_capability() -> Version | None:
    """That of the first visible GPU, if nvidia-smi tells."""
    first = [f"--id={name}" for name in visible_gpus()[:1] if not name.startswith("MIG")]
    found = re.search(r"(?m)^(\d+)\.(\d+)$", _query("compute_cap", *first))
    return (int(found[1]), int(found[2])) if found else None


def what_to_install(driver: Version | None, capability: Version | None) -> str:
    """A sentence that names the build of torch for a driver's CUDA version and a GPU. Either may be unknown."""
    builds = [build for build in TORCH_BUILDS if capability is None or build.serves(capability)]
    if not builds:
        return "We know no build of torch for this GPU; see https://pytorch.org/get-started/locally."
    least_demanding = min(builds, key=lambda build: build.cuda_major)
    runnable = [least_demanding] if driver is None else [build for build in builds if build.cuda_major <= driver[0]]
    if runnable:
        return f"Install the {runnable[0].name} build: `{runnable[0].command}`."
    return (
        f"Update the NVIDIA driver to release {least_demanding.driver} or later, and install the "
        f"{least_demanding.name} build: `{least_demanding.command}`."
    )


def _query(field: str, *options: str) -> str:
    """A line for each GPU, or nothing if nvidia-smi fails."""
    result = _nvidia_smi(f"--query-gpu={field}", "--format=csv,noheader", *options)
    return "" if result.returncode else result.stdout


def _nvidia_smi(*options: str) -> subprocess.CompletedProcess[str]:
    """Without the program, the status is a shell's for a missing command."""
    program = shutil.which("nvidia-smi")
    return _run(program, *options) if program else subprocess.CompletedProcess(options, returncode=127, stdout="")


@cache
def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True)
