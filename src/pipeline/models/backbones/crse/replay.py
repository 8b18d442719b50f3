"""On a GPU, a stage whose size keeps coming back runs as a CUDA graph, which must first match the plain path."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from pipeline.ops.agreement import agree, with_gradients
from pipeline.ops.graphs import Buffers, Graph, Shapes
from pipeline.ops.kernels import kernels_for
from pipeline.ops.windows import SIGNALS, Windows

log = logging.getLogger(__name__)

Pass = Callable[[Tensor], Tensor]

PLAIN_PASSES = 2  # at one padded size before it is recorded, as recording and checking take several passes
FREE_ELEMENTS = 1 << 20  # tokens times channels, up to which padding costs a GPU no time
TOKENS_PER_WINDOW = 16  # sets the fewest windows to pad to, so that scans of one size share a graph
TOLERANCE = 0.03  # relative; eight times bf16's rounding, as padding changes the order of the sums
FIELDS = 4  # of `Windows`

_replays: WeakKeyDictionary[nn.Module, dict[tuple, "_Replays"]] = WeakKeyDictionary()  # apart, so that networks copy


def run_stage(stage: Any, x: Tensor, windows: list[Windows], gates: Tensor | None) -> Tensor:
    """The same as `stage.attend(x, windows, gates)`."""
    if not (stage.settings.streams and can_record(x)):
        return stage.attend(x, windows, gates)
    weights = dict(stage.named_parameters())
    modes = torch.is_grad_enabled(), torch.is_autocast_enabled(x.device.type)
    use = *modes, x.dtype, gates is None, *(each.data_ptr() for each in weights.values())
    learning = {name: each for name, each in weights.items() if each.requires_grad and torch.is_grad_enabled()}
    return _replays.setdefault(stage, {}).setdefault(use, _Replays()).run(stage, learning, x, windows, gates)


def can_record(x: Tensor) -> bool:
    return kernels_for(x) == "triton"


class _Replays:
    """One stage's graphs for one use, such as training."""

    def __init__(self) -> None:
        self.buffers: Buffers | None = None
        self.graphs: dict[Shapes, Graph] = {}
        self.passes: Counter[Shapes] = Counter()
        self.is_dropped = False

    def run(
        self, stage: Any, weights: dict[str, Tensor], x: Tensor, windows: list[Windows], gates: Tensor | None
    ) -> Tensor:
        inputs, shapes = _padded(x, windows, gates, stage.settings.window_capacity)
        self.passes[shapes] += 1
        if shapes not in self.graphs and self.passes[shapes] > PLAIN_PASSES and not self.is_dropped:
            try:
                # In inference mode, torch's own state for graphs would become tensors that training cannot update.
                with torch.inference_mode(False), torch.set_grad_enabled(bool(weights)):
                    graph = self._record(stage, weights, inputs, shapes)
                _require_same(
                    lambda leaf: graph([leaf, *inputs[1:]], list(weights.values())),
                    lambda leaf: stage.attend(leaf, windows, gates),
                    x,
                    list(weights.values()),
                )
                self.graphs[shapes] = graph
            except RuntimeError as error:  # a lack of memory is one too
                log.warning("A stage runs without CUDA graphs, and so more slowly: %s", error)
                self.buffers, self.graphs, self.is_dropped = None, {}, True
        if shapes in self.graphs:
            return self.graphs[shapes](inputs, list(weights.values()))
        return stage.attend(x, windows, gates)

    def _record(self, stage: Any, weights: dict[str, Tensor], inputs: list[Tensor], shapes: Shapes) -> Graph:
        """A larger size than any before starts anew, as memory that smaller graphs have cut up cannot serve it."""
        if self.buffers is None or not self.buffers.hold(shapes):
            lengths = [math.prod(shape) for shape in shapes]
            if self.buffers:
                lengths = list(map(max, lengths, self.buffers.lengths))
            self.buffers, self.graphs = None, {}
            on_device = [each.new_empty(0, device=inputs[0].device) for each in inputs]
            self.buffers = Buffers(on_device, lengths, sum(each.numel() for each in weights.values()))
        return Graph(
            _PaddedStage(stage), {f"stage.{name}": each for name, each in weights.items()}, self.buffers, shapes
        )


def _require_same(graph: Pass, plain: Pass, x: Tensor, weights: list[Tensor]) -> None:
    """With their gradients, if there are `weights` that learn."""
    found, wanted = (with_gradients(each, [x], weights) if weights else [each(x)] for each in (graph, plain))
    if not agree(found, wanted, TOLERANCE):
        raise RuntimeError("the graph's results differ from the plain path's")


def _padded(x: Tensor, windows: list[Windows], gates: Tensor | None, capacity: int) -> tuple[list[Tensor], Shapes]:
    """The inputs of a `_PaddedStage`, and the shapes to pad them to."""
    tokens = _rounded_up(max(len(x), FREE_ELEMENTS // x.shape[1]), digits=3)
    needed = max(len(each.sizes) for each in windows) + math.ceil((tokens - len(x)) / capacity)
    count = _rounded_up(max(needed, tokens // TOKENS_PER_WINDOW), digits=1)

    counts = torch.tensor([len(x), *(len(each.sizes) for each in windows)], dtype=torch.int32)
    inputs = [x, counts]
    shapes: list[tuple[int, ...]] = [(tokens, x.shape[1]), (len(counts),)]
    for each in windows:
        inputs += each.tokens, each.sizes, each.levels, each.discrepancy
        shapes += (count, capacity), (count,), (tokens, SIGNALS), (count, capacity, capacity)
    if gates is not None:
        inputs.append(gates)
        shapes.append((*gates.shape[:2], tokens, 1))
    return inputs, tuple(shapes)


def _rounded_up(number: int, digits: int) -> int:
    """To so many significant binary digits."""
    step = 1 << max(0, number.bit_length() - digits)
    return math.ceil(number / step) * step


class _PaddedStage(nn.Module):
    """The padding's tokens are zeros in windows of their own, and have no gradient."""

    def __init__(self, stage: Any) -> None:
        super().__init__()
        self.stage = stage

    def forward(self, x: Tensor, counts: Tensor, *rest: Tensor) -> Tensor:
        real_tokens, *real_windows = counts.unbind()
        is_real = torch.arange(len(x), device=x.device)[:, None] < real_tokens
        windows = [
            _with_padding(Windows(*rest[FIELDS * index : FIELDS * (index + 1)]), count, real_tokens)
            for index, count in enumerate(real_windows)
        ]
        gates = rest[-1] if len(rest) % FIELDS else None
        return self.stage.attend(x.where(is_real, 0), windows, gates).where(is_real, 0)


def _with_padding(windows: Windows, real_windows: Tensor, real_tokens: Tensor) -> Windows:
    """The spare windows take the padding's tokens in turn, and those that are left over are empty."""
    count, capacity = windows.tokens.shape
    spare = torch.arange(count, dtype=torch.int32, device=real_windows.device) - real_windows
    first = real_tokens + spare * capacity
    slots = torch.arange(capacity, dtype=torch.int32, device=first.device)
    sizes = windows.sizes.where(spare < 0, (len(windows.levels) - first).clamp(0, capacity))
    tokens = windows.tokens.where(spare[:, None] < 0, first[:, None] + slots)
    return Windows(tokens, sizes, windows.levels, windows.discrepancy)
