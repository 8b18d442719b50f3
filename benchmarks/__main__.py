"""Run benchmarks and write results/benchmarks.json. --bare needs only torch, NumPy, Numba, timm and Triton."""

import argparse
import json
from importlib import import_module
from pathlib import Path

import torch

from benchmarks.scene import load_room
from pipeline.devices import choose_backend

BARE = {
    "attention": "kernels",
    "sparse_conv_step": "kernels",
    "edge_conv": "kernels",
    "inference": "networks",
    "crse_step": "networks",
}
BENCHMARKS = {"projection": "preparation", "cache_size": "preparation", **BARE}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--bare", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks.json"))
    arguments = parser.parse_args()

    torch.manual_seed(0)
    backend, room = choose_backend(), load_room()
    context = {"scene": str(room), "hardware": f"{backend}, {torch.get_num_threads()} threads"}
    print(*context.values(), sep="\n")
    results = {}
    for name in arguments.only or (BARE if arguments.bare else BENCHMARKS):
        result = getattr(import_module(f"benchmarks.{BENCHMARKS[name]}"), name)(room, backend)
        print(f"{name:17}", *(f"{key} {value:.3g}," for key, value in result.items() if key != "unit"), result["unit"])
        results[name] = result | context
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
