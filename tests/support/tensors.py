"""Seeded inputs for kernels and models. Needs only torch and NumPy."""

import numpy as np
import torch

from pipeline.models.base import Features, Output
from pipeline.ops.voxels import Grid
from pipeline.ops.windows import BINS, SIGNALS, Cut, partition
from pipeline.records.samples import Sample
from pipeline.records.views import Links

# With no GPU, conftest.py turns on Triton's interpreter, which runs the same kernels on CPU tensors.
TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def error(found, wanted):
    found, wanted = found.detach().double().cpu(), wanted.detach().double().cpu()
    return float((found - wanted).norm() / wanted.norm().clamp(min=1e-12))


def with_gradients(function, *inputs):
    """The output, then the gradient of each input under a fixed random cotangent."""
    inputs = [tensor.detach().clone().requires_grad_() for tensor in inputs]
    out = function(*inputs)
    cotangent = torch.randn(out.shape, generator=torch.Generator().manual_seed(0)).to(out)
    return [out, *torch.autograd.grad(out, inputs, cotangent)]


def random_grid(count, extent, samples=2, device="cpu"):
    coords = torch.cat([torch.randint(samples, (count, 1)), torch.randint(extent, (count, 3))], 1)
    return Grid.holding(coords.to(device))[0]


def attention_inputs(count, extent, capacity, heads, width, device="cpu"):
    grid = random_grid(count, extent, device=device)
    features = torch.randn(len(grid), 16) * (torch.rand(len(grid), 1) > 0.2)
    windows = partition([Cut(grid, 5, 1, torch.rand(len(grid), 3).to(device), features.to(device))], capacity)[0]
    tensors = torch.randn(len(grid), 3, heads, width), torch.randn(SIGNALS, BINS, heads), 2 * torch.rand(heads)
    return [tensor.to(device) for tensor in tensors], windows


def random_links(rng, points, views):
    count = rng.integers(0, 4, points).astype(np.uint16)
    total = int(count.sum())
    uv = rng.integers(0, 65536, (total, 2)).astype(np.uint16)
    uv[:4] = [[0, 0], [65535, 65535], [0, 65535], [32768, 0]][:total]
    return Links(count, rng.integers(0, views, total).astype(np.uint16), uv)


def random_sample(seed, points=600, classes=4, channels=32):
    rng = np.random.default_rng(seed)
    xyz = (rng.random((points, 3)) * (0.6, 0.6, 0.1)).astype(np.float32)
    label = (xyz[:, 0] / 0.6 * classes).astype(np.int32)
    centre = np.stack([xyz[label == index].mean(0) for index in label])
    return Sample(
        xyz=xyz,
        rgb=np.eye(3, dtype=np.float32)[label % 3] * rng.uniform(0.5, 1, (points, 1)).astype(np.float32),
        normal=np.tile(np.float32([0, 0, 1]), (points, 1)),
        links=random_links(rng, points, 3),
        maps=(rng.normal(size=(3, 4, 5, channels)) / channels**0.5).astype(np.float16),
        patches=rng.integers(0, 256, (points, 16, 16, 3), np.uint8),
        label=label,
        instance=label + 1,
        offset=centre - xyz,
    )


def output_by_point(logits, cues=None):
    """What a network gives whose tokens are the points of one sample."""
    return Output(Features(logits, torch.arange(len(logits)), [len(logits)]), logits, cues)
