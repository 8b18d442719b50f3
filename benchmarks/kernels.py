"""Each fused kernel against its plain form, forward and backward, with a check that both give the same."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.scene import Room
from benchmarks.timing import Result, checked_error, race, seconds, with_rate
from pipeline.devices import Backend
from pipeline.models.backbones.crse.tokens import Level, tokenize
from pipeline.ops import attention as attention_ops
from pipeline.ops import edge_conv as edge_ops
from pipeline.ops import sparse_conv as conv_ops
from pipeline.ops.voxels import Grid
from pipeline.ops.windows import BINS, SIGNALS, cosine_discrepancy, discrepancy_reference
from pipeline.settings.models import CrseSettings

STEP_OPERATIONS = 6  # for each multiplication of a forward pass: it and its sum, and twice as much backward


def attention(room: Room, backend: Backend) -> Result:
    """The first stage's attention, against the materialised bias with the same tables and windows."""
    level = first_level(room, backend)
    inputs = torch.randn(len(level.grid), 3, 6, 8), 0.3 * torch.randn(SIGNALS, BINS, 6), torch.rand(6)
    forms = attention_ops.window_attention, attention_ops.materialised_attention
    result = _checked_race(*(partial(form, windows=level.windows[0]) for form in forms), inputs, backend)
    pairs = int(level.windows[0].sizes.square().sum())
    return with_rate(result, STEP_OPERATIONS * 2 * pairs * 48, backend)  # for the logits and for the values


def discrepancy(room: Room, backend: Backend) -> Result:
    """The first stage's cosines between image features, against a product for each padded window."""
    level = first_level(room, backend)
    windows = level.windows[0]
    pairs = windows.filled[:, None] & windows.filled[:, :, None]

    def ours(each: Backend) -> Callable[[], Tensor]:
        return partial(cosine_discrepancy, windows.tokens, windows.sizes, level.features.to(each.dtype))

    def baseline(each: Backend) -> Callable[[], Tensor]:
        return partial(discrepancy_reference, windows.tokens, level.features.to(each.dtype))

    error = checked_error([ours(backend)()[pairs]], [baseline(Backend(backend.device, torch.float32))()[pairs]], 0.01)
    result = race(lambda each: seconds(ours(each)), lambda each: seconds(baseline(each)), backend, error=error)
    return with_rate(result, int(pairs.sum()) * level.features.shape[1], backend)  # each pair once


def sparse_conv_step(room: Room, backend: Backend) -> Result:
    """A 3x3x3 convolution of 48 channels, against gathering every neighbourhood at once."""
    grid = first_level(room, backend).grid
    inputs = torch.randn(len(grid), 48), torch.randn(27, 48, 48) / 20
    forms = conv_ops.sparse_conv, conv_ops.sparse_conv_reference
    result = _checked_race(*(partial(form, neighbours=grid.neighbours) for form in forms), inputs, backend)
    return with_rate(result, STEP_OPERATIONS * neighbour_pairs(grid) * 48 * 48, backend)


def edge_conv(room: Room, backend: Backend) -> Result:
    """A layer from 64 to 128 channels on 16 blocks of 1,024 points, against the textbook form on the same graph."""
    xyz = torch.as_tensor(room.scan.xyz, device=backend.device)
    blocks = [(xyz - centre).abs().amax(1).argsort()[:8192:8] for centre in xyz[:: len(xyz) // 16][:16]]
    neighbours = edge_ops.nearest_neighbours(xyz[torch.cat(blocks)], [1024] * 16, 16)
    norm = torch.nn.BatchNorm1d(128).to(backend.device)

    def bind(form: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda x, weight: form(x, neighbours, weight, norm)

    inputs = torch.randn(len(neighbours), 64), torch.randn(128, 128) / 11
    # Rounding to 16 bits changes which edge wins a near tie, and with it where the gradient goes.
    result = _checked_race(bind(edge_ops.edge_conv), bind(edge_ops.edge_conv_reference), inputs, backend, low_limit=0.2)
    return with_rate(result, STEP_OPERATIONS * len(neighbours) * 128 * 128, backend)


def neighbour_pairs(grid: Grid) -> int:
    return int((grid.neighbours < len(grid)).sum())


def first_level(room: Room, backend: Backend) -> Level:
    return tokenize([room.sample], CrseSettings(), backend.device, backend.dtype).levels[0]


def _checked_race(
    ours: Callable[..., Tensor],
    baseline: Callable[..., Tensor],
    inputs: tuple[Tensor, ...],
    backend: Backend,
    low_limit: float = 0.03,
) -> Result:
    cotangent = torch.randn_like(ours(*(tensor.to(backend.device) for tensor in inputs)))

    def step(form: Callable[..., Tensor], dtype: torch.dtype) -> Callable[[], list[Tensor]]:
        leaves = [tensor.to(backend.device) for tensor in (inputs[0].to(dtype), *inputs[1:])]
        leaves = [leaf.detach().requires_grad_() for leaf in leaves]

        def run() -> list[Tensor]:
            with Backend(backend.device, dtype).autocast():
                out = form(*leaves)
            return [out, *torch.autograd.grad(out, leaves, cotangent.to(out.dtype))]

        return run

    wanted = step(baseline, torch.float32)()
    errors = {
        "error_fp32": checked_error(step(ours, torch.float32)(), wanted, 5e-3),
        "error": checked_error(step(ours, backend.dtype)(), wanted, low_limit),
    }

    def timed(form: Callable[..., Tensor], each: Backend) -> float:
        return seconds(step(form, each.dtype))

    return race(partial(timed, ours), partial(timed, baseline), backend, **errors)
