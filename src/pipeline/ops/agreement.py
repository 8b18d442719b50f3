"""Checking a fast path against the plain one, on the machine that is about to run it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def with_gradients(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], weights: Sequence[Tensor] = ()
) -> list[Tensor]:
    """The output, each input's gradient, and those of the `weights` that `function` holds, joined into one.

    Every call draws the same gradient for the output, at a scale whose sums over the rows stay within fp16's range.
    """
    leaves = [each.detach().requires_grad_() for each in inputs]
    output = function(*leaves)
    cotangent = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)) / len(output) ** 0.5
    with torch.autocast(output.device.type, enabled=False):
        gradients = torch.autograd.grad(output, [*leaves, *weights], cotangent.to(output))
    of_weights = [torch.cat([each.flatten() for each in gradients[len(leaves) :]])] if weights else []
    return [output.detach(), *gradients[: len(leaves)], *of_weights]


def agree(found: Sequence[Tensor], wanted: Sequence[Tensor], tolerance: float) -> bool:
    """`tolerance` is relative to each tensor's norm. A NaN agrees with nothing."""
    pairs = zip(found, wanted, strict=True)
    return all((mine.float() - plain.float()).norm() <= tolerance * plain.float().norm() for mine, plain in pairs)
