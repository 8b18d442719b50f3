"""Replaying a module's many small kernels as one CUDA graph, so that the GPU does not wait for the host to launch them.

A graph works on fixed buffers of fixed sizes. So inputs are padded to one of a few sizes, and each has its own graph.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

Shapes = tuple[tuple[int, ...], ...]
Work = Callable[[], object]


class Buffers:
    """The memory that one module's graphs share. A smaller graph uses the start of each buffer."""

    def __init__(self, inputs: Sequence[Tensor], lengths: Sequence[int], weights: int) -> None:
        """The first input has a gradient, and the result is like it. `weights` counts the numbers that learn."""
        self.lengths = lengths
        self.inputs = [like.new_zeros(length) for like, length in zip(inputs, lengths, strict=True)]
        self.result = torch.zeros_like(self.inputs[0])  # and then its gradient, and then the first input's
        self.d_weights = inputs[0].new_zeros(weights, dtype=torch.float32)
        self.pool = graph_pool()
        self.passes = 0

    def hold(self, shapes: Shapes) -> bool:
        return all(math.prod(shape) <= length for shape, length in zip(shapes, self.lengths, strict=True))


class Graph:
    """`module(*inputs)` at one padded size. Padding holds stale numbers, which the module must mask."""

    def __init__(self, module: nn.Module, weights: dict[str, Tensor], buffers: Buffers, shapes: Shapes) -> None:
        """It has a backward pass if there are `weights`, which are those of the module that learn."""
        self.buffers = buffers
        self.inputs = [_start_of(buffer, shape) for buffer, shape in zip(buffers.inputs, shapes, strict=True)]
        for each in self.inputs:
            each.zero_()  # the run before the recording would follow a larger graph's indices
        self.result = _start_of(buffers.result, shapes[0])
        self.sizes = [each.numel() for each in weights.values()]

        # New leaves on the same memory. Autograd ties the weights themselves to a stream that is not being recorded.
        x = self.inputs[0].detach().requires_grad_(bool(weights))
        leaves = {name: each.detach().requires_grad_() for name, each in weights.items()}
        kind = x.device.type
        outputs: list[Tensor] = []

        def forward() -> None:
            with torch.autocast(kind, enabled=torch.is_autocast_enabled(kind), cache_enabled=False):
                outputs[:] = [functional_call(module, leaves, (x, *self.inputs[1:]))]
            self.result.copy_(outputs[0].detach())

        def backward() -> None:
            with torch.autocast(kind, enabled=False):
                d_x, *d_weights = torch.autograd.grad(outputs.pop(), [x, *leaves.values()], self.result)
            torch.cat([each.flatten() for each in d_weights], out=buffers.d_weights)
            self.result.copy_(d_x)

        self.forward, *self.backward = recorded([forward, backward] if weights else [forward], buffers.pool)

    def __call__(self, inputs: Sequence[Tensor], weights: Sequence[Tensor]) -> Tensor:
        with torch.no_grad():
            for padded, values in zip(self.inputs, inputs, strict=True):
                padded[tuple(map(slice, values.shape))].copy_(values, non_blocking=True)
        return _Replayed.apply(self, inputs[0], *weights)


class _Replayed(torch.autograd.Function):
    """Results leave as copies. `make_graphed_callables` hands out its buffers, which spoils summed gradients."""

    @staticmethod
    def forward(ctx: Any, graph: Graph, x: Tensor, *weights: Tensor) -> Tensor:
        graph.forward()
        graph.buffers.passes += 1
        ctx.graph = graph
        ctx.number = graph.buffers.passes
        ctx.shapes = [each.shape for each in weights]
        return graph.result[: len(x)].clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graph: Graph = ctx.graph
        if ctx.number != graph.buffers.passes:
            raise RuntimeError("A CUDA graph allows one backward pass, before the next forward pass")
        graph.buffers.passes += 1
        graph.result[: len(grad)] = grad
        graph.backward[0]()
        flat = graph.buffers.d_weights.clone().split(graph.sizes)
        return None, graph.result[: len(grad)].clone(), *map(Tensor.view, flat, ctx.shapes)


def graph_pool() -> Any:
    return torch.cuda.graph_pool_handle()


def recorded(passes: Sequence[Work], pool: Any) -> list[Work]:
    """Each pass as a graph's replay. A first plain run compiles the kernels and lets cuBLAS take its memory."""
    stream = _recording_stream(torch.cuda.current_device())
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for work in passes:
            work()
    graphs = [torch.cuda.CUDAGraph() for _ in passes]
    for graph, work in zip(graphs, passes, strict=True):
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):  # the loader's threads go on
            work()
    return [graph.replay for graph in graphs]


@cache
def _recording_stream(device: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _start_of(buffer: Tensor, shape: Sequence[int]) -> Tensor:
    return buffer[: math.prod(shape)].view(shape)
