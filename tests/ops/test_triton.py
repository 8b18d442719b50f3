"""The GPU kernels: on a GPU if there is one, else in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.tensors import TRITON_DEVICE, attention_inputs, error, random_grid, random_links, with_gradients

from pipeline.ops.attention import StreamingAttention, materialised_attention
from pipeline.ops.lift import DeviceLinks, lift_reference
from pipeline.ops.sparse_conv import SparseConv, sparse_conv_reference
from pipeline.ops.voxels import Groups
from pipeline.ops.windows import discrepancy_reference

pytest.importorskip("triton", reason="Triton is Linux only")
from pipeline.ops.gpu import attention, discrepancy, lift, norm, sparse_conv

LIMITS = {torch.float32: 1e-4, torch.float16: 4e-3}
if TRITON_DEVICE == "cuda":  # the interpreter has no bf16
    LIMITS[torch.bfloat16] = 3e-2
each_dtype = pytest.mark.parametrize("dtype", LIMITS, ids=str)


@each_dtype
@pytest.mark.parametrize(("capacity", "heads", "width"), [(32, 2, 8), (80, 3, 16)])
def test_attention_matches_the_reference_with_all_gradients(capacity, heads, width, dtype):
    count, extent = (20000, 18) if TRITON_DEVICE == "cuda" else (300, 4)
    (qkv, *rest), windows = attention_inputs(count, extent, capacity, heads, width, TRITON_DEVICE)
    qkv = qkv.to(dtype)
    found = with_gradients(lambda *tensors: StreamingAttention.apply(*tensors, windows, attention), qkv, *rest)
    wanted = with_gradients(lambda *tensors: materialised_attention(*tensors, windows), qkv.float(), *rest)
    assert capacity <= attention.TILE or windows.sizes.max() > attention.TILE
    assert max(map(error, found, wanted)) < LIMITS[dtype]


@each_dtype
@pytest.mark.parametrize(("inputs", "outputs"), [(8, 20), (72, 66)])
def test_sparse_conv_matches_the_reference_with_all_gradients(inputs, outputs, dtype):
    grid = random_grid(*((9000, 20) if TRITON_DEVICE == "cuda" else (110, 4)), device=TRITON_DEVICE)
    x, weight = (torch.randn(*shape).to(TRITON_DEVICE, dtype) for shape in [(len(grid), inputs), (27, inputs, outputs)])
    found = with_gradients(lambda x, w: SparseConv.apply(x, w, grid.neighbours, sparse_conv), x, weight)
    wanted = with_gradients(lambda x, w: sparse_conv_reference(x, w, grid.neighbours), x.float(), weight.float())
    assert max(map(error, found, wanted)) < LIMITS[dtype]


@each_dtype
def test_lift_matches_the_reference(dtype):
    maps = torch.randn(4, 5, 7, 96).to(TRITON_DEVICE, torch.float16)
    links = DeviceLinks.of(random_links(np.random.default_rng(0), 80, 4), TRITON_DEVICE)
    groups = Groups.by_key(torch.randint(40, (80,)).to(TRITON_DEVICE))
    out = torch.full((len(groups), 96), torch.nan, dtype=dtype, device=TRITON_DEVICE)
    lift.lift(maps, links.start, links.view, links.uv, groups.order, groups.start, out)
    assert error(out, lift_reference(maps, links, groups.order, groups.start)) < LIMITS[dtype]


@each_dtype
@pytest.mark.parametrize("capacity", [20, 80])
def test_discrepancy_matches_the_reference(capacity, dtype):
    (qkv, *_), windows = attention_inputs(300, 4, capacity, 1, 8, TRITON_DEVICE)
    features = (torch.randn(len(qkv), 100) * (torch.rand(len(qkv), 1) > 0.2)).to(TRITON_DEVICE, dtype)
    filled = torch.arange(windows.tokens.shape[1], device=TRITON_DEVICE) < windows.sizes[:, None]
    wanted = discrepancy_reference(windows.tokens, features.float()) * filled[:, None] * filled[:, :, None]
    assert error(discrepancy.discrepancy(windows.tokens, windows.sizes, features), wanted) < LIMITS[dtype]


@each_dtype
@pytest.mark.parametrize("channels", [48, 384])
def test_layer_norm_matches_torchs_with_all_gradients(channels, dtype, monkeypatch):
    monkeypatch.setattr(norm, "BACKWARD_PROGRAMS", 2)
    x, *rest = (torch.randn(shape).to(TRITON_DEVICE) + 1 for shape in [(101, channels), channels, channels])
    found = with_gradients(lambda *tensors: norm.LayerNorm.apply(*tensors, 1e-5), x.to(dtype), *rest)
    wanted = with_gradients(lambda x, *rest: torch.layer_norm(x, [channels], *rest), x.to(dtype).float(), *rest)
    assert max(map(error, found, wanted)) < LIMITS[dtype]


def test_every_kernel_compiles_for_ampere_and_hopper():
    script = Path(__file__).with_name("compile_triton.py")
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    result = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert result.stdout.count(".target sm_80") == result.stdout.count(".target sm_90") == 9, result.stderr
