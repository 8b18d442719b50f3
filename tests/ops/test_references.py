"""The forms in plain torch, which a GPU runs when Triton cannot."""

import shutil

import numpy as np
import pytest
import torch
from support.tensors import TRITON_DEVICE, attention_inputs, error, random_grid, random_links, with_gradients

from pipeline.ops import kernels
from pipeline.ops.attention import materialised_attention, window_attention
from pipeline.ops.dense import layer_norm
from pipeline.ops.lift import DeviceLinks, lift_points
from pipeline.ops.sparse_conv import sparse_conv, sparse_conv_reference


@pytest.fixture
def without_kernels(monkeypatch):
    monkeypatch.setattr(kernels, "_kernels", lambda _: "torch")
    for name in "CPU_TILE", "GPU_TILE":
        monkeypatch.setattr(kernels, name, 1 << 15)  # so that small inputs take several tiles


def bytes_kept_for_backward(function, *inputs):
    kept = {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        function(*(tensor.requires_grad_() for tensor in inputs))
    return sum(kept.values())


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_attention_in_pieces_equals_the_whole_with_all_gradients(without_kernels, dtype, limit):
    (qkv, *rest), windows = attention_inputs(1500, 9, 32, 6, 8, TRITON_DEVICE)
    qkv = qkv.to(dtype)

    def in_pieces(*tensors):
        with torch.autocast(TRITON_DEVICE, dtype, enabled=dtype != torch.float32):
            return window_attention(*tensors, windows)

    found = with_gradients(in_pieces, qkv, *rest)
    wanted = with_gradients(lambda *tensors: materialised_attention(*tensors, windows), qkv.float(), *rest)
    assert max(map(error, found, wanted)) < limit


def test_attention_in_pieces_keeps_little_more_than_its_inputs(without_kernels):
    inputs, windows = attention_inputs(1500, 9, 32, 6, 8, TRITON_DEVICE)
    assert (
        bytes_kept_for_backward(lambda *tensors: window_attention(*tensors, windows), *inputs) < 1.5 * inputs[0].nbytes
    )


def test_convolution_in_tiles_equals_the_whole_and_keeps_no_neighbourhoods(without_kernels):
    grid = random_grid(1500, 10, device=TRITON_DEVICE)
    x, weight = (torch.randn(shape, device=TRITON_DEVICE) for shape in [(len(grid), 32), (27, 32, 8)])
    found = with_gradients(lambda *tensors: sparse_conv(*tensors, grid.neighbours), x, weight)
    wanted = with_gradients(lambda *tensors: sparse_conv_reference(*tensors, grid.neighbours), x, weight)
    assert max(map(error, found, wanted)) < 1e-5
    assert bytes_kept_for_backward(lambda *tensors: sparse_conv(*tensors, grid.neighbours), x, weight) < 3 * x.nbytes


def test_lifting_without_a_kernel_gives_the_kernels_result(request):
    maps = torch.randn(4, 5, 7, 32, device=TRITON_DEVICE).half()
    links = DeviceLinks.of(random_links(np.random.default_rng(0), 200, 4), TRITON_DEVICE)
    wanted = lift_points(maps, links)
    request.getfixturevalue("without_kernels")
    assert error(lift_points(maps, links), wanted) < 1e-5


def test_convolution_and_norm_make_every_tensor_on_their_inputs_device(without_kernels, monkeypatch):
    """torch's `meta` device computes nothing, but refuses to mix with the CPU as a GPU does."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)  # which it does not know
    shapes = (700, 16), (27, 16, 16), (16,), (16,)
    inputs = [torch.empty(shape, device="meta") for shape in shapes]
    neighbours = torch.empty(700, 27, dtype=torch.int32, device="meta")
    _, *gradients = with_gradients(lambda x, taps, *norm: layer_norm(sparse_conv(x, taps, neighbours), *norm), *inputs)
    assert [(each.device.type, each.shape) for each in gradients] == [("meta", shape) for shape in shapes]


def test_off_the_cpu_the_norm_gives_torch_one_type_and_returns_its_inputs(without_kernels, monkeypatch):
    """CUDA refuses a 16-bit input beside float32 weights, which the check before a training passes."""
    given = set()

    def noting_types(x, shape, gain, bias, eps):
        given.update([x.dtype, gain.dtype, bias.dtype])
        return torch.layer_norm(x, shape, gain, bias, eps)

    monkeypatch.setattr(torch.nn.functional, "layer_norm", noting_types)
    x = torch.empty(5, 16, dtype=torch.bfloat16, device="meta")
    gain, bias = torch.empty(2, 16, device="meta")
    assert layer_norm(x, gain, bias).dtype == torch.bfloat16
    assert given == {torch.float32}


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")
def test_a_sound_machine_passes_both_trials_and_an_earlier_build_hides_no_missing_compiler(monkeypatch):
    pytest.importorskip("triton", reason="Triton is Linux only")
    assert kernels.build_obstacle() is None
    assert kernels.launch_obstacle(torch.device(TRITON_DEVICE)) is None
    monkeypatch.setenv("PATH", "")  # a compiler that Triton remembers then lacks its assembler
    assert "Install a C compiler" in kernels.build_obstacle()
