"""A few seconds on the compute node that find what would otherwise end a long run hours in."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.devices import Backend
from pipeline.errors import InputError
from pipeline.ops.attention import materialised_attention, window_attention
from pipeline.ops.dense import layer_norm
from pipeline.ops.lift import DeviceLinks, lift_points, lift_reference
from pipeline.ops.sparse_conv import sparse_conv, sparse_conv_reference
from pipeline.ops.voxels import Grid
from pipeline.ops.windows import BINS, SIGNALS, Cut, discrepancy_reference, partition
from pipeline.progress import ANNOUNCE
from pipeline.records.samples import Sample
from pipeline.settings.models import CrseSettings
from pipeline.training.batches import Batches
from pipeline.training.learner import Learner

log = logging.getLogger(__name__)

TOLERANCE = 0.08  # relative; 16 bits give about 0.01
LIFTED_POINTS = 2000


def preflight(spare: Learner, batches: Batches, share: int) -> None:
    """`spare` is thrown away afterwards. `share` is how many blocks of a batch this process takes."""
    largest = batches.largest()
    if isinstance(batches.model, CrseSettings):
        _check_kernels(batches.model, largest, spare.backend)
    for step in 0, 1:  # the optimiser's state exists from the second
        spare.step(step, [largest] * share)
    with torch.inference_mode(), spare.backend.autocast():
        logits = spare.network.eval()([batches.largest(cropped=False)]).logits
    if not logits.isfinite().all():
        raise InputError(f"The network's output is not finite on {spare.backend}. Set compute.precision to fp32.")
    message = "Checked on %s: the largest batch trains and predicts, in %.1f GB"
    log.log(ANNOUNCE, message, spare.backend, spare.backend.peak_bytes() / 1e9)


def _check_kernels(model: CrseSettings, sample: Sample, backend: Backend) -> None:
    """At the first stage's own sizes, so that nothing is compiled for this alone."""
    torch.manual_seed(0)
    device, channels, heads = backend.device, model.channels[0], model.heads[0]
    grid = Grid.holding(F.pad(torch.randint(12, (1000, 3)), (1, 0)).to(device))[0]
    width = channels if sample.maps is None else sample.maps.shape[3]
    x, features = (torch.randn(len(grid), size, device=device) for size in (channels, width))
    cut = Cut(grid, model.window_edges[0], 0, torch.rand(len(grid), 3, device=device), features.to(backend.dtype))
    (windows,) = partition([cut], model.window_capacity)
    filled = torch.arange(windows.tokens.shape[1], device=device) < windows.sizes[:, None]
    pairs, plain = filled[:, None] & filled[:, :, None], discrepancy_reference(windows.tokens, features)
    _compare("discrepancy", [1 - windows.discrepancy[pairs]], [1 - plain[pairs]], backend)

    def both(
        name: str, fused: Callable[..., Tensor], plain: Callable[..., Tensor], first: Tensor, *shapes: tuple[int, ...]
    ) -> None:
        rest, results = [torch.randn(shape, device=device) for shape in shapes], []
        for form, dtype in (fused, backend.dtype), (plain, torch.float32):
            leaves = [each.detach().requires_grad_() for each in (first.to(dtype), *rest)]
            out = form(*leaves)
            cotangent = torch.randn(out.shape, generator=torch.Generator().manual_seed(0)).to(out)
            results.append([out, *torch.autograd.grad(out, leaves, cotangent)])
        _compare(name, results[0], results[1], backend)

    if model.attention == "streaming":
        forms = (partial(form, windows=windows) for form in (window_attention, materialised_attention))
        qkv = torch.randn(len(grid), 3, heads, channels // heads, device=device)
        both("attention", next(forms), next(forms), qkv, (SIGNALS, BINS, heads), (heads,))
    forms = (partial(form, neighbours=grid.neighbours) for form in (sparse_conv, sparse_conv_reference))
    both("convolution", next(forms), next(forms), x, (27, channels, channels))
    both("norm", layer_norm, lambda x, *rest: F.layer_norm(x, [channels], *rest), x, (channels,), (channels,))
    if sample.maps is not None:
        maps, links = torch.as_tensor(sample.maps, device=device), DeviceLinks.of(sample.links, device)
        end = int(links.start[:LIFTED_POINTS][-1])
        links = DeviceLinks(links.start[:LIFTED_POINTS], links.view[:end], links.uv[:end])
        each = torch.arange(len(links.start), device=device)
        _compare(
            "lifting",
            [lift_points(maps, links, backend.dtype)],
            [lift_reference(maps, links, each[:-1], each)],
            backend,
        )


def _compare(name: str, found: Sequence[Tensor], wanted: Sequence[Tensor], backend: Backend) -> None:
    if not all((a.float() - b).norm() <= TOLERANCE * b.norm() for a, b in zip(found, wanted, strict=True)):
        raise InputError(
            f"The {name} kernel differs from its reference on {backend}. Set compute.precision to fp32, or "
            "uninstall Triton to run the references, and report the card and its driver."
        )
