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
    "discrepancy": "kernels",
    "sparse_conv_step": "kernels",
    "edge_conv": "kernels",
    "inference": "networks",
    "train_step": "networks",
    "train_memory": "networks",
    "gacnet_step": "networks",
}
BENCHMARKS = {
    **dict.fromkeys(("prepare", "projection", "cache_size"), "preparation"),
    **BARE,
    **dict.fromkeys(("sparse_conv", "ptv3", "ptv3_128", "normals"), "peers"),
}
ON_A_GPU = {**BARE, "prepare_in_memory": "encoding"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS | ON_A_GPU)
    parser.add_argument("--bare", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks.json"))
    arguments = parser.parse_args()

    torch.manual_seed(0)
    backend, room = choose_backend(), load_room()
    context = {"scene": str(room), "hardware": f"{backend}, {torch.get_num_threads()} threads"}
    print(*context.values(), sep="\n")
    results, bare = {}, ON_A_GPU if backend.device.type == "cuda" else BARE
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    for name in arguments.only or (bare if arguments.bare else BENCHMARKS):
        try:
            result = getattr(import_module(f"benchmarks.{(BENCHMARKS | ON_A_GPU)[name]}"), name)(room, backend)
        except ImportError as error:  # Open3D needs system libraries, and spconv is built for Linux alone
            print(f"{name:17} did not run: {error}")
            continue
        print(
            f"{name:17}",
            *(f"{key} {value:.3g}," for key, value in result.items() if key != "unit"),
            result["unit"],
            flush=True,
        )
        results[name] = result | context
        arguments.out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
